import numpy as np
import pytest

from tests.runtime.gate_model import load_gate
from tests.runtime.signals import agreement_db, band, level_db, noise

RATES = [16000, 48000]


@pytest.fixture(scope="module", params=[256, 300], ids=lambda delay: f"delay {delay}")
def gate(request, tmp_path_factory):
    return load_gate(tmp_path_factory.mktemp("gate"), delay=request.param)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("scale", [0.5, 0.1, -0.1])
def test_a_faint_channel_keeps_its_level_and_delay(gate, rate, scale):
    talker = noise(rate, level=0.03)  # alone, the gate would take 2 dB or more off the faint side
    late = np.roll(talker, 7)
    left, right = gate.enhance(np.stack([talker, scale * late], 1), rate).T
    assert level_db(right) - level_db(left) == pytest.approx(20 * np.log10(abs(scale)), abs=1)
    assert agreement_db(right[7:] / scale, left[:-7]) > 17


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("scale", [1, -1, 0])
def test_a_copied_inverted_or_silent_channel_gives_the_mono_result(gate, rate, scale):
    talker = noise(rate // 2, level=0.02)
    expected = gate.enhance(talker, rate)[:, None] * [1, scale]
    np.testing.assert_allclose(
        gate.enhance(talker[:, None] * [1, scale], rate), expected, atol=1e-6
    )


def test_nothing_crosses_from_one_channel_into_another(gate):
    low, high = band(noise(16000), 16000, 200, 2000), band(noise(16000), 16000, 4000, 6000) / 20
    _, right = gate.enhance(np.stack([low, high], 1), 16000).T
    assert level_db(band(right, 16000, 200, 2000)) < level_db(low) - 70


@pytest.mark.parametrize("rate", RATES)
def test_separate_channels_each_equal_their_mono_result(tmp_path, rate):
    gate = load_gate(tmp_path, separate_channels=True)
    tracks = noise(rate // 2, 3) * [1, 0.1, 0.03]
    alone = np.stack([gate.enhance(track, rate) for track in tracks.T], 1)
    np.testing.assert_allclose(gate.enhance(tracks, rate), alone, atol=1e-6)
