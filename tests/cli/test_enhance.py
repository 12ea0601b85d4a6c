import io
import os
import pty
import resource
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from se_core import Enhancer, UserError
from se_core.cli import app
from se_core.runtime.audio import read_audio
from se_core.runtime.audio.wav import stream_header
from tests.runtime.gate_model import write_gate
from tests.runtime.signals import agreement_db, noise, tones

RATE = 48000
SIGNAL = tones(RATE, 0.5, channels=2)
SE = [sys.executable, "-m", "se_core.cli"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_gate(tmp_path_factory.mktemp("model") / "gate.onnx")


@pytest.fixture(scope="module")
def expected(model):
    return Enhancer.load(model, engine="onnx").enhance(SIGNAL, RATE)


@pytest.fixture
def command(model, tmp_path, monkeypatch):
    """The arguments of `se enhance`, run in a folder that holds in.wav."""
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "in.wav")
    return ["enhance", "--model", str(model), "--engine", "onnx"]


@pytest.fixture
def enhance(command):
    """Runs the command in this process, and returns its exit status and its lines."""

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            result = CliRunner().invoke(app, [*command, *arguments], catch_exceptions=False)
        except UserError as error:
            return 1, [f"error: {error}"]
        finally:
            signal.signal(signal.SIGTERM, handler)
        return result.exit_code, result.output.splitlines()

    return run


def save(path, samples=SIGNAL, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE, subtype)


def start(command, *arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*SE, *command, *arguments], bufsize=0, **pipes, **options)


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_a_file_equals_the_python_result(enhance, expected, tmp_path):
    assert enhance("in.wav", "new/out.flac") == (0, [])
    assert agreement_db(soundfile.read(tmp_path / "new/out.flac")[0], expected) > 70


def test_the_limit_reaches_the_model(enhance, tmp_path):
    assert enhance("in.wav", "out.wav", "--limit-db", "0") == (0, [])
    assert (tmp_path / "out.wav").read_bytes() == (tmp_path / "in.wav").read_bytes()


