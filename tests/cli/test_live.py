"""`se live` against a private PulseAudio server with two virtual cables."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile

from tests.link.pair import serving, write_edge, write_server
from tests.runtime.gate_model import write_gate
from tests.runtime.signals import band, level_db, noise

pytestmark = pytest.mark.slow

RATE = 48000
LIVE = [sys.executable, "-m", "se_core.cli", "live"]
# The two channels of one sink share a clock, so recording both shows the delay between them.
SERVER = """
load-module module-native-protocol-unix socket={folder}/socket auth-anonymous=1
load-module module-null-sink sink_name=desk rate=48000 channels=2 norewinds=1
load-module module-remap-source source_name=microphone master=desk.monitor {left}
load-module module-remap-sink sink_name=room master=desk {left}
load-module module-remap-sink sink_name=speaker master=desk {right}
"""
ONE_SIDE = "channels=1 channel_map=mono master_channel_map=front-{} remix=no"
ALSA = """
pcm.test_microphone { type pulse; device microphone; }
pcm.test_speaker { type pulse; device speaker; }
"""


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The environment in which programs find the server, and no other."""
    folder = tmp_path_factory.mktemp("pulse")
    sides = {side: ONE_SIDE.format(side) for side in ("left", "right")}
    (folder / "server.pa").write_text(SERVER.format(folder=folder, **sides))
    (folder / ".asoundrc").write_text(ALSA)
    environment = os.environ | {
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "PULSE_SERVER": f"unix:{folder}/socket",
        "DBUS_SESSION_BUS_ADDRESS": "disabled:",
    }
    command = ["pulseaudio", "-n", "-F", folder / "server.pa", "--exit-idle-time=-1"]
    command += ["--realtime=no", "--high-priority=no"]
    with running(command, env=environment, stderr=subprocess.DEVNULL) as process:
        while subprocess.run(["pactl", "info"], env=environment, capture_output=True).returncode:
            assert process.poll() is None
            time.sleep(0.05)
        yield environment


def test_devices_are_listed(server):
    listing = subprocess.check_output([*LIVE, "--list-devices"], env=server, text=True)
    assert "test_microphone" in listing and "test_speaker" in listing


def test_an_unknown_device_gets_one_line(server, tmp_path):
    model = ["--model", write_gate(tmp_path / "gate.onnx"), "--engine", "onnx"]
    result = subprocess.run([*LIVE, *model, "--input", "absent"], env=server, capture_output=True)
    assert result.returncode == 1
    assert re.fullmatch(r"error: .*'absent'.*--list-devices.*\n", result.stderr.decode())


def test_sound_passes_and_hiss_does_not(server, tmp_path):
    burst = np.concatenate([band(noise(RATE // 5), RATE, 100, 6000), np.zeros(RATE * 4 // 5)])
    soundfile.write(tmp_path / "talk.wav", np.tile(burst, 4) + noise(4 * RATE, level=0.002), RATE)
    model = ["--model", write_gate(tmp_path / "gate.onnx"), "--engine", "onnx"]
    devices = ["--input", "test_microphone", "--output", "test_speaker", "--rate", str(RATE)]
    record = ["parec", "-d", "desk.monitor", "--rate=48000", "--format=float32le", "--raw"]
    with (
        (tmp_path / "desk.raw").open("wb") as recording,
        running([*LIVE, *model, *devices], env=server, stderr=subprocess.PIPE, text=True) as live,
    ):
        assert "test_microphone -> test_speaker at 48000 Hz" in live.stderr.readline()
        with running([*record, "--latency-msec=50"], env=server, stdout=recording):
            subprocess.run(["paplay", "-d", "room", tmp_path / "talk.wav"], env=server, check=True)
        live.send_signal(signal.SIGINT)
        assert live.wait() == 0
        assert re.search(r"Stopped after \d+ s. Dropouts: \d+", live.stderr.read())

    said, heard = np.fromfile(tmp_path / "desk.raw", np.float32).reshape(-1, 2).T
    said_db, heard_db = (
        np.percentile([level_db(piece) for piece in np.array_split(side, 100)], [50, 92])
        for side in (said, heard)
    )
    assert heard_db[0] < said_db[0] - 20
    assert heard_db[1] == pytest.approx(said_db[1], abs=1)


def test_a_server_boosts_it(server, tmp_path):
    devices = ["--input", "test_microphone", "--output", "test_speaker", "--rate", str(RATE)]
    with serving(write_server(tmp_path / "server.onnx")) as url:
        command = [*LIVE, *devices, "--model", write_edge(tmp_path / "edge.onnx"), "--server", url]
        with running(command, env=server, stderr=subprocess.PIPE, text=True) as live:
            next(line for line in live.stderr if "test_microphone" in line)
            time.sleep(4)
            live.send_signal(signal.SIGINT)
            assert live.wait() == 0
            assert re.search(r"[1-9]\d* of \d+ frames were boosted", live.stderr.read())
