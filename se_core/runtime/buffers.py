"""Small buffers for signals that arrive in pieces. Blocks are (channels, samples)."""

import numpy as np

from se_core.runtime.engine import Samples


class Queue:
    """First in, first out. Starting it with zeros makes it a delay line."""

    def __init__(self, channels: int, zeros: int = 0) -> None:
        self.samples: Samples = np.zeros((channels, zeros), np.float32)

    def __len__(self) -> int:
        return int(self.samples.shape[1])

    def push(self, block: Samples) -> None:
        self.samples = np.concatenate([self.samples, block], axis=1)

    def pop(self, count: int) -> Samples:
        block, self.samples = self.samples[:, :count], self.samples[:, count:]
        return block


class Skip:
    """Drops the first `count` samples of a signal, which undoes a delay."""

    def __init__(self, count: int) -> None:
        self.remaining = count

    def __call__(self, block: Samples) -> Samples:
        dropped = min(self.remaining, block.shape[1])
        self.remaining -= dropped
        return block[:, dropped:]


def windows(signal: Samples, size: int, step: int) -> Samples:
    """Overlapping views (channels, windows, size) of a C-contiguous (channels, samples)."""
    channels, samples = signal.shape
    shape = (channels, (samples - size) // step + 1, size)
    strides = (samples * signal.itemsize, step * signal.itemsize, signal.itemsize)
    # NumPy's sliding_window_view does the same, but its checks cost more than a live block does.
    return np.ndarray(shape, signal.dtype, signal, strides=strides)
