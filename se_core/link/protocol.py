"""The messages of one stream, all binary and little-endian.

    greeting   "SELK", the version (uint16), then JSON; first from the edge, then from the server
    frames     the number of the first frame (uint64), then a row of integers for each frame

The edge's rows are a hop of interleaved 16-bit samples. The server answers with the rows that its
model sends, under the same numbers.
"""

import json
import struct
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from se_core.errors import UserError, check_version
from se_core.link.rounding import Values, decode, encode, wire_type
from se_core.model_file import ModelInfo, Port

VERSION = 1
MAGIC = b"SELK"
GREETING_HEAD = struct.Struct("<4sH")
FRAMES_HEAD = struct.Struct("<Q")

UPLINK_BITS = 16
FAINTEST_PEAK = 4 / 2 ** (UPLINK_BITS - 1)
MOST_FRAMES = 32  # in one message
LONGEST_GREETING = 4096  # bytes
LONGEST_NAME = 64


def fits_uplink(rows: Values) -> NDArray[np.bool_]:
    """For each row, whether the server will hear it as it is: neither clipped nor rounded away.

    An answer to other audio than the edge has would mislead its filter, so it counts as absent.
    """
    peaks = np.abs(rows).max(axis=1, initial=0)
    fits: NDArray[np.bool_] = (peaks <= 1) & ((peaks >= FAINTEST_PEAK) | (peaks == 0))
    return fits


class ProtocolError(UserError):
    """The other end sent something that this protocol does not have."""


@dataclass(frozen=True)
class Greeting:
    name: str  # of the sender's model
    server_id: str  # of the model that the edge needs, or that the server has
    live: bool = False  # late answers are of no use, so the server may skip frames

    def pack(self) -> bytes:
        return GREETING_HEAD.pack(MAGIC, VERSION) + json.dumps(asdict(self)).encode()

    @classmethod
    def unpack(cls, message: str | bytes, sender: str) -> Self:
        """`sender` names the other end in errors."""
        stranger = ProtocolError(f"{sender} does not speak se-core's protocol.")
        fits = GREETING_HEAD.size <= len(message) <= LONGEST_GREETING
        if isinstance(message, str) or not fits or not message.startswith(MAGIC):
            raise stranger
        check_version(f"{sender}'s protocol", GREETING_HEAD.unpack_from(message)[1], VERSION)
        try:
            fields = json.loads(message[GREETING_HEAD.size :])
            return cls(_tame(fields["name"]), _tame(fields["server_id"]), bool(fields["live"]))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise stranger from error


def _tame(text: object) -> str:
    """Text from the other end is shown in terminals and logs, which it must not steer."""
    return "".join(filter(str.isprintable, str(text)[:LONGEST_NAME]))


@dataclass(frozen=True)
class Frames:
    """How rows are packed in one direction."""

    size: int  # values in a row
    bits: int

    @classmethod
    def uplink(cls, info: ModelInfo) -> Self:
        return cls(info.hop * len(info.inputs), UPLINK_BITS)

    @classmethod
    def downlink(cls, port: Port) -> Self:
        return cls(port.size, port.bits)

    @property
    def row_bytes(self) -> int:
        return self.size * wire_type(self.bits).itemsize

    @property
    def longest_message(self) -> int:
        return max(FRAMES_HEAD.size + MOST_FRAMES * self.row_bytes, LONGEST_GREETING)

    def pack(self, first: int, rows: Values) -> bytes:
        return FRAMES_HEAD.pack(first) + encode(rows, self.bits)

    def unpack(self, message: str | bytes) -> tuple[int, Values]:
        """The first frame's number and the rows, (frames, size)."""
        count, rest = divmod(len(message) - FRAMES_HEAD.size, self.row_bytes)
        if isinstance(message, str) or rest or not 1 <= count <= MOST_FRAMES:
            raise ProtocolError(
                f"A message has {len(message)} bytes, and {FRAMES_HEAD.size} plus "
                f"1 to {MOST_FRAMES} rows of {self.row_bytes} are expected."
            )
        rows = decode(message[FRAMES_HEAD.size :], self.bits).reshape(count, self.size)
        return FRAMES_HEAD.unpack_from(message)[0], rows
