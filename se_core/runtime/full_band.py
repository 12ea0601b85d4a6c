"""Running a model at another rate than its own, without losing the band that it cannot hear.

The band above the model's is turned down by as much as the model turns down the top of its own:

    output = up(enhanced) + gain * (input - up(down(input)))
           = up(enhanced - gain * down(input)) + gain * input      as the gain moves slowly

The second form needs one resampling each way. What the short filters leave out at the band's edge
is carried through too, so a model that changes nothing returns its input exactly.
Blocks are (channels, samples).
"""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from se_core.model_file import ModelInfo
from se_core.runtime.buffers import Queue, Skip
from se_core.runtime.engine import Samples
from se_core.runtime.hops import HopRunner
from se_core.runtime.resampler import Resampler, reach

WATCHED_BAND = (0.5, 0.875)  # of the lower Nyquist frequency: 4 to 7 kHz for a 16 kHz model
MAX_PERIOD = 441  # samples; enough to be exact for every standard rate
TINY = np.array(1e-20, np.float32)  # NumPy would convert a Python float anew on every use


def resampling_ratio(rate: int, info: ModelInfo) -> Fraction:
    """Model samples for each input sample.

    An odd rate such as 44,101 Hz takes a simple ratio nearby. The model then hears the pitch about
    0.1 % off at worst, and the way back uses the exact inverse, so nothing drifts.
    """
    return Fraction(info.rate, rate).limit_denominator(MAX_PERIOD)


def latency_seconds(rate: int, info: ModelInfo) -> float:
    if rate == info.rate:
        return info.latency / rate
    ratio = resampling_ratio(rate, info)
    # Each resampler looks ahead, and rounds its count of outputs down by up to one.
    model_samples = 1 + info.latency + reach(1 / ratio)
    return float(reach(ratio) + model_samples / ratio + 1) / rate


@lru_cache(maxsize=16)
def _band_analysis(hop: int, nyquist_share: float) -> Samples:
    """(hop, 2 * bins): the watched bins of a windowed Fourier transform, as real numbers."""
    low, high = (round(edge * nyquist_share * hop / 2) for edge in WATCHED_BAND)
    spectra = np.fft.rfft(np.diag(np.hanning(hop + 2)[1:-1]))[:, low:high]
    return np.concatenate([spectra.real, spectra.imag], axis=1, dtype=np.float32)


class BandGain:
    """Follows the suppression in the watched band. `gains` is 1 if the channels share one."""

    def __init__(self, hop: int, nyquist_share: float, floor: float, gains: int) -> None:
        self._hop, self._floor = hop, np.array(floor, np.float32)
        self._analysis = _band_analysis(hop, nyquist_share)
        self._ramp = np.linspace(0, 1, hop + 1, dtype=np.float32)[1:]
        self._last = np.full((gains, 1, 1), floor, np.float32)

    def follow(self, noisy: Samples, enhanced: Samples) -> Samples:
        """A gain for each sample, (gains, samples), from aligned whole hops."""
        band = np.concatenate([noisy, enhanced]).reshape(-1, self._hop).dot(self._analysis)
        powers = np.vecdot(band, band).reshape(2, len(noisy), -1, 1)  # of each channel and hop
        if len(noisy) > len(self._last):
            powers = powers.sum(axis=1, keepdims=True)
        before, after = powers[0], powers[1]
        targets = np.sqrt(np.minimum(after, before) / (before + TINY))
        gains = np.concatenate([self._last, np.maximum(targets, self._floor)], axis=1)
        self._last = gains[:, -1:]
        ramps: Samples = gains[:, :-1] + (gains[:, 1:] - gains[:, :-1]) * self._ramp
        return ramps.reshape(len(ramps), -1)


class FullBandRunner:
    """Wraps a `HopRunner` so that it takes and gives audio at `rate`."""

    def __init__(
        self, runner: HopRunner, rate: int, channels: int, floor: float, linked: bool
    ) -> None:
        info, outputs = runner.info, len(runner.references)
        ratio = resampling_ratio(rate, info)
        self._input_per_model_sample = float(1 / ratio)
        self._runner, self._floor = runner, np.array(floor, np.float32)
        self._references = np.array(runner.references)
        self._down = Resampler(ratio, channels)
        gains = 1 if linked else outputs
        self._up = Resampler(1 / ratio, outputs + gains)  # the gains ride along as further channels
        self._gain = BandGain(info.hop, min(rate / info.rate, 1), floor, gains)
        self._input = Queue(outputs)
        self._low_input = Queue(outputs, zeros=info.delay)
        self._undo_delay = Skip(info.delay)

    def process(self, block: Samples) -> Samples:
        """The output that is ready, aligned with the input."""
        references = self._references
        self._input.push(block.take(references, axis=0))
        hops, enhanced = self._runner.run_hops(self._down.process(block))
        if enhanced.size == 0:
            return enhanced
        self._low_input.push(hops.take(references, axis=0))
        noisy = self._low_input.pop(hops.shape[1])

        gain = self._gain.follow(noisy, enhanced)
        # The resampler starts from zeros, and the gain from its floor.
        low = np.concatenate([enhanced - gain * noisy, gain - self._floor])
        high = self._up.process(self._undo_delay(low))
        change, gain = high[: len(references)], high[len(references) :] + self._floor
        output: Samples = change + gain * self._input.pop(high.shape[1])
        return output

    def shortfall(self) -> int:
        """Fewer samples than this give no output."""
        return max(int((self._runner.shortfall() - 1) * self._input_per_model_sample), 1)
