"""An edge with a real server, on good and bad networks."""

import asyncio
import re
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus

import numpy as np
import pytest
import soundfile
from websockets.asyncio.server import serve

from se_core import Enhancer, UserError, pretrained
from se_core.compiler.firmware import vowel_in_noise
from se_core.link import client
from se_core.link.protocol import Frames, Greeting
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_edge, run_server
from tests.link.pair import (
    DELAY,
    HOP,
    RATE,
    feed_until,
    microphones,
    predicted,
    serving,
    was_boosted,
    write_server,
)
from tests.runtime.gate_model import write_gate
from tools.bad_network import BadNetwork, in_background

SE = [sys.executable, "-m", "se_core.cli"]


def port_of(url):
    return int(url.rsplit(":", 1)[1])


@contextmanager
def server_process(server_file, port=0):
    command = [*SE, "serve", "--model", server_file, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving big"))
            yield process, line.split()[-1]
        finally:
            process.kill()


@asynccontextmanager
async def impostor(handler, **options):
    async with serve(handler, "127.0.0.1", 0, **options) as listener:
        yield f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_the_link_the_simulation_and_arithmetic_agree(engine, edge, server_file, url):
    noisy = microphones(700)
    expected = predicted(noisy)
    served = run_server(load_engine(server_file, engine), noisy)
    np.testing.assert_array_equal(run_edge(load_engine(edge, engine), noisy, served), expected)

    enhancer = Enhancer.load(edge, engine=engine, server=url)
    np.testing.assert_array_equal(enhancer.enhance(noisy, RATE), expected)
    stream = enhancer.stream(RATE, wait=True)
    cuts = np.cumsum(np.random.default_rng(0).choice([1, 128, 128, 128, 500, 9000], 50))
    blocks = [stream.process(block) for block in np.split(noisy, cuts)]
    np.testing.assert_array_equal(np.concatenate([*blocks, stream.flush()]), expected)
    assert stream.boosting.boosted == stream.boosting.frames - DELAY > 690


def test_simulated_losses_and_no_server_at_all(edge, server_file):
    noisy, lost = microphones(40), np.arange(40) % 5 == 0
    served = run_server(load_engine(server_file), noisy)
    output = run_edge(load_engine(edge), noisy, served, lost)
    assert was_boosted(output, noisy).tolist() == [False] * DELAY + (~lost[:-DELAY]).tolist()
    assert not was_boosted(Enhancer.load(edge).enhance(noisy, RATE), noisy).any()


def test_two_processes_give_the_simulation(edge, server_file, tmp_path):
    noisy = microphones(300)
    soundfile.write(tmp_path / "in.wav", noisy, RATE, "FLOAT")
    with server_process(server_file) as (process, url):
        assert url.startswith("ws://127.0.0.1:")
        command = [*SE, "enhance", "in.wav", "out.wav", "--model", edge, "--server", url]
        said = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stderr
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert b"293 of 301 frames were boosted" in said
    output, _ = soundfile.read(tmp_path / "out.wav", dtype="float32", always_2d=True)
    np.testing.assert_array_equal(output, predicted(noisy))


def test_boosting_resumes_after_the_server_is_killed(edge, server_file):
    with server_process(server_file) as (process, url):
        stream = Enhancer.load(edge, server=url).stream(RATE)
        feed_until(stream, boosted=True)
        process.kill()
        feed_until(stream, boosted=False)
    with server_process(server_file, port_of(url)):
        feed_until(stream, boosted=True)


def test_boosting_resumes_after_jitter_stalls_and_cuts(edge, url, monkeypatch):
    monkeypatch.setattr(client, "LIVE_PATIENCE", 0.5)
    network = BadNetwork(port_of(url), jitter=0.001)
    with in_background(network.listening()) as far_url:
        stream = Enhancer.load(edge, server=far_url).stream(RATE)
        feed_until(stream, boosted=True)
        for stalls in (1, 20):  # the second outlasts the client's patience
            network.stalled = True
            for _ in range(stalls):
                feed_until(stream, boosted=False)
            network.stalled = False
            feed_until(stream, boosted=True)
        network.cut()
        feed_until(stream, boosted=False)
        feed_until(stream, boosted=True)


def test_a_file_is_the_same_through_jitter(edge, url):
    network, noisy = BadNetwork(port_of(url), delay=0.04, jitter=0.01), microphones(200)
    with in_background(network.listening()) as far_url:
        output = Enhancer.load(edge, server=far_url).enhance(noisy, RATE)
    np.testing.assert_array_equal(output, predicted(noisy))
    assert network.bytes_down < 1.05 * 200 * HOP


def test_a_live_stream_needs_no_server_and_a_file_does(edge, server_file, caplog):
    with serving(server_file) as url:
        begun = Enhancer.load(edge, server=url).stream(RATE, wait=True)
        begun.process(microphones(20))
    enhancer = Enhancer.load(edge, server=url)
    for attempt in (begun.process, lambda noisy: enhancer.enhance(noisy, RATE)):
        with pytest.raises(UserError, match=rf"no link to {url}.*se serve"):
            attempt(microphones(20))

    stream = enhancer.stream(RATE)
    while "Going on alone" not in caplog.text:
        feed_until(stream, boosted=False)
    with serving(server_file, port_of(url)):
        feed_until(stream, boosted=True)


def test_samples_that_are_not_sound_do_not_reach_the_server(edge, url):
    noisy = microphones(40)
    noisy[20 * HOP : 21 * HOP, 1] = 0
    spoilt = noisy.copy()
    spoilt[20 * HOP : 21 * HOP, 1] = np.resize([np.nan, np.inf, -1e30], HOP)
    stream = Enhancer.load(edge, server=url).stream(RATE, wait=True)
    output = np.concatenate([stream.process(hop) for hop in np.split(spoilt, 40)])
    np.testing.assert_array_equal(output, predicted(noisy))


def test_audio_that_16_bits_cannot_carry_gets_no_help(edge, server_file, url):
    noisy = microphones(40)
    noisy[10 * HOP] = 3
    noisy[20 * HOP : 22 * HOP] *= 1e-5
    output = Enhancer.load(edge, server=url).enhance(noisy, RATE)
    alone = np.flatnonzero(~was_boosted(output, noisy))[DELAY:]
    assert (alone - DELAY).tolist() == [10, 11, 20, 21, 22]
    served = run_server(load_engine(server_file), noisy)
    np.testing.assert_array_equal(output, run_edge(load_engine(edge), noisy, served))


def test_another_pair_is_refused_by_name(edge, tmp_path):
    other = write_server(tmp_path / "other.onnx", "other", "9999")
    with serving(other) as url, pytest.raises(UserError, match=r"small .*1234.* other \(9999\)"):
        Enhancer.load(edge, server=url)
    with pytest.raises(UserError, match=r"small .*1234.* other \(9999\)"):
        run_edge(load_engine(edge), microphones(1), run_server(load_engine(other), microphones(1)))


def test_a_model_without_a_port_takes_no_server(url, tmp_path):
    with pytest.raises(UserError, match="gate takes no help"):
        Enhancer.load(write_gate(tmp_path / "gate.onnx"), engine="onnx", server=url)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1:8765", "not a server's URL"),
        ("ws://127.0.0.1:port", "not a server's URL"),
        ("ws://server.invalid", "unencrypted"),
        ("wss://me:secret@server.invalid", "SE_TOKEN"),
        ("wss://server.invalid/?token=secret", "SE_TOKEN"),
    ],
)
def test_addresses_that_are_refused_before_connecting(address, message, edge):
    with pytest.raises(UserError, match=message) as error:
        client.Remote(address, load_engine(edge).info)
    assert not re.search("[:=]secret", str(error.value))


