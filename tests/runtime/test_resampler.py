from fractions import Fraction

import numpy as np
import pytest

from se_core.runtime.resampler import Resampler, reach
from tests.runtime.signals import agreement_db, level_db, noise

PAIRS = [(48000, 16000), (44100, 16000), (192000, 16000), (8000, 16000), (11025, 16000)]
BOTH_WAYS = PAIRS + [pair[::-1] for pair in PAIRS]


def sine(hz, rate, count):
    return np.sin(2 * np.pi * hz * np.arange(count) / rate).astype(np.float32)


@pytest.mark.parametrize(("before", "after"), BOTH_WAYS)
@pytest.mark.parametrize("share_of_nyquist", [0.1, 0.86])
def test_a_tone_becomes_the_same_tone_at_the_new_rate(before, after, share_of_nyquist):
    hz = share_of_nyquist * min(before, after) / 2
    (output,) = Resampler(Fraction(after, before), 1).process(sine(hz, before, before // 4)[None])
    settled = after // 50
    assert agreement_db(output[settled:], sine(hz, after, len(output))[settled:]) > 70


@pytest.mark.parametrize("hz", [8300, 12000, 23000])
def test_what_the_lower_rate_cannot_hold_is_removed(hz):
    (output,) = Resampler(Fraction(1, 3), 1).process(sine(hz, 48000, 12000)[None])
    assert level_db(output[100:]) < -75


@pytest.mark.parametrize(("before", "after"), BOTH_WAYS)
def test_pieces_equal_the_whole_and_come_with_a_fixed_delay(before, after):
    ratio = Fraction(after, before)
    signal = noise(2, 3000)
    resampler, pieces, taken = Resampler(ratio, 2), [], 0
    for block in np.split(signal, np.sort(np.random.default_rng(0).integers(3000, size=80)), 1):
        pieces.append(resampler.process(block))
        taken += block.shape[1]
        assert sum(piece.shape[1] for piece in pieces) == max(taken - reach(ratio), 0) * ratio // 1
    whole = Resampler(ratio, 2).process(signal)
    np.testing.assert_allclose(np.concatenate(pieces, 1), whole, atol=1e-6)
