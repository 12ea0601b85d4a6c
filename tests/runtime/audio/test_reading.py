import os
import struct
from itertools import islice

import av
import numpy as np
import pytest
import soundfile

from se_core import UserError
from se_core.runtime.audio import find_audio, open_audio, read_audio
from tests.runtime.gate_model import load_gate
from tests.runtime.signals import agreement_db, ffmpeg, noise, tones

RATE = 48000
SIGNAL = tones(RATE, 3, channels=2)
# (container, encoding, the least agreement with the original in dB)
FORMS = [
    ("WAV", "PCM_U8", 25),
    ("WAV", "PCM_16", 70),
    ("WAV", "PCM_24", 120),
    ("WAV", "PCM_32", 140),
    ("WAV", "FLOAT", 200),
    ("WAV", "DOUBLE", 200),
    ("WAV", "ULAW", 30),
    ("WAV", "ALAW", 30),
    ("WAVEX", "PCM_24", 120),
    ("RF64", "PCM_16", 70),
    ("W64", "PCM_16", 70),
    ("AIFF", "PCM_16", 70),
    ("AU", "PCM_16", 70),
    ("CAF", "PCM_16", 70),
    ("FLAC", "PCM_24", 120),
    ("OGG", "VORBIS", 20),
    ("OGG", "OPUS", 20),
    ("MP3", "MPEG_LAYER_III", 20),
]


@pytest.fixture(scope="module", params=FORMS, ids=lambda form: f"{form[0]}-{form[1]}")
def form(request, tmp_path_factory):
    """A file whose suffix says nothing true, and how well it should agree with `SIGNAL`."""
    container, encoding, least_db = request.param
    path = tmp_path_factory.mktemp("form") / "misnamed.aac"
    soundfile.write(path, SIGNAL, RATE, encoding, format=container)
    return path, least_db


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "plain.wav", SIGNAL, RATE, "PCM_16")
    return tmp_path / "plain.wav"


def patch(path, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, *values)
    path.write_bytes(data)


def assert_refused(path, reason):
    with pytest.raises(UserError, match=reason) as caught:
        read_audio(path)
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)


def test_every_form_gives_the_same_audio_and_the_same_result(form, tmp_path):
    path, least_db = form
    samples, rate = read_audio(path)
    assert (rate, samples.dtype) == (RATE, np.float32)
    assert agreement_db(samples, SIGNAL) > least_db
    gate = load_gate(tmp_path)
    result, expected = gate.enhance(samples, rate), gate.enhance(SIGNAL, rate)
    assert agreement_db(result, expected) > min(least_db, 70)


@pytest.mark.parametrize("share", [0.0001, 0.3, 0.9])
def test_every_form_is_refused_when_cut_off(form, share, tmp_path, capfd):
    data = form[0].read_bytes()
    (tmp_path / "cut.wav").write_bytes(data[: 5 + int(len(data) * share)])
    assert_refused(tmp_path / "cut.wav", "cut off|no samples")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_header_that_went_through_a_pipe_is_read_to_the_end(wav, size):
    expected, _ = read_audio(wav)
    patch(wav, 4, "<I", min(size + 36, 0xFFFFFFFF))
    patch(wav, 40, "<I", size)
    np.testing.assert_array_equal(read_audio(wav)[0], expected)


def test_a_data_size_of_zero_is_believed_only_if_tags_follow(wav):
    patch(wav, 40, "<I", 0)
    assert read_audio(wav)[0].shape == SIGNAL.shape
    wav.write_bytes(wav.read_bytes()[:44] + b"LIST" + struct.pack("<I", 4) + b"INFO")
    assert_refused(wav, "no samples")


def test_a_size_that_wrapped_round_at_4_gb_is_not_believed(wav):
    os.truncate(wav, wav.stat().st_size + 2**32)  # sparse, so it takes no space
    with open_audio(wav) as source:
        assert sum(map(len, islice(source.blocks, 10))) > len(SIGNAL)


def test_progress_rises_through_the_file(form):
    with open_audio(form[0]) as source:
        shares = [source.share_read() for _ in source.blocks]
    assert shares == sorted(shares) and shares[0] > 0 and 0.9 < shares[-1] <= 1


def test_tags_after_the_samples_are_not_audio(wav):
    wav.write_bytes(wav.read_bytes() + b"LIST" + struct.pack("<I", 400) + b"INFO" * 100)
    assert read_audio(wav)[0].shape == SIGNAL.shape


def test_both_parts_of_a_chained_ogg_file_are_read(tmp_path):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.ogg", tones(RATE), RATE)
    parts = [(tmp_path / f"{name}.ogg").read_bytes() for name in "ab"]
    (tmp_path / "both.ogg").write_bytes(b"".join(parts))
    assert len(read_audio(tmp_path / "both.ogg")[0]) == pytest.approx(2 * RATE, abs=2048)


