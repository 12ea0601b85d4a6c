"""Samples to spectrum frames and back, causally and starting from silence."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers.fft import RealFFT
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State


class OverlapAdd(nn.Module):
    """Half-overlapping frames (..., frames, 2 * hop) to samples (..., frames * hop)."""

    def forward(self, frames: Tensor, state: State) -> Tensor:
        heads, tails = frames.chunk(2, -1)
        earlier_tails = state.with_past(self, tails, 1, dim=-2)[..., :-1, :]
        return (heads + earlier_tails).flatten(-2)


class Framing(nn.Module):
    """A square-root Hann window of two hops, for analysis and again for synthesis.

    Synthesis returns what analysis was given, `delay` samples later.
    """

    window: Tensor

    def __init__(self, hop: int) -> None:
        super().__init__()
        self.hop = hop
        self.delay = hop
        self.latency = self.delay + hop  # a sample first waits for its hop to fill
        self.fft = RealFFT(2 * hop)
        self.bins = self.fft.bins
        self.overlap_add = OverlapAdd()
        self.register_buffer("window", torch.hann_window(2 * hop).sqrt(), persistent=False)

    def analyse(self, samples: Tensor, state: State) -> Spectrum:
        """(batch, channels, frames * hop) to a spectrum of that many frames."""
        hops = state.with_past(self, samples.unflatten(-1, (-1, self.hop)), 1, dim=-2)
        frames = torch.cat([hops[..., :-1, :], hops[..., 1:, :]], -1)
        spectrum: Spectrum = self.fft(frames * self.window)
        return spectrum

    def synthesise(self, spectrum: Spectrum, state: State) -> Tensor:
        samples: Tensor = self.overlap_add(self.fft.inverse(spectrum) * self.window, state)
        return samples

    def analyse_clip(self, samples: Tensor) -> Spectrum:
        """Analyse a clip of any length, followed by enough silence to get all of it back."""
        padding = -samples.shape[-1] % self.hop + self.delay
        return self.analyse(F.pad(samples, (0, padding)), State())

    def synthesise_clip(self, spectrum: Spectrum, length: int) -> Tensor:
        """The `length` samples that line up with the clip given to `analyse_clip`."""
        return self.synthesise(spectrum, State())[..., self.delay : self.delay + length]
