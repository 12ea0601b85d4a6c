"""A resampler with a short, fixed delay, whose result does not depend on how the input is split."""

from fractions import Fraction
from functools import lru_cache
from math import ceil

import numpy as np

from se_core.runtime.buffers import Queue, windows
from se_core.runtime.engine import Samples

# A Kaiser-windowed sinc. With 16 kHz as the lower rate it looks 2 ms ahead, is flat to 7 kHz and
# is 80 dB down from 8.25 kHz.
HALF_WIDTH = 32  # in samples of the lower rate
CUTOFF = 0.95  # of the lower Nyquist frequency
KAISER_BETA = 8.0
MIN_ROW = 32  # samples of the lower rate in one row of the matrix product; fewer would be slower


def reach(ratio: Fraction) -> int:
    """How many input samples the filter looks ahead, and back."""
    return ceil(HALF_WIDTH / min(ratio, Fraction(1)))


@lru_cache(maxsize=16)
def _row_matrix(ratio: Fraction) -> Samples:
    """(inputs, outputs): maps whole periods of input, with `reach` on both sides, to output."""
    periods = ceil(MIN_ROW / min(ratio.numerator, ratio.denominator))
    inputs = np.arange(-reach(ratio), periods * ratio.denominator + reach(ratio))
    outputs = np.arange(periods * ratio.numerator) / float(ratio)
    distance = (inputs[:, None] - outputs) * min(float(ratio), 1)  # in samples of the lower rate

    near = np.abs(distance) < HALF_WIDTH
    taper = np.i0(KAISER_BETA * np.sqrt(1 - (distance[near] / HALF_WIDTH) ** 2))
    matrix = np.zeros(distance.shape, np.float32)
    matrix[near] = np.sinc(CUTOFF * distance[near]) * taper
    matrix /= matrix.sum(axis=0)
    return matrix


class Resampler:
    """Gives `ratio` samples for each one taken. Output k lies at input position k / ratio."""

    def __init__(self, ratio: Fraction, channels: int) -> None:
        self._matrix = _row_matrix(ratio)
        self._reach = reach(ratio)
        self._input = Queue(channels, zeros=self._reach)
        self._zeros = np.zeros((channels, len(self._matrix)), np.float32)
        self._given = 0  # outputs of the unfinished row that have been returned already

    def process(self, block: Samples) -> Samples:
        """Take (channels, samples) and return every output that no later input can change."""
        self._input.push(block)
        width, row_out = self._matrix.shape
        row_in = width - 2 * self._reach
        samples = self._input.samples
        usable = max(samples.shape[1] - 2 * self._reach, 0)
        ready = usable * row_out // row_in
        if ready == self._given:
            return block[:, :0]

        # The last row is filled up with zeros, so that nobody waits for a whole row. Its early
        # outputs do not reach the zeros, and the next call computes the others again.
        padded = np.concatenate([samples, self._zeros[:, : -usable % row_in]], axis=1)
        rows = windows(padded, width, row_in).copy().reshape(-1, width)
        output: Samples = rows.dot(self._matrix).reshape(len(block), -1)[:, self._given : ready]

        finished_rows, self._given = divmod(ready, row_out)
        self._input.pop(finished_rows * row_in)
        return output
