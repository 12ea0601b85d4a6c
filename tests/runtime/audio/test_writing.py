from contextlib import nullcontext

import numpy as np
import pytest
import soundfile

from se_core import UserError
from se_core.runtime.audio import Source, open_audio, read_audio
from se_core.runtime.audio.writing import FORMATS, Writer, create_audio
from tests.runtime.signals import agreement_db, ffmpeg, level_db, noise, tones


def write(path, samples, rate=48000, encoding="PCM_16", frames=None, original=None):
    source = Source("test", rate, samples.shape[1], frames, "WAV", encoding, iter(()))
    with create_audio(path, source, source.channels, original) as writer:
        for block in np.array_split(samples, 3):
            writer.write(block)
    return writer


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("rate", "channels"), [(48000, 2), (16000, 1), (8000, 1)])
def test_every_format_keeps_rate_length_alignment_and_level(tmp_path, suffix, rate, channels):
    signal, path = tones(rate, 0.7013, channels), tmp_path / f"x{suffix.upper()}"
    if suffix == ".webm" and rate != 48000:
        with pytest.raises(UserError, match="at 48000 Hz"):
            write(path, signal, rate)
        return
    write(path, signal, rate)
    samples, found_rate = read_audio(path)
    assert found_rate == rate
    assert agreement_db(samples, signal) > 20


@pytest.mark.parametrize(
    ("container", "encoding", "suffix", "kept"),
    [
        *[
            ("WAV", encoding, ".wav", ("WAV", encoding))
            for encoding in ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
        ],
        ("WAVEX", "PCM_32", ".wav", ("WAVEX", "PCM_32")),
        ("RF64", "PCM_24", ".wav", ("RF64", "PCM_24")),
        ("FLAC", "PCM_24", ".wav", ("WAV", "PCM_24")),
        ("WAV", "PCM_U8", ".flac", ("FLAC", "PCM_S8")),
        ("WAV", "FLOAT", ".flac", ("FLAC", "PCM_24")),
        ("WAV", "ULAW", ".flac", ("FLAC", "PCM_16")),
    ],
)
def test_samples_and_their_depth_survive_a_copy(tmp_path, container, encoding, suffix, kept):
    signal = np.clip(noise(5000, 2, level=0.5), -1, 1)
    soundfile.write(tmp_path / "in", signal, 16000, encoding, format=container)
    path = tmp_path / f"out{suffix}"
    with open_audio(tmp_path / "in") as source, create_audio(path, source, 2) as writer:
        for block in source.blocks:
            writer.write(block)
    assert (soundfile.info(path).format, soundfile.info(path).subtype) == kept
    assert writer.limiter.highest_peak == 0
    np.testing.assert_allclose(
        soundfile.read(path)[0], soundfile.read(tmp_path / "in")[0], atol=2e-7
    )


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_channel_that_a_format_takes_comes_back(tmp_path, suffix):
    signal = tones(48000, 0.3, min(FORMATS[suffix].max_channels, 9))
    write(tmp_path / f"x{suffix}", signal)
    assert min(map(agreement_db, read_audio(tmp_path / f"x{suffix}")[0].T, signal.T)) > 20


@pytest.mark.parametrize("suffix", [".mp3", ".opus"])
@pytest.mark.parametrize("rate", [16000, 48000])
def test_lengths_near_a_frames_end_are_exact(tmp_path, suffix, rate):
    path = tmp_path / f"x{suffix}"
    for length in (47, 1152, 1153, 1198, 1199, 1920, 1921):
        write(path, tones(rate, 0.2)[:length], rate)
        assert len(read_audio(path)[0]) == soundfile.info(path).frames == length


@pytest.mark.parametrize("failing", [None, 0, 4])
def test_writing_in_the_background_keeps_the_order_and_every_error(failing):
    written = []

    def encode(block):
        if block.item() == failing:
            raise OSError("full")
        written.append(block.item())

    writer = Writer(encode, 16000, "FLOAT")
    with nullcontext() if failing is None else pytest.raises(OSError), writer.in_background():
        for number in range(5):
            writer.write(np.full((1, 1), number, np.float32))
    assert written == [0, 1, 2, 3, 4][:failing]


