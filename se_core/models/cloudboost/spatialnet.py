"""The server's network: the causal SpatialNet of Quan and Li."""

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum, State
from se_core.layers.per_bin import PerBinLinear
from se_core.layers.relative import first_channel
from se_core.layers.spatialnet import (
    GROUPS,
    FeedForward,
    SpatialNetLayer,
    TimeAttention,
    TimeConv,
    TimeGRU,
)
from se_core.models.base import Estimate
from se_core.models.cloudboost.array import BINS, CIRCLE, ArrayModel, Positions

TAPS = ("encoded", "first_third", "second_third", "last_third")
MEMORIES = {"attention": TimeAttention, "gru": TimeGRU}


class ServerNetwork(ArrayModel):
    """SpatialNet's layers in three thirds. A subclass leaves (batch, bands, frames, C) in `TAPS`.

    Args:
        layers: a multiple of 3.
        channels, hidden, squeezed: the widths C, Cf and Cs.
        along_time: `attention` or `gru`. Only a GRU's memory is small enough to serve.
        time_convolutions: how many there are in each feed-forward branch.
    """

    def __init__(
        self,
        microphones: Positions,
        bands: int,
        layers: int,
        channels: int,
        hidden: int,
        squeezed: int,
        along_time: str,
        time_convolutions: int,
    ) -> None:
        super().__init__(microphones)
        if along_time not in MEMORIES:
            raise ValueError(f"along_time is {along_time}; it must be attention or gru.")
        if layers < 3 or layers % 3:
            raise ValueError(f"layers is {layers}; it must be a multiple of 3, for the taps.")
        if channels % GROUPS or hidden % GROUPS:
            raise ValueError(
                f"channels and hidden are {channels} and {hidden}; "
                f"both must be multiples of {GROUPS}."
            )
        self.bands, self.channels, self.along_time = bands, channels, along_time
        self.across = PerBinLinear(squeezed, bands, bands)
        self.layers = nn.ModuleList()
        for _ in range(layers):
            memory = MEMORIES[along_time](channels)
            last = FeedForward(channels, hidden, time_convolutions)
            self.layers.append(SpatialNetLayer(channels, squeezed, memory, last))

    def third(self, index: int, x: Tensor, state: State) -> Tensor:
        count = len(self.layers) // 3
        for number in range(index * count, (index + 1) * count):
            x = self.layers[number](x, self.across, state)
        return x


class SpatialNet(ServerNetwork):
    """As published: the microphones' real and imaginary parts in, and those of the speech out."""

    def __init__(
        self,
        microphones: Positions = CIRCLE,
        layers: int = 12,
        channels: int = 96,
        hidden: int = 192,
        squeezed: int = 8,
        along_time: str = "attention",
        time_convolutions: int = 3,
    ) -> None:
        super().__init__(
            microphones, BINS, layers, channels, hidden, squeezed, along_time, time_convolutions
        )
        self.encoder = TimeConv(2 * len(microphones), channels, kernel=5)
        self.decoder = nn.Linear(channels, 2)

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        level = first_channel(noisy).power().sqrt().mean(-1, keepdim=True)
        features = torch.cat(noisy.scaled(1 / level), 1).transpose(1, 3).contiguous()
        taps = [self.encoder(features, state)]
        for index in range(3):
            taps.append(self.third(index, taps[-1], state))
        speech = Spectrum(*self.decoder(taps[-1]).float().transpose(1, 3).chunk(2, 1))
        return Estimate(speech.scaled(level), dict(zip(TAPS, taps, strict=True)))