def test_separate_channels_reach_the_enhancer(enhance, model, tmp_path):
    tracks = noise(RATE // 4, 2) * [1, 0.02]
    save(tmp_path / "tracks.wav", tracks, "FLOAT")
    assert enhance("tracks.wav", "out.wav", "--separate-channels") == (0, [])
    alone = Enhancer.load(model, engine="onnx").enhance(tracks[:, 1], RATE)
    assert agreement_db(read_audio(tmp_path / "out.wav")[0][:, 1], alone) > 60


def test_a_file_keeps_its_name_in_a_folder(enhance, tmp_path):
    assert enhance("in.wav", "new/") == enhance("in.wav", "new", "--format", "flac") == (0, [])
    assert files(tmp_path / "new") == {"in.wav", "in.flac"}


def test_an_existing_output_is_replaced_only_when_asked(enhance, tmp_path):
    (tmp_path / "out.wav").write_text("mine")
    status, [line] = enhance("in.wav", "out.wav")
    assert status == 1 and "--overwrite" in line
    assert (tmp_path / "out.wav").read_text() == "mine"
    assert enhance("in.wav", "out.wav", "--overwrite") == (0, [])
    assert soundfile.info(tmp_path / "out.wav").frames == len(SIGNAL)


@pytest.mark.parametrize(
    "paths", [("in.wav", "in.wav"), ("in.wav", "."), (".", "."), ("link.wav", "in.wav")]
)
def test_an_input_is_never_replaced(enhance, tmp_path, paths):
    (tmp_path / "link.wav").symlink_to("in.wav")
    before = (tmp_path / "in.wav").read_bytes()
    status, [line] = enhance(*paths, "--overwrite")
    assert status == 1 and "is an input" in line
    assert (tmp_path / "in.wav").read_bytes() == before


def test_a_failure_midway_leaves_the_old_output_and_no_partial_file(enhance, tmp_path):
    save(tmp_path / "cut.flac", noise(400_000))
    os.truncate(tmp_path / "cut.flac", 500_000)
    (tmp_path / "out.wav").write_text("mine")
    status, [line] = enhance("cut.flac", "out.wav", "--overwrite")
    assert status == 1 and line.startswith("error: cut.flac is cut off")
    assert (tmp_path / "out.wav").read_text() == "mine"
    assert files(tmp_path) == {"in.wav", "cut.flac", "out.wav"}


def test_a_folder_is_finished_despite_a_bad_file(enhance, expected, tmp_path):
    good = {"A.WAV", "b c/语音 é.flac", "b c/deep/x.1.mp3", "memo.wav"}
    for name in [*good, "memo.au", "other.au"]:
        save(tmp_path / "tree" / name)
    (tmp_path / "tree/[red]bad.wav").write_text("not audio")
    (tmp_path / "tree/notes.txt").write_text("ignored")

    status, lines = enhance("tree", "out", "--jobs", "3")
    assert status == 1
    assert lines[0].startswith("error: tree/[red]bad.wav is not audio")
    assert lines[1:] == ["Enhanced 6 of 7 files into out"]
    assert files(tmp_path / "out") == good | {"memo.au.wav", "other.wav"}
    for name in files(tmp_path / "out"):
        assert agreement_db(read_audio(tmp_path / "out" / name)[0], expected) > 20


def test_results_inside_the_input_folder_are_not_enhanced_again(enhance, tmp_path):
    assert enhance(".", "clean")[0] == enhance(".", "clean", "--overwrite")[0] == 0
    assert files(tmp_path) == {"in.wav", "clean/in.wav"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("absent.wav out.wav", "absent.wav cannot be opened"),
        ("in.wav out", "out has no suffix"),
        ("in.wav out.wav --format mp3", "--format asks for .mp3"),
        ("in.wav in.wav/out.wav", "cannot be written"),
        (". out.wav", "Give an output folder"),
        (". out --format xyz", ".flac"),
        ("empty out", "holds no audio"),
        ("in.wav out.wav --limit-db -6", "from 0 up"),
    ],
)
def test_a_mistake_gets_one_line(enhance, tmp_path, arguments, reason):
    (tmp_path / "empty").mkdir()
    status, [line] = enhance(*arguments.split())
    assert status == 1 and reason in line
    assert files(tmp_path) == {"in.wav"}


def test_an_array_model_takes_only_its_own_channels(enhance, tmp_path):
    binaural = ["--model", str(write_gate(tmp_path / "ears.onnx", inputs=4, references=(0, 2)))]
    status, [line] = enhance("in.wav", "out.wav", *binaural)
    assert status == 1 and "in.wav has 2 channels, and gate takes 4" in line
    save(tmp_path / "four.wav", tones(RATE, channels=4))
    assert enhance("four.wav", "out.wav", *binaural) == (0, [])
    assert agreement_db(read_audio(tmp_path / "out.wav")[0], tones(RATE, channels=4)[:, ::2]) > 30


def test_a_model_that_gives_nan_writes_nothing(enhance, tmp_path):
    faulty = write_gate(tmp_path / "faulty.onnx", threshold=np.nan)
    status, [line] = enhance("in.wav", "out.wav", "--model", str(faulty))
    assert status == 1 and "gives NaN on in.wav" in line
    assert files(tmp_path) == {"in.wav", "faulty.onnx"}


def test_peaks_that_would_clip_are_reported(enhance, tmp_path):
    save(tmp_path / "loud.wav", 2 * SIGNAL / np.abs(SIGNAL).max(), "FLOAT")
    assert enhance("loud.wav", "out.wav") == (0, [])
    status, [line] = enhance("loud.wav", "out.flac")
    assert status == 0 and "6.0" in line and "clip" in line


