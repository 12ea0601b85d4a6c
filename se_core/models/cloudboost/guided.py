"""A SpatialNet that is given the array processing which it would take long to learn.

Its first third says where the talker dominates, which steers beams at the talker. Its second third
filters those, which steers a Wiener filter. Its last third filters that filter's output.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import Spectrum, State, hermitian
from se_core.layers.mcwf import CrossCovariance, Whitening
from se_core.layers.relative import (
    Contrasts,
    bin_level,
    first_channel,
    join,
    phase,
    times_conjugate,
)
from se_core.layers.steering import Steering
from se_core.model_file import RATE
from se_core.models.base import Estimate
from se_core.models.cloudboost.array import CIRCLE, Positions
from se_core.models.cloudboost.spatialnet import TAPS, ServerNetwork

NEW_FRAME_WEIGHT = 0.01  # in the Wiener filter's covariances
LOADING = 1e-5
FAINT = 1e-3  # of a bin's power
SURROUNDINGS = 4


class Surroundings(nn.Module):
    """Add channels with the first one's two earlier frames and two neighbouring bins."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        # In one hop, a tone at the centre of an odd bin turns by half a cycle.
        self.turn = nn.Buffer((-1.0) ** torch.arange(bins), persistent=False)

    def forward(self, signals: Spectrum, state: State) -> Spectrum:
        first = torch.cat(first_channel(signals), 1)
        past = state.with_past(self, first, 2, dim=2)
        padded = F.pad(first, (1, 1))
        around = [past[:, :, 1:-1] * self.turn, past[:, :, :-2], padded[..., :-2], padded[..., 2:]]
        return join(signals, *(Spectrum(*parts.chunk(2, 1)) for parts in around))


class Reader(nn.Module):
    """Describe signals by their level, and by their phase against the first of them."""

    def __init__(self, signals: int, extras: int, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * signals + extras, channels)

    def forward(self, signals: Spectrum, level: Tensor, *extras: Tensor) -> Tensor:
        signals = signals.scaled(1 / level)
        power = signals.power()
        turned = times_conjugate(signals, phase(first_channel(signals), FAINT))
        features = [*turned.scaled(2 * (1 + power).rsqrt()), 0.5 * (power + FAINT).log(), *extras]
        x: Tensor = self.linear(torch.cat(features, 1).transpose(1, 3).contiguous())
        return x


class FilterAndSum(nn.Module):
    """Sum signals with a complex weight for each value. At first only the first signal passes."""

    def __init__(self, channels: int, signals: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.linear = nn.Linear(channels, 2 * signals)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        nn.init.constant_(self.linear.bias[:1], 2.8)

    def forward(self, x: Tensor, signals: Spectrum) -> Spectrum:
        # Scaled down, or one step of the optimiser would move the sum by more than its error.
        weights = 0.25 * self.linear(self.norm(x)).float().transpose(1, 3)
        return hermitian.inner(Spectrum(*weights.chunk(2, 1)), signals)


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
            microphones, layers, channels, hidden, squeezed, along_time, time_convolutions
        )
        bins = self.framing.bins
        self.whitening = Whitening(LOADING)
        self.contrasts = Contrasts()
        self.surroundings = nn.ModuleList(Surroundings(bins) for _ in range(3))

        self.read_array = Reader(len(microphones) + SURROUNDINGS, 3, channels)
        self.bin_identity = nn.Parameter(_waves_over_bins(bins, channels))
        self.dominance = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 1))
        self.steering = Steering(self.positions, torch.linspace(0, RATE / 2, bins))

        self.read_beams = Reader(self.steering.outputs + SURROUNDINGS, 0, channels)
        self.filter_beams = FilterAndSum(channels, self.steering.outputs + SURROUNDINGS)
        self.cross_covariance = CrossCovariance()

        self.read_filtered = Reader(4 + SURROUNDINGS, 0, channels)
        self.filter_again = FilterAndSum(channels, 4 + SURROUNDINGS)

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        level = bin_level(noisy)
        weight = torch.full_like(level[..., :1], NEW_FRAME_WEIGHT)
        whitened = self.whitening(noisy, weight, state)
        # Large where a frame comes from a direction that has been quiet, as at an onset.
        novelty = (
            0.5 * (hermitian.inner(noisy, whitened).real.abs() / len(self.inputs) + FAINT).log()
        )

        heard = self.surroundings[0](noisy, state)
        encoded = self.read_array(heard, level, novelty, self.contrasts(level, state))
        encoded = encoded + self.bin_identity.to(encoded.dtype)
        first = self.third(0, encoded, state)
        dominance = torch.sigmoid(self.dominance(first).float().transpose(1, 3) - 2)
        with torch.autocast(level.device.type, enabled=False):
            beams = self.surroundings[1](self.steering(noisy, dominance + 1e-6, state), state)

        second = self.third(1, first + self.read_beams(beams, level), state)
        rough = self.filter_beams(second, beams)
        term = times_conjugate(noisy, rough.scaled(weight))
        filtered = hermitian.inner(self.cross_covariance(term, weight, state), whitened)
        choices = join(filtered, rough, first_channel(beams), first_channel(noisy))
        choices = self.surroundings[2](choices, state)

        last = self.third(2, second + self.read_filtered(choices, level), state)
        taps = dict(zip(TAPS, [encoded, first, second, last], strict=True))
        return Estimate(self.filter_again(last, choices), taps)


def _waves_over_bins(bins: int, channels: int) -> Tensor:
    """(bins, 1, channels): smooth in frequency, and finest at the low end where speech is."""
    place = torch.arange(bins).log1p() / torch.tensor(bins).log()
    return 0.5 * torch.cos(
        place[:, None, None] * torch.linspace(1, 16, channels) + 2.4 * torch.arange(channels)
    )
