"""The runtime's promises that only a trained model can put to the test."""

from pathlib import Path

import numpy as np
import pytest
import soxr

import se_core
from se_core import Enhancer
from se_core.runtime.audio import find_audio, read_audio
from tests.runtime.signals import agreement_db, band, level_db, noise


@pytest.fixture(scope="module")
def enhancer():
    return Enhancer.load()


@pytest.fixture(scope="module")
def speech():
    """Four seconds at 16 kHz and -26 dBFS."""
    path = find_audio(Path(se_core.__file__).parent / "demo_corpus/speech/test")[0]
    samples = read_audio(path)[0][:64000, 0]
    return 0.05 * samples / samples.std()


@pytest.fixture(scope="module")
def noisy(speech):
    return speech + noise(len(speech), level=0.02)


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_another_rate_helps_as_much(enhancer, speech, noisy, rate):
    direct = soxr.resample(enhancer.enhance(noisy, 16000), 16000, rate)
    resampled = enhancer.enhance(soxr.resample(noisy, 16000, rate), rate)
    clean = soxr.resample(speech, 16000, rate)
    assert agreement_db(resampled, clean) > agreement_db(direct, clean) - 1


def test_noise_above_the_models_band_goes_too(enhancer):
    hiss = noise(3 * 48000, level=0.03)
    before, after = (band(x, 48000, 8000, 24000) for x in (hiss, enhancer.enhance(hiss, 48000)))
    assert level_db(after) < level_db(before) - 15


@pytest.mark.parametrize("scale", [0.5, 0.1, -0.1])
def test_a_talker_stays_in_place_in_equal_noise(enhancer, speech, scale):
    clean = np.stack([speech, scale * np.roll(speech, 8)], 1)
    output = enhancer.enhance(clean + noise(*clean.shape, level=0.016), 16000)
    left, right = (output * clean).sum(0) / (clean**2).sum(0)  # how much of the talker is left
    assert abs(20 * np.log10(left / right)) < 1
    delay = max(range(-20, 20), key=lambda lag: abs(np.roll(output[:, 0], lag) @ output[:, 1]))
    assert delay == 8


def test_loud_noise_on_one_channel_spares_the_other(enhancer, speech):
    output = enhancer.enhance(np.stack([speech, noise(len(speech), level=0.3)], 1), 16000)
    assert agreement_db(output[:, 0], enhancer.enhance(speech, 16000)) > 25


@pytest.mark.parametrize("engine", ["native", "onnx"])
def test_every_engine_obeys_the_limit(engine):
    hiss = noise(32000, level=0.03)
    output = Enhancer.load(engine=engine, limit_db=10).enhance(hiss, 16000)
    assert -10.01 < level_db(output[16000:]) - level_db(hiss[16000:]) < -9


@pytest.mark.parametrize("shape", [(9000,), (9000, 2)])
@pytest.mark.parametrize("rate", [16000, 48000])
def test_digital_silence_stays_silence(enhancer, shape, rate):
    assert not enhancer.enhance(np.zeros(shape), rate).any()


def test_a_dc_offset_does_no_harm(enhancer, speech, noisy):
    plain, shifted = (enhancer.enhance(noisy + offset, 16000)[8000:-1000] for offset in (0, 0.1))
    clean = speech[8000:-1000]
    assert agreement_db(shifted - shifted.mean(), clean) > agreement_db(plain, clean) - 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_bad_sample_in_steady_hops_counts_as_zero(enhancer, noisy, bad):
    signal, stream = noisy[:5120].copy(), enhancer.stream(16000)
    signal[2000] = 0
    expected = enhancer.enhance(signal, 16000)
    signal[2000] = bad
    output = np.concatenate([*map(stream.process, np.split(signal, 20)), stream.flush()])
    np.testing.assert_allclose(output, expected, atol=1e-6)


@pytest.mark.slow
def test_an_hour_ends_as_well_as_it_began(enhancer, speech, noisy):
    stream, minute = enhancer.stream(16000), np.tile(noisy, 15)
    first = stream.process(minute)
    for _ in range(59):
        last = stream.process(minute)
    last = np.concatenate([last, stream.flush()])[-len(minute) :][: len(first)]
    clean = np.tile(speech, 15)[: len(first)]
    assert agreement_db(last, clean) > agreement_db(first, clean) - 0.1
