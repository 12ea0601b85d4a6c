"""Keeping peaks within full scale, for the formats that cannot go beyond it."""

import numpy as np

from se_core.runtime.engine import Samples

CEILING = 1 + 2**-15  # leaves room for rounding, so that a full-scale input passes untouched
SEGMENT_SECONDS = 0.005


class Limiter:
    """Turns all channels down smoothly around a peak, and leaves everything else as it is."""

    def __init__(self, rate: int) -> None:
        self._segment = round(SEGMENT_SECONDS * rate)
        self.highest_peak = 0.0  # of those that were turned down

    def __call__(self, block: Samples) -> Samples:
        """Take and return (samples, channels), at least one sample long."""
        peak = float(max(block.max(), -block.min()))
        if peak <= CEILING:
            return block
        self.highest_peak = max(self.highest_peak, peak)

        edges = np.arange(0, len(block) + self._segment, self._segment)
        peaks = np.maximum.reduceat(np.abs(block).max(axis=1), edges[:-1])
        allowed = np.pad(1 / np.maximum(peaks, 1), 1, mode="edge")
        # Each edge obeys both of its segments, so the line between two edges obeys theirs.
        at_edges = np.minimum(allowed[:-1], allowed[1:])
        gain = np.interp(np.arange(len(block)), edges, at_edges).astype(np.float32)
        return block * gain[:, None]
