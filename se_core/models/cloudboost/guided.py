"""A SpatialNet that is given the array processing which it would take long to learn.

Its first third says where the talker dominates, which steers beams at the talker. Its second third
filters those, which steers a Wiener filter. Its last third filters that filter's output.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import Spectrum, State, hermitian
from se_core.layers.mcwf import Covariance, CrossCovariance, cross_term, fine_sigmoid, outer_term
from se_core.layers.relative import (
    Contrasts,
    against_first,
    bin_level,
    first_channel,
    join,
)
from se_core.layers.steering import Steering
from se_core.model_file import RATE
from se_core.models.base import Estimate
from se_core.models.cloudboost.array import BINS, CIRCLE, Positions
from se_core.models.cloudboost.spatialnet import TAPS, ServerNetwork

NEW_FRAME_WEIGHT = 0.01  # in the Wiener filter's covariances
LOADING = 1e-5
FAINT = 1e-3  # of a bin's power
SURROUNDINGS = 4
# Above 2 kHz, where speech has little energy, three bins make a band. That halves the work.
SINGLE_BINS, MERGED = 33, 3
BANDS = SINGLE_BINS + (BINS - SINGLE_BINS) // MERGED


class Surroundings(nn.Module):
    """Add channels with the first one's two earlier frames and two neighbouring bins."""

    def __init__(self) -> None:
        super().__init__()
        # In one hop, a tone at the centre of an odd bin turns by half a cycle.
        self.turn = nn.Buffer((-1.0) ** torch.arange(BINS), persistent=False)

    def forward(self, signals: Spectrum, state: State) -> Spectrum:
        first = torch.cat(first_channel(signals), 1)
        past = state.with_past(self, first, 2, dim=2)
        padded = F.pad(first, (1, 1))
        around = [past[:, :, 1:-1] * self.turn, past[:, :, :-2], padded[..., :-2], padded[..., 2:]]
        return join(signals, *(Spectrum(*parts.chunk(2, 1)) for parts in around))


class Reader(nn.Module):
    """Describe signals by their level and by their phase against the first, band by band."""

    def __init__(self, signals: int, extras: int, channels: int) -> None:
        super().__init__()
        self.single = nn.Linear(3 * signals + extras, channels)
        self.merged = nn.Linear(MERGED * (3 * signals + extras), channels)

    def forward(self, signals: Spectrum, level: Tensor, *extras: Tensor) -> Tensor:
        signals = signals.scaled(1 / level)
        power = signals.power()
        turned = against_first(signals, signals, FAINT)
        parts = [*turned.scaled(2 * (1 + power).rsqrt()), 0.5 * (power + FAINT).log(), *extras]
        features = torch.cat(parts, 1)
        low = features[..., :SINGLE_BINS].transpose(1, 3)
        high = features[..., SINGLE_BINS:].unflatten(-1, (-1, MERGED)).permute(0, 3, 2, 4, 1)
        return torch.cat([self.single(low), self.merged(high.flatten(3))], 1)


class Writer(nn.Module):
    """Bands back to (batch, outputs, frames, bins). The first output starts at `first`."""

    def __init__(self, channels: int, outputs: int, first: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.single = nn.Linear(channels, outputs)
        self.merged = nn.Linear(channels, MERGED * outputs)
        for linear in (self.single, self.merged):
            nn.init.zeros_(linear.weight)
            nn.init.zeros_(linear.bias)
            nn.init.constant_(linear.bias[::outputs], first)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        low = self.single(x[:, :SINGLE_BINS]).transpose(1, 3)
        high = self.merged(x[:, SINGLE_BINS:]).unflatten(-1, (MERGED, -1)).permute(0, 4, 2, 1, 3)
        return torch.cat([low, high.flatten(3)], -1).float()


class FilterAndSum(nn.Module):
    """Sum signals with a complex weight for each value. At first only the first signal passes."""

    def __init__(self, channels: int, signals: int) -> None:
        super().__init__()
        self.weights = Writer(channels, 2 * signals, first=2.8)

    def forward(self, x: Tensor, signals: Spectrum) -> Spectrum:
        # Scaled down, or one step of the optimiser would move the sum by more than its error.
        return hermitian.inner(Spectrum(*(0.25 * self.weights(x)).chunk(2, 1)), signals)


class GuidedSpatialNet(ServerNetwork):
    """The defaults are the shipped server's. It serves only the array that it was built for."""

    def __init__(
        self,
        microphones: Positions = CIRCLE,
        layers: int = 6,
        channels: int = 64,
        hidden: int = 128,
        squeezed: int = 8,
        along_time: str = "gru",
        time_convolutions: int = 0,
    ) -> None:
        super().__init__(
            microphones, BANDS, layers, channels, hidden, squeezed, along_time, time_convolutions
        )
        self.covariance = Covariance(LOADING)
        self.contrasts = Contrasts()
        self.surroundings = nn.ModuleList(Surroundings() for _ in range(3))

        self.read_array = Reader(len(microphones) + SURROUNDINGS, 3, channels)
        self.band_identity = nn.Parameter(_waves_over_bands(channels))
        self.dominance = Writer(channels, 1, first=-2)
        self.steering = Steering(self.positions, torch.linspace(0, RATE / 2, BINS))

        self.read_beams = Reader(self.steering.outputs + SURROUNDINGS, 0, channels)
        self.filter_beams = FilterAndSum(channels, self.steering.outputs + SURROUNDINGS)
        self.cross_covariance = CrossCovariance()

        self.read_filtered = Reader(4 + SURROUNDINGS, 0, channels)
        self.filter_again = FilterAndSum(channels, 4 + SURROUNDINGS)

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        level = bin_level(noisy)
        weight = torch.full_like(level[..., :1], NEW_FRAME_WEIGHT)
        covariance = self.covariance(outer_term(noisy, weight), 1 - weight, state)
        whitened = hermitian.solve(covariance, noisy)
        # Large where a frame comes from a direction that has been quiet, as at an onset.
        novelty = (
            0.5 * (hermitian.inner(noisy, whitened).real.abs() / len(self.inputs) + FAINT).log()
        )

        heard = self.surroundings[0](noisy, state)
        encoded = self.read_array(heard, level, novelty, self.contrasts(level, state))
        encoded = encoded + self.band_identity.to(encoded.dtype)
        first = self.third(0, encoded, state)
        dominance = fine_sigmoid(self.dominance(first))
        with torch.autocast(level.device.type, enabled=False):
            beams = self.surroundings[1](self.steering(noisy, dominance + 1e-6, state), state)

        second = self.third(1, first + self.read_beams(beams, level), state)
        rough = self.filter_beams(second, beams)
        term = cross_term(noisy, rough, weight)
        filtered = hermitian.inner(self.cross_covariance(term, 1 - weight, state), whitened)
        choices = join(filtered, rough, first_channel(beams), first_channel(noisy))
        choices = self.surroundings[2](choices, state)

        last = self.third(2, second + self.read_filtered(choices, level), state)
        taps = dict(zip(TAPS, [encoded, first, second, last], strict=True))
        return Estimate(self.filter_again(last, choices), taps)


def _waves_over_bands(channels: int) -> Tensor:
    """(bands, 1, channels): smooth in frequency, and finest at the low end where speech is."""
    place = torch.linspace(1, BANDS, BANDS).log()[:, None, None]
    return 0.5 * torch.cos(place * torch.linspace(0.25, 4, channels) + 2.4 * torch.arange(channels))