@pytest.mark.parametrize("encoding", ["ALAC_16", "ALAC_24"])
def test_lossless_m4a_stays_lossless(tmp_path, encoding):
    signal = tones(48000)
    write(tmp_path / "x.m4a", signal, encoding=encoding)
    with open_audio(tmp_path / "x.m4a") as source:
        assert source.encoding == encoding
    assert agreement_db(read_audio(tmp_path / "x.m4a")[0], signal) > 6 * int(encoding[-2:]) - 24


@pytest.mark.parametrize("encoding", ["PCM_U8", "PCM_16", "PCM_24"])
def test_next_to_nothing_rounds_to_zero(tmp_path, encoding):
    write(tmp_path / "x.wav", noise(1000, 1, level=1e-9), encoding=encoding)
    assert not soundfile.read(tmp_path / "x.wav")[0].any()


def test_peaks_are_turned_down_instead_of_clipped(tmp_path):
    time = np.arange(48000)[:, None] / 48000
    loud = np.sin(2 * np.pi * 440 * time) * 1.5 * np.sin(np.pi * time) ** 2 * [1, 0.25]
    writer = write(tmp_path / "x.wav", loud.astype(np.float32))
    samples, _ = soundfile.read(tmp_path / "x.wav")
    assert writer.limiter.highest_peak == pytest.approx(1.5, abs=0.01)
    np.testing.assert_allclose(samples[:9000], loud[:9000], atol=2**-15)
    # Clipping would flatten the louder channel alone, and add a third harmonic.
    np.testing.assert_allclose(samples[:, 0], 4 * samples[:, 1], atol=2e-4)
    spectrum = np.abs(np.fft.rfft(samples[:, 0]))
    assert level_db(spectrum[1310:1330]) < level_db(spectrum[430:450]) - 60


def test_float_files_keep_values_beyond_full_scale(tmp_path):
    signal = noise(1000, 1, level=5)
    write(tmp_path / "x.wav", signal, encoding="FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "x.wav")[0], signal)


def test_more_than_a_wav_header_can_count_becomes_rf64(tmp_path):
    write(tmp_path / "x.wav", noise(1000, 2), frames=2**30)
    assert soundfile.info(tmp_path / "x.wav").format == "RF64"


@pytest.mark.parametrize(
    ("name", "rate", "channels", "reason"),
    [
        ("x.flac", 16000, 9, "up to 8 channels"),
        ("x.m4a", 48000, 6, "up to 5 channels"),
        ("x.mp3", 48000, 3, "up to 2 channels"),
        ("x.mp3", 96000, 1, "44100, 48000 Hz"),
        ("x.opus", 44100, 1, "24000, 48000 Hz"),
        ("x.txt", 16000, 1, r"x\.txt.*\.wav"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, rate, channels, reason):
    with pytest.raises(UserError, match=reason):
        write(tmp_path / name, noise(1000, channels), rate)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_video_keeps_its_picture_in_step_with_the_sound(tmp_path, suffix):
    original, copy = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    soundfile.write(tmp_path / "sound.wav", tones(48000, 2), 48000)
    picture = ["-f", "lavfi", "-i", "testsrc=s=64x48:d=3"]
    ffmpeg(*picture, "-itsoffset", 0.5, "-i", tmp_path / "sound.wav", original)
    write(copy, read_audio(original)[0], original=original)

    def frames(path):
        return ffmpeg("-i", path, "-an", "-f", "framemd5", "-")

    def loudest_second(path):
        padded = ffmpeg("-i", path, "-af", "aresample=first_pts=0", "-f", "f32le", "-")
        power = np.frombuffer(padded, np.float32) ** 2
        return np.average(np.arange(len(power)), weights=power) / 48000

    assert frames(copy) == frames(original)
    assert loudest_second(copy) == pytest.approx(loudest_second(original), abs=0.01)