def test_loopback_is_reached_without_the_environments_proxy(edge, url, monkeypatch):
    network = BadNetwork(port_of(url))
    with in_background(network.listening()) as proxy:
        monkeypatch.setenv("no_proxy", "")
        for scheme in ("http", "https", "ws"):
            monkeypatch.setenv(f"{scheme}_proxy", proxy.replace("ws:", "http:"))
        Enhancer.load(edge, server=url).enhance(microphones(20), RATE)
    assert network.bytes_up == 0


def test_a_redirect_is_not_followed(edge, url):
    def redirect(connection, request):
        response = connection.respond(HTTPStatus.FOUND, "")
        response.headers["Location"] = url
        return response

    with in_background(impostor(None, process_request=redirect)) as other:
        enhancer = Enhancer.load(edge, server=other)
        with pytest.raises(UserError, match="302"):
            enhancer.enhance(microphones(20), RATE)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"short", "5 bytes"),
        (Frames(HOP, 8).pack(999, np.zeros(HOP)), "never sent"),
        (None, "time"),
    ],
)
def test_a_server_that_misbehaves(answer, message, edge, monkeypatch):
    async def handler(connection):
        await connection.recv()
        await connection.send(Greeting("big", "1234").pack())
        if answer:
            await connection.send(answer)
        await connection.wait_closed()

    monkeypatch.setattr(client, "FILE_PATIENCE", 60 if answer else 0.3)
    with in_background(impostor(handler)) as url:
        enhancer = Enhancer.load(edge, server=url)
        feed_until(enhancer.stream(RATE), boosted=False)
        with pytest.raises(UserError, match=message):
            enhancer.enhance(microphones(20), RATE)


def test_it_works_inside_an_event_loop_and_leaves_no_thread(edge, url):
    async def program():
        enhancer = Enhancer.load(edge, server=url)
        stream = enhancer.stream(RATE)
        feed_until(stream, boosted=True)
        stream.flush()
        return stream, enhancer.enhance(microphones(20), RATE)

    before = set(threading.enumerate())
    _still_held, output = asyncio.run(program())
    np.testing.assert_array_equal(output, predicted(microphones(20)))
    deadline = time.monotonic() + 30
    while any(thread.name == "se-core link" for thread in set(threading.enumerate()) - before):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.slow
def test_the_shipped_pair_gives_the_simulation_within_its_bit_rate():
    noisy = vowel_in_noise(3 * RATE, 8, RATE)
    with serving(pretrained.locate("cloudboost-server")) as url:
        network = BadNetwork(port_of(url))
        with in_background(network.listening()) as far_url:
            enhancer = Enhancer.load(server=far_url)
            output = enhancer.enhance(noisy, RATE)
    served = run_server(Enhancer.load("cloudboost-server", engine="onnx").engine, noisy)
    np.testing.assert_array_equal(output, run_edge(enhancer.engine, noisy, served))
    assert not np.allclose(output, Enhancer.load("cloudboost").enhance(noisy, RATE), atol=1e-3)
    assert 8 * network.bytes_down / 3 < 1_100_000
