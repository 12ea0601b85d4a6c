"""Phase correction for CoFi-Lite's lowest bins, where single harmonics are resolved."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import (
    CausalDepthwiseConv,
    Delay,
    NormAPReLU,
    PointwiseConv,
    Spectrum,
    State,
    with_neighbours,
)


class LastFrame(nn.Module):
    """The frame before, turned so that a steady tone at a bin's centre has its present phase."""

    turn: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.delay = Delay()
        # Frames overlap by half, so in one hop such a tone makes half a turn for each bin.
        self.register_buffer("turn", (-1.0) ** torch.arange(bins), persistent=False)

    def forward(self, spectrum: Spectrum, state: State) -> Spectrum:
        return Spectrum(*(self.delay(torch.cat(spectrum, 1), state) * self.turn).chunk(2, 1))


class PhaseSteps(nn.Module):
    """The cosine and sine of each bin's phase step from the last frame and from the bin below."""

    channels = 12  # each of the four also for both neighbouring bins

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.bins = bins
        self.last_frame = LastFrame(bins)

    def forward(self, noisy: Spectrum, state: State) -> Tensor:
        low = noisy.lowest(self.bins)
        phase = low.scaled(1 / low.power().sqrt())
        below = Spectrum(*(F.pad(part[..., :-1], (1, 0)) for part in phase))
        in_time = phase.times(self.last_frame(phase, state).conjugate())
        return with_neighbours(torch.cat([*in_time, *phase.times(below.conjugate())], 1))


class PhaseCorrection(nn.Module):
    """Adds a complex filter of this masked frame and the last. It starts by adding nothing."""

    def __init__(self, features: int, width: int, bins: int) -> None:
        super().__init__()
        self.bins = bins
        self.widen = CausalDepthwiseConv(features, (1, 3), transposed=True)
        inputs = features + PhaseSteps.channels + 3
        self.hidden = nn.Sequential(PointwiseConv(inputs, width), NormAPReLU(width, bins))
        self.taps = PointwiseConv(width, 4)
        for value in self.taps.parameters():
            nn.init.zeros_(value)
        self.last_frame = LastFrame(bins)

    def forward(
        self, masked: Spectrum, features: Tensor, steps: Tensor, mask: Tensor, state: State
    ) -> Spectrum:
        """`features` are the fine decoder's, at half the bins, and `steps` from `PhaseSteps`."""
        clues = [self.widen(features, state), steps, with_neighbours(mask[..., : self.bins])]
        taps = torch.tanh(self.taps(self.hidden(torch.cat(clues, 1)))).chunk(4, 1)
        low = masked.lowest(self.bins)
        now = low.times(Spectrum(*taps[:2]))
        before = self.last_frame(low, state).times(Spectrum(*taps[2:]))
        padding = (0, masked.real.shape[-1] - self.bins)
        return Spectrum(
            masked.real + F.pad(now.real + before.real, padding),
            masked.imag + F.pad(now.imag + before.imag, padding),
        )