def test_a_pipe_passes_audio_on_before_its_input_ends(command, expected):
    header, data = stream_header(RATE, 2, "FLOAT", None), SIGNAL.tobytes()
    with start(command, "-", "-") as process:
        process.stdin.write(header + data[:32003])  # ends in the middle of a sample
        early = b""
        while len(early) < 8000:
            early += process.stdout.read(8000)
        rest, errors = process.communicate(data[32003:])
    assert (process.returncode, errors) == (0, b"")
    assert agreement_db(soundfile.read(io.BytesIO(early + rest))[0], expected) > 100


def test_a_pipe_that_is_not_wav_is_refused(command):
    with start(command, "-", "out.wav") as process:
        _, errors = process.communicate(b"ID3" + bytes(1000))
    assert process.returncode == 1
    assert errors.decode().startswith("error: Standard input does not start with a WAV header")


def test_a_named_pipe_is_written_to_and_not_replaced(command, expected, tmp_path):
    os.mkfifo(tmp_path / "fifo.wav")
    with start(command, "in.wav", "fifo.wav"):
        data = (tmp_path / "fifo.wav").read_bytes()
    assert (tmp_path / "fifo.wav").is_fifo()
    assert agreement_db(soundfile.read(io.BytesIO(data))[0], expected) > 70


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_no_partial_file(command, tmp_path, stop):
    with start(command, "-", "out.wav") as process:
        process.stdin.write(stream_header(RATE, 1, "PCM_16", None) + bytes(200_000))
        while files(tmp_path) == {"in.wav"}:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait() != 0
        assert b"Traceback" not in process.stderr.read()
    assert files(tmp_path) == {"in.wav"}


@pytest.mark.parametrize("name", ["out.wav", "out.flac", "out.mp3", "out.ogg", "out.m4a"])
def test_a_full_disk_gets_one_line_and_leaves_nothing(command, enhance, tmp_path, name):
    assert enhance("in.wav", name) == (0, [])
    too_small = (tmp_path / name).stat().st_size - 20
    (tmp_path / name).unlink()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (too_small, too_small))

    with start(command, "in.wav", name, preexec_fn=limit_file_size) as process:
        [line] = process.stderr.read().decode().splitlines()
    assert process.returncode == 1 and "free space" in line
    assert files(tmp_path) == {"in.wav"}


def test_a_terminal_gets_a_progress_bar_and_a_pipe_only_audio(command, expected):
    ours, theirs = pty.openpty()
    terminal = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    data = subprocess.check_output([*SE, *command, "in.wav", "-"], **terminal)
    shown = os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
    assert b"Enhancing" in shown
    assert agreement_db(soundfile.read(io.BytesIO(data))[0], expected) > 70


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("ffmpeg -v error -i in.wav -f wav -", "ffmpeg -v error -i - out.flac"),
        ("ffmpeg -v error -i in.wav -c:a pcm_s24le -f wav -", "sox -t wav - out.flac"),
        ("sox in.wav -t wav -", "sox -t wav - out.flac"),
        ("sox in.wav -b 24 -t wav - trim 0", "ffmpeg -v error -i - out.flac"),
    ],
)
def test_between_ffmpeg_and_sox(command, expected, tmp_path, before, after):
    line = f"{before} | {shlex.join([*SE, *command])} - - | {after}"
    subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
    assert agreement_db(soundfile.read(tmp_path / "out.flac")[0], expected) > 70


@pytest.mark.slow
def test_memory_does_not_grow_with_length(command, tmp_path):
    peaks_kb = []
    for minutes in (1, 20):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", RATE, 1) as file:
            for _ in range(minutes):
                file.write(noise(60 * RATE))
        timed = ["time", "-f", "%M", *SE, *command, "long.wav", "out.wav", "--overwrite"]
        peaks_kb.append(int(subprocess.run(timed, check=True, capture_output=True).stderr))
    assert peaks_kb[1] < min(1.05 * peaks_kb[0], 200_000)
