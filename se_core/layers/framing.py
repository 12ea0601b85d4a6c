"""Samples to spectrum frames and back, causally and starting from silence."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers.fft import RealFFT
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State


def in_frames(layer: nn.Module, hops: Tensor, count: int, state: State) -> Tensor:
    """(..., frames, hop) to (..., frames, count * hop): each hop behind those that came before."""
    joined = state.with_past(layer, hops, count - 1, dim=-2)
    return torch.cat([joined.narrow(-2, start, hops.shape[-2]) for start in range(count)], -1)


class OverlapAdd(nn.Module):
    """Half-overlapping frames (..., frames, 2 * hop) to samples (..., frames * hop)."""

    def forward(self, frames: Tensor, state: State) -> Tensor:
        heads, tails = frames.chunk(2, -1)
        earlier_tails = state.with_past(self, tails, 1, dim=-2)[..., :-1, :]
        return (heads + earlier_tails).flatten(-2)


class Framing(nn.Module):
    """Frames of `size` samples, by default two hops with a square-root Hann window.

    A longer frame resolves frequency more finely at no more delay: its window rises slowly and
    falls within the last hop, and synthesis uses only its last two hops.
    Synthesis returns what analysis was given, `delay` samples later.
    """

    window: Tensor
    synthesis_window: Tensor

    def __init__(self, hop: int, size: int | None = None) -> None:
        super().__init__()
        size = size or 2 * hop
        if size % hop or size < 2 * hop:
            raise ValueError(f"The frame has {size} samples; it must be 2 or more hops of {hop}.")
        self.hop = hop
        self.hops_in_frame = size // hop
        self.delay = hop
        self.latency = self.delay + hop  # a sample first waits for its hop to fill
        self.fft = RealFFT(size)
        self.bins = self.fft.bins
        self.overlap_add = OverlapAdd()

        short = torch.hann_window(2 * hop).sqrt()
        rising = torch.hann_window(2 * (size - hop)).sqrt()[: size - hop]
        window = torch.cat([rising, short[hop:]])
        # The product of both windows is a Hann window of two hops, whose copies add up to 1.
        synthesis = torch.where(short > 0, short * (short / window[-2 * hop :]), 0)
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("synthesis_window", synthesis, persistent=False)

    def analyse(self, samples: Tensor, state: State) -> Spectrum:
        """(batch, channels, frames * hop) to a spectrum of that many frames."""
        frames = in_frames(self, samples.unflatten(-1, (-1, self.hop)), self.hops_in_frame, state)
        spectrum: Spectrum = self.fft(frames * self.window)
        return spectrum

    def synthesise(self, spectrum: Spectrum, state: State) -> Tensor:
        ends = self.fft.inverse(spectrum)[..., -2 * self.hop :]
        samples: Tensor = self.overlap_add(ends * self.synthesis_window, state)
        return samples

    def analyse_clip(self, samples: Tensor) -> Spectrum:
        """Analyse a clip of any length, followed by enough silence to get all of it back."""
        padding = -samples.shape[-1] % self.hop + self.delay
        return self.analyse(F.pad(samples, (0, padding)), State())

    def synthesise_clip(self, spectrum: Spectrum, length: int) -> Tensor:
        """The `length` samples that line up with the clip given to `analyse_clip`."""
        return self.synthesise(spectrum, State())[..., self.delay : self.delay + length]
