"""Views of an array's spectrum that depend neither on its level nor on its common phase.

Spectra are (batch, channels, frames, bins).
"""

import torch
from torch import Tensor, nn

from se_core.layers.convolution import Delay
from se_core.layers.smoothing import Recursion
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State


def join(*spectra: Spectrum) -> Spectrum:
    """One spectrum with the channels of all."""
    return Spectrum(*(torch.cat(parts, 1) for parts in zip(*spectra, strict=True)))


def first_channel(spectrum: Spectrum) -> Spectrum:
    return Spectrum(spectrum.real[:, :1], spectrum.imag[:, :1])


def bin_level(spectrum: Spectrum) -> Tensor:
    """The RMS over the channels, (batch, 1, frames, bins). It is never zero."""
    return spectrum.power().mean(1, keepdim=True).sqrt()


def against_first(spectrum: Spectrum, reference: Spectrum, floor: float = 0) -> Spectrum:
    """`spectrum`, turned back by the phase of the reference's first channel.

    It fades where that channel's power is below `floor`.
    """
    first = first_channel(reference)
    return spectrum.times(first.scaled((first.power() + floor).rsqrt()).conjugate())


def compand(x: Tensor) -> Tensor:
    """Squeeze any value in between -1 and 1, leaving small ones nearly as they are."""
    return x / (1 + x.abs())


class SpectrumDelay(nn.Module):
    def __init__(self, frames: int) -> None:
        super().__init__()
        self.delay = Delay(frames)

    def forward(self, spectrum: Spectrum, state: State) -> Spectrum:
        return Spectrum(*self.delay(torch.cat(spectrum, 1), state).chunk(2, 1))


class RunningMean(nn.Module):
    """The weighted mean of past frames, whose weights fade by `keep` with every frame."""

    def __init__(self, keep: float) -> None:
        super().__init__()
        self.keep = nn.Buffer(torch.full((1, 1), keep), persistent=False)
        self.recursion = Recursion()

    def forward(self, weighted: Tensor, weight: Tensor, state: State) -> Tensor:
        """`weighted` is (..., frames, n), already multiplied by `weight`, (..., frames, 1)."""
        sums: Tensor = self.recursion(self.keep, torch.cat([weighted, weight], -1), state)
        return sums[..., :-1] / sums[..., -1:]


class Contrasts(nn.Module):
    """How far each bin stands above its own past and above its frame, as two channels."""

    def __init__(self) -> None:
        super().__init__()
        self.past = RunningMean(keep=0.985)

    def forward(self, level: Tensor, state: State) -> Tensor:
        log_level = level.log()
        usual = self.past(log_level, torch.ones_like(level[..., :1]), state)
        contrasts = torch.cat([log_level - usual, log_level - log_level.mean(-1, keepdim=True)], 1)
        return 4 * torch.tanh(contrasts / 4)  # the end of digital silence would be off the scale
