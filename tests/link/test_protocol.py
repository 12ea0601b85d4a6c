import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from se_core import UserError
from se_core.link.protocol import MAGIC, Frames, Greeting, ProtocolError
from se_core.link.rounding import decode, encode, rounded


@pytest.mark.parametrize("bits", [4, 8, 12, 16])
def test_values_arrive_rounded_and_clipped(bits):
    values = np.float32([*np.linspace(-1.1, 1.1, 999), np.inf, -np.inf, np.nan])
    scale = 2 ** (bits - 1)
    expected = np.clip(np.round(values * scale), 1 - scale, scale - 1) / scale
    np.testing.assert_array_equal(decode(encode(values, bits), bits), expected)
    np.testing.assert_array_equal(rounded(values, bits), expected)


def test_the_bytes_on_the_wire():
    message = Frames(size=2, bits=16).pack(258, np.float32([[0.5, -1 / 32768]]))
    assert message == bytes([2, 1, 0, 0, 0, 0, 0, 0, 0, 0x40, 0xFF, 0xFF])
    assert Greeting("a", "b").pack() == b'SELK\1\0{"name": "a", "server_id": "b", "live": false}'


@pytest.mark.parametrize("length", [0, 7, 8, 11, 13, 8 + 33 * 4])
def test_a_message_holds_1_to_32_whole_rows(length):
    with pytest.raises(ProtocolError, match=f"{length} bytes"):
        Frames(size=2, bits=16).unpack(bytes(length))


def test_a_later_version_is_refused_by_name():
    with pytest.raises(UserError, match=r"server's protocol has format version 2.*Upgrade"):
        Greeting.unpack(MAGIC + b"\2\0anything", "The server")


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary() | st.sampled_from([b"[]", b"null", b'{"name": 1}', b"[" * 4000]))
def test_rubbish_is_no_greeting(rubbish):
    for message in (rubbish, MAGIC + b"\1\0" + rubbish, rubbish.decode("latin-1")):
        with pytest.raises(UserError):
            Greeting.unpack(message, "The client")


def test_a_name_cannot_steer_a_terminal():
    message = Greeting("\x1b[2J\nforged" + "x" * 999, "id").pack()
    assert Greeting.unpack(message, "The client").name == "[2Jforged" + "x" * 53
