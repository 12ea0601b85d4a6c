"""Keeping the stereo image when a one-channel model hears each channel alone.

Left to itself, the model removes more of a talker from the channel in which they are fainter, and
so pushes them outwards. Here, in every bin, a channel that kept a smaller share of its power than
all channels together is topped up from its own input. No channel is ever mixed into another or
turned down, so delays and polarity stay, and wind on one microphone cannot mute the other.

The shares are known only once the model's output is, so they are applied one hop later. Waiting
for them would add a hop of latency and gain next to nothing. Blocks are (channels, samples).
"""

import numpy as np
from numpy.typing import NDArray

from se_core.runtime.buffers import Queue, windows
from se_core.runtime.engine import Samples

TINY = np.float32(1e-20)


class ChannelLink:
    """For a model whose `delay` is a hop or more, since its input then reaches that far ahead."""

    def __init__(self, channels: int, hop: int, delay: int) -> None:
        self._hop = hop
        self._window = np.sqrt(np.hanning(2 * hop + 1)[:-1]).astype(np.float32)
        # Each frame of the input lies one hop ahead of the output's frame of the same number.
        self._noisy = Queue(channels, zeros=delay)
        self._enhanced = Queue(channels, zeros=hop)
        self._last_power = np.zeros((channels, 1, hop + 1), np.float32)
        self._last_tail = np.zeros((channels, 1, hop), np.float32)

    def __call__(self, noisy: Samples, enhanced: Samples) -> Samples:
        """Take the whole hops that went into the model and that came out, and mend the latter."""
        spectra = self._analyse(self._noisy, noisy)
        powers = np.concatenate([self._last_power, np.abs(spectra) ** 2], axis=1)
        before, self._last_power = powers[:, :-1] + TINY, powers[:, -1:]
        after = np.minimum(np.abs(self._analyse(self._enhanced, enhanced)) ** 2, before)

        shared_gain = np.sqrt(after.sum(axis=0) / before.sum(axis=0))
        missing_gain = np.maximum(shared_gain - np.sqrt(after / before), 0)
        return enhanced + self._synthesise(spectra * missing_gain)

    def _analyse(self, queue: Queue, block: Samples) -> NDArray[np.complex64]:
        """(channels, frames, bins), with a frame for each hop of the block."""
        queue.push(block)
        frames = windows(queue.samples, 2 * self._hop, self._hop)[:, : block.shape[1] // self._hop]
        queue.pop(block.shape[1])
        # With its default scaling, NumPy computes in double precision and takes much longer.
        return np.asarray(np.fft.rfft(frames * self._window, norm="ortho"), np.complex64)

    def _synthesise(self, spectra: NDArray[np.complex64]) -> Samples:
        frames = np.fft.irfft(spectra, norm="ortho") * self._window
        tails = np.concatenate([self._last_tail, frames[..., self._hop :]], axis=1)
        self._last_tail = tails[:, -1:]
        hops: Samples = frames[..., : self._hop] + tails[:, :-1]
        return hops.reshape(len(hops), -1)