@pytest.mark.parametrize(
    ("offset", "layout", "value", "reason"),
    [
        (24, "<I", 0, "rate of 0 Hz"),
        (24, "<I", 1, "rate of 1 Hz"),
        (24, "<I", 2_000_000_000, "rate of 2000000000 Hz"),
        (22, "<H", 0, "0 channels"),
        (22, "<H", 65535, "65535 channels"),
        (32, "<H", 0, "samples of 0 bytes"),
        (16, "<I", 0xF0000000, "does not lead to any samples"),
        (40, "<I", 0xF0000000, "header states 4026531840"),
    ],
)
def test_an_absurd_header_is_refused(wav, offset, layout, value, reason):
    patch(wav, offset, layout, value)
    assert_refused(wav, reason)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>\n" * 50, "not audio"),
        (np.random.default_rng(0).bytes(50_000), "not audio"),
        (bytes(50_000), "not audio"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"ffconcat version 1.0\nfile plain.wav\n", "not audio"),
    ],
    ids=["empty", "page", "random", "zeros", "pointer", "playlist"],
)
@pytest.mark.parametrize("name", ["x.wav", "x.mp3"])
def test_what_is_not_audio_is_refused(wav, content, reason, name):
    wav.with_name(name).write_bytes(content)
    assert_refused(wav.with_name(name), reason)


def test_missing_files_and_files_without_samples_are_refused(tmp_path):
    assert_refused(tmp_path / "absent.wav", "No such file")
    soundfile.write(tmp_path / "header.wav", np.zeros(0), RATE)
    assert_refused(tmp_path / "header.wav", "no samples")


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3", ".aiff"])
def test_random_damage_gives_audio_or_a_message(tmp_path, suffix):
    path, random = tmp_path / f"x{suffix}", np.random.default_rng(0)
    soundfile.write(path, noise(4000), 16000)
    whole, refused = np.fromfile(path, np.uint8), 0
    for _ in range(60):
        data = whole.copy()
        data[random.integers(100, size=3)] = random.integers(256, size=3)
        data.tofile(path)
        try:
            assert read_audio(path)[0].size < 100_000
        except UserError:
            refused += 1
    assert refused


def test_finding_audio(tmp_path):
    found = ["A.WAV", "b c/é 语音.Mp3", "b c/deep/x.y.flac", "talk.mp4"]
    for name in [*found, "notes.txt", "._A.WAV", ".trash/old.wav", "b c/.partial-1.wav"]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).touch()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/z.opus").touch()
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/b c/loop").symlink_to(tmp_path / "in")
    expected = sorted(tmp_path / "in" / name for name in [*found, "linked/z.opus"])
    assert find_audio(tmp_path / "in") == expected


@pytest.mark.parametrize("name", ["http:x.mp3", "-x.mp3", os.fsdecode(b"caf\xe9.flac")])
def test_any_file_name_works(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / name).open("wb") as file:
        soundfile.write(file, tones(RATE), RATE, format=name.split(".")[1])
    assert len(read_audio((tmp_path / name).relative_to(tmp_path))[0]) == RATE


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.m4a", "-movflags faststart"),
        ("x.m4a", "-c:a alac -movflags faststart"),
        ("x.mp3", "-q:a 2"),
        ("x.webm", ""),
        ("x.ogg", "-c:a flac"),
        ("x.mp4", "-f lavfi -i testsrc=s=64x48:d=5 -movflags faststart"),
        ("x.mkv", "-f lavfi -i testsrc=s=64x48:d=5 -c:a libopus"),
    ],
)
def test_files_from_ffmpeg(wav, name, options):
    path = wav.with_name(name)
    ffmpeg("-i", wav, *options.split(), path)
    assert agreement_db(read_audio(path)[0], SIGNAL) > 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_refused(path, "cut off")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-f wav", "-rf64 always -f wav", "-f flac", "-q:a 0 -f mp3"])
def test_files_that_ffmpeg_wrote_to_a_pipe(wav, options):
    wav.with_name("piped").write_bytes(ffmpeg("-i", wav, *options.split(), "-"))
    # An MP3 in a pipe cannot say how much silence its encoder added.
    reference = wav.with_name("piped") if "mp3" in options else wav
    expected = np.frombuffer(ffmpeg("-i", reference, "-f", "f32le", "-"), np.float32)
    assert len(expected) >= SIGNAL.size
    assert agreement_db(read_audio(wav.with_name("piped"))[0].ravel(), expected) > 80


@pytest.mark.slow
def test_a_video_without_sound_is_refused(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x48:d=1", tmp_path / "mute.mp4")
    assert_refused(tmp_path / "mute.mp4", "no sound track")


def test_float_samples_in_a_media_file_count_as_float(tmp_path):
    with av.open(tmp_path / "float.mov", "w") as container:
        track = container.add_stream("pcm_f32le", rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.full((1, 1600), 0.1, np.float32), "flt", "mono")
        frame.rate = 16_000
        container.mux([*track.encode(frame), *track.encode(None)])
    with open_audio(tmp_path / "float.mov") as source:
        assert source.encoding == "FLOAT"
