"""The mask networks. Each takes the spectrum of what it hears to a mask with one channel."""

import torch
from torch import Tensor, nn

from se_core.layers import PointwiseConv, Spectrum, State, erb_triangles
from se_core.layers.bands import SparseBandMap
from se_core.layers.quantisers import OutputMask
from se_core.layers.recurrent import LSTM, GroupedLSTM, interleave
from se_core.layers.relative import first_channel
from se_core.model_file import RATE
from se_core.models.tango.cues import FrontalCues

WIDTH = 128
KEPT_BINS = 64  # below 2 kHz, where the ERB map changes nothing


class StackedLSTMs(nn.Module):
    """Three LSTM layers, and then `head`."""

    def __init__(self, bins: int, head: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(LSTM(inputs, WIDTH) for inputs in (bins, WIDTH, WIDTH))
        self.head = head

    def forward(self, x: Tensor, state: State) -> Tensor:
        for layer in self.layers:
            x = layer(x, state)
        return torch.sigmoid(self.head(x))


class GroupedLSTMs(nn.Module):
    """Two grouped LSTM layers on ERB bands, as many as the groups can share evenly."""

    def __init__(self, bins: int, groups: int) -> None:
        super().__init__()
        self.groups = groups
        bands = groups * round(WIDTH / groups)
        triangles = erb_triangles(KEPT_BINS, bins, bands - KEPT_BINS, RATE)
        # Means and not sums, so that wide bands do not take up the range of an 8-bit input.
        self.merge = SparseBandMap(KEPT_BINS, triangles / triangles.sum(1, keepdim=True))
        self.first = GroupedLSTM(bands, groups)
        self.second = GroupedLSTM(bands, groups)
        self.head = nn.Linear(bands, bands)
        self.split = SparseBandMap(KEPT_BINS, triangles.T)

    def forward(self, x: Tensor, state: State) -> Tensor:
        mask: Tensor = self.split(torch.sigmoid(self.logits(self.merge(x), state)))
        return mask

    def logits(self, bands: Tensor, state: State) -> Tensor:
        x = interleave(self.first(bands, state), self.groups)
        logits: Tensor = self.head(self.second(x, state))
        return logits


class SingleNodeNetwork(nn.Module):
    """The paper's SN-DNN, which hears channel 0."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        head = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, bins))
        self.body = StackedLSTMs(bins, head)
        self.output = OutputMask()

    def forward(self, heard: Spectrum, state: State) -> Tensor:
        mask: Tensor = self.output(self.body(first_channel(heard).power().sqrt()[:, 0], state))
        return mask[:, None]


class MultiNodeNetwork(nn.Module):
    """The paper's MN-DNN, which hears the front microphone and the other ear."""

    def __init__(self, bins: int, groups: int | None) -> None:
        super().__init__()
        self.mix = PointwiseConv(2, 1)
        self.activation = nn.GELU()
        self.norm = nn.LayerNorm(bins)
        self.body = (
            GroupedLSTMs(bins, groups) if groups else StackedLSTMs(bins, nn.Linear(WIDTH, bins))
        )
        self.output = OutputMask()
        # With two negative weights, the GELU would flatten every magnitude.
        nn.init.constant_(self.mix.weight, 0.5)

    def forward(self, heard: Spectrum, state: State) -> Tensor:
        magnitudes = heard.power()[:, ::2].sqrt()
        x = self.norm(self.activation(self.mix(magnitudes)[:, 0]))
        mask: Tensor = self.output(self.body(x, state))
        return mask[:, None]


class CuedNetwork(nn.Module):
    """The grouped MN-DNN with its own number of weights and products, but told of directions.

    Half of the LSTMs' inputs carry the level in two ERB bands each, and half a cue of direction.
    In place of the norm's weights, every bin has two that pass its own level and cue to its mask.
    """

    def __init__(self, bins: int, groups: int | None, hop: int) -> None:
        super().__init__()
        if not groups or WIDTH % groups:
            raise ValueError(f"groups is {groups}; with cues it must divide {WIDTH}.")
        self.cues = FrontalCues(hop)
        self.mix = PointwiseConv(2, 1)
        self.body = GroupedLSTMs(bins, groups)
        self.level_weight = nn.Parameter(torch.full((bins,), 0.3))
        self.ahead_weight = nn.Parameter(torch.full((bins,), 0.3))
        self.output = OutputMask()
        nn.init.constant_(self.mix.weight, 0.5)

    def forward(self, heard: Spectrum, state: State) -> Tensor:
        cues = self.cues(heard, state)
        level = self.mix(cues.levels)[:, 0]
        band_levels = self.body.merge(level).unflatten(-1, (-1, 2)).mean(-1)
        bands = torch.stack([band_levels, cues.bands], -1).flatten(-2)
        logits = self.body.split(self.body.logits(bands, state))
        logits = logits + self.level_weight * level + self.ahead_weight * cues.ahead
        mask: Tensor = self.output(torch.sigmoid(logits))
        return mask[:, None]
