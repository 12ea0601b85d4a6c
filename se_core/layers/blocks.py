"""Convolutional and recurrent blocks on (batch, channels, frames, bands)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers.activations import NormAPReLU
from se_core.layers.convolution import CausalDepthwiseConv, PointwiseConv
from se_core.layers.recurrent import GRU, GroupedGRU
from se_core.layers.state import State

NORM_EPSILON = 1e-8


class TRA(nn.Module):
    """Temporal recurrent attention: gate each channel by the history of all channels' energy."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gru = GRU(channels, 2 * channels)
        self.linear = nn.Linear(2 * channels, channels)

    def forward(self, x: Tensor, state: State) -> Tensor:
        energy = (x * x).mean(-1).transpose(1, 2)
        gate = torch.sigmoid(self.linear(self.gru(energy, state)))
        return x * gate.transpose(1, 2).unsqueeze(-1)


class MBBlock(nn.Module):
    """Pointwise, depthwise and pointwise convolutions, then TRA.

    `channels` is (in, middle, out). It halves the `bands`, or doubles them if `transposed`.
    """

    def __init__(
        self,
        channels: tuple[int, int, int],
        bands: int,
        kernel: tuple[int, int],
        transposed: bool = False,
    ) -> None:
        super().__init__()
        inputs, middle, outputs = channels
        self.expand = nn.Sequential(PointwiseConv(inputs, middle), NormAPReLU(middle, bands))
        self.depthwise = CausalDepthwiseConv(middle, kernel, transposed)
        self.output_bands = self.depthwise.output_bands(bands)
        self.activate = NormAPReLU(middle, self.output_bands)
        self.project = nn.Sequential(PointwiseConv(middle, outputs), nn.BatchNorm2d(outputs))
        self.attend = TRA(outputs)

    def forward(self, x: Tensor, state: State) -> Tensor:
        x = self.expand(x)
        x = self.activate(self.depthwise(x, state))
        y: Tensor = self.attend(self.project(x), state)
        return y


class InterRNN(nn.Module):
    """A residual GRU along time, with shared weights and a separate state for each band."""

    def __init__(self, channels: int, bands: int, hidden: int) -> None:
        super().__init__()
        self.gru = GRU(channels, hidden)
        self.linear = nn.Linear(hidden, channels)
        self.norm = nn.LayerNorm([channels, bands], eps=NORM_EPSILON)

    def forward(self, x: Tensor, state: State) -> Tensor:
        batch, _, _, bands = x.shape
        by_band = x.permute(0, 3, 2, 1).flatten(0, 1)  # (batch * bands, frames, channels)
        y = self.linear(self.gru(by_band, state))
        by_frame = y.unflatten(0, (batch, bands)).permute(0, 2, 3, 1)
        update: Tensor = self.norm(by_frame)  # (batch, frames, channels, bands)
        return x + update.transpose(1, 2)


class CPF(nn.Module):
    """Cross-path fusion: a recurrent bottleneck that reads every path and adds to each.

    `features` is the sum of channels * bands over the paths.
    """

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.compress = nn.Linear(features, hidden)
        self.norm = nn.LayerNorm(hidden, eps=NORM_EPSILON)
        self.gru = GroupedGRU(hidden, groups=2)
        self.restore = nn.Linear(hidden, features)

    def forward(self, paths: list[Tensor], state: State) -> list[Tensor]:
        flat = [path.transpose(1, 2).flatten(2) for path in paths]  # (batch, frames, features)
        x = F.elu(self.norm(self.compress(torch.cat(flat, -1))))
        x = self.restore(self.gru(x, state))
        updates = x.split([part.shape[-1] for part in flat], -1)
        return [
            path + update.unflatten(-1, (path.shape[1], -1)).transpose(1, 2)
            for path, update in zip(paths, updates, strict=True)
        ]
