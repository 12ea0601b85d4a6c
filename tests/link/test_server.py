"""The server's rules and limits."""

import logging
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from se_core import Enhancer, UserError
from se_core.link.protocol import Frames, Greeting
from se_core.link.server import Limits, Server
from se_core.runtime.boosting import server_for
from se_core.runtime.engines import load_engine
from tests.link.pair import (
    DELAY,
    HOP,
    RATE,
    TOKEN,
    microphones,
    predicted,
    serving,
)
from tools.bad_network import in_background

UP, DOWN = Frames(2 * HOP, 16), Frames(HOP, 8)


@contextmanager
def greeted(url, live=False):
    with connect(url, proxy=None, close_timeout=0.1) as connection:
        connection.send(Greeting("small", "1234", live).pack())
        assert Greeting.unpack(connection.recv(30), "The server") == Greeting("big", "1234")
        yield connection


def assert_serves(edge, url, **options):
    noisy = microphones(50)
    output = Enhancer.load(edge, server=url, **options).enhance(noisy, RATE)
    np.testing.assert_array_equal(output, predicted(noisy))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("text", 1008),
        (b"", 1008),
        (bytes(521), 1008),
        (bytes(100_000), 1009),
        ([b""] * 1030 + [bytes(520)], 1008),
    ],
    ids=["text", "empty", "odd", "huge", "splintered"],
)
def test_a_malformed_client_is_dropped_and_others_go_on(message, code, edge, url):
    noisy = microphones(50)
    stream = Enhancer.load(edge, server=url).stream(RATE, wait=True)
    begun = stream.process(noisy[: 20 * HOP])
    with greeted(url) as connection, pytest.raises(ConnectionClosed) as closed:
        connection.send(message)
        connection.recv(30)
    assert closed.value.rcvd.code == code
    output = np.concatenate([begun, stream.process(noisy[20 * HOP :])])
    np.testing.assert_array_equal(output, predicted(noisy))


def test_the_server_itself_refuses_another_pair(url):
    with connect(url, proxy=None) as connection:
        connection.send(Greeting("stranger", "9999").pack())
        connection.recv(30)
        with pytest.raises(ConnectionClosed, match="stranger was not trained with this big"):
            connection.recv(30)


def test_clients_that_say_nothing_or_read_nothing_lose_their_place(edge, server_file):
    server = Server(
        load_engine(server_file).info,
        lambda: lambda samples: np.zeros((8000, HOP), np.float32),  # soon fills every buffer
        Limits(idle_seconds=0.3),
    )
    with in_background(server.listening("127.0.0.1", 0)) as url:
        with greeted(url):
            wait_until(lambda: server.streams == 0)
        with connect(url, proxy=None, max_queue=1, max_size=None, close_timeout=0.1) as deaf:
            deaf.send(Greeting("small", "1234").pack())
            wait_until(lambda: server.streams == 1)
            with pytest.raises(ConnectionClosed):
                for frame in range(1_000_000):
                    deaf.send(UP.pack(frame, microphones(1)))
        wait_until(lambda: server.streams == 0)


def test_a_full_server_says_so_and_frees_its_places(edge, server_file):
    server = server_for(load_engine(server_file), Limits(streams=2))
    with in_background(server.listening("127.0.0.1", 0)) as url:
        with greeted(url), greeted(url), pytest.raises(UserError, match="server is full"):
            assert_serves(edge, url)
        wait_until(lambda: server.streams == 0)
        with connect(url, proxy=None), connect(url, proxy=None):  # which never greet
            assert_serves(edge, url)


@pytest.mark.parametrize("live", [True, False])
def test_a_late_server_skips_ahead_for_a_live_client_only(live, server_file):
    freed, heard = threading.Event(), []

    def step(samples):
        heard.append(samples)
        freed.wait(30)
        return samples[:, 1].reshape(-1, HOP)

    server = Server(load_engine(server_file).info, lambda: step, Limits())
    with in_background(server.listening("127.0.0.1", 0)) as url, greeted(url, live) as connection:
        for frame in range(30):
            connection.send(UP.pack(frame, microphones(1)))
            wait_until(lambda: heard)
        connection.ping().wait(30 if live else 0)  # by then the server has read them all
        freed.set()
        answers = {}
        while 29 not in answers:
            first, rows = DOWN.unpack(connection.recv(30))
            answers[first] = np.isfinite(rows).all()
    if live:
        _, resumed, *rest = answers
        assert resumed >= 30 - DELAY
        assert not answers[resumed] and all(answers[frame] for frame in rest)
    else:
        assert answers == dict.fromkeys(range(30), True)


def test_a_model_that_gives_nan_starts_again_and_the_edge_goes_on_alone(edge, server_file):
    values = iter([np.nan, 0.5])

    def start():
        value = next(values)
        return lambda samples: np.full((len(samples) // HOP, HOP), value, np.float32)

    server = Server(load_engine(server_file).info, start, Limits())
    with in_background(server.listening("127.0.0.1", 0)) as url:
        enhancer = Enhancer.load(edge, server=url)
        wait_until(lambda: server.streams == 0)
        values, stream = iter([np.nan, 0.5]), enhancer.stream(RATE, wait=True)
        hops = [stream.process(np.zeros((HOP, 2), np.float32))[0, 0] for _ in range(DELAY + 3)]
    assert hops == [0] * (DELAY + 1) + [0.25] * 2
    assert stream.boosting.boosted == 2


def test_a_web_page_cannot_connect(url):
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, proxy=None, origin="https://page.invalid").__enter__()


def test_a_token_is_needed_once_it_is_set_and_is_never_logged(
    edge, server_file, monkeypatch, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SE_TOKEN", TOKEN + "\n")  # as read from a file
    with serving(server_file) as url:
        assert_serves(edge, url)
        monkeypatch.delenv("SE_TOKEN")
        assert_serves(edge, url, token=TOKEN)
        for token in (None, TOKEN + "x"):
            with pytest.raises(UserError, match=r"refuses the token.*SE_TOKEN"):
                Enhancer.load(edge, server=url, token=token)
        with pytest.raises(UserError, match="5 characters"):
            Enhancer.load(edge, server=url, token="short")
    assert TOKEN not in caplog.text + "".join(capfd.readouterr())
    assert "BINARY" not in caplog.text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "server.invalid"])
def test_other_addresses_need_a_token_and_tls(host, server_file, monkeypatch):
    def listen(**options):
        monkeypatch.setattr("se_core.link.server.serve", None)  # no test may really listen there
        server = server_for(load_engine(server_file), Limits())
        in_background(server.listening(host, 0, **options)).__enter__()

    with pytest.raises(UserError, match="needs a token"):
        listen(behind_proxy=True)
    monkeypatch.setenv("SE_TOKEN", TOKEN)
    with pytest.raises(UserError, match="needs TLS"):
        listen()


def test_an_edge_cannot_be_served(edge):
    with pytest.raises(UserError, match="small sends nothing"):
        server_for(load_engine(edge), Limits())


@pytest.mark.slow
def test_tls(edge, server_file, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(cert, key)
    with serving(server_file, tls=context) as url:
        assert url.startswith("wss://")
        with pytest.raises(UserError, match=r"not trusted.*SSL_CERT_FILE"):
            Enhancer.load(edge, server=url)
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert_serves(edge, url)
