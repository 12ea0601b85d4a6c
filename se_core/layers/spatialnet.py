"""The layers of the online SpatialNet (Quan and Li), on (batch, bins, frames, channels).

Convolutions see that layout as a channels-last image, so nothing is transposed in memory.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers.recurrent import GRU
from se_core.layers.state import State

GROUPS = 8
HEADS = 4
ATTENDED_PAST = 250  # frames


def _convolve(conv: nn.Module, x: Tensor) -> Tensor:
    y: Tensor = conv(x.permute(0, 3, 1, 2))
    return y.permute(0, 2, 3, 1)


class TimeConv(nn.Module):
    """Over the present frame and those before it, with the same weights in every bin."""

    def __init__(self, inputs: int, outputs: int, kernel: int, groups: int = 1) -> None:
        super().__init__()
        self.past_frames = kernel - 1
        self.conv = nn.Conv2d(inputs, outputs, (1, kernel), groups=groups)

    def forward(self, x: Tensor, state: State) -> Tensor:
        return _convolve(self.conv, state.with_past(self, x, self.past_frames, dim=2))


class NeighbourBins(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        conv = nn.Conv2d(channels, channels, (5, 1), padding=(2, 0), groups=GROUPS)
        self.steps = nn.Sequential(conv, nn.PReLU(channels))

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(self.steps, x)


class AllBins(nn.Module):
    """Squeeze the channels, and map each across the spectrum."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, squeezed)
        self.widen = nn.Linear(squeezed, channels)

    def forward(self, x: Tensor, across: nn.Module) -> Tensor:
        squeezed = F.silu(self.squeeze(x)).transpose(1, 3)
        return F.silu(self.widen(across(squeezed).transpose(1, 3)))


class TimeGRU(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gru = GRU(channels, channels)
        self.project = nn.Linear(channels, channels)

    def forward(self, x: Tensor, state: State) -> Tensor:
        y: Tensor = self.project(self.gru(x.flatten(0, 1), state))
        return y.reshape(x.shape)


class TimeAttention(nn.Module):
    """Within each bin, over the present frame and the two seconds before it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.queries = nn.Linear(channels, channels)
        self.memories = nn.Linear(channels, 2 * channels)
        self.project = nn.Linear(channels, channels)

    def forward(self, x: Tensor, state: State) -> Tensor:
        def by_head(values: Tensor) -> Tensor:
            result: Tensor = values.flatten(0, 1).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            return result

        # A last channel of ones tells real frames from the zeros before the stream's start.
        marked = F.pad(self.memories(x), (0, 1), value=1.0)
        marked = state.with_past(self, marked, ATTENDED_PAST, dim=2)
        keys, values = marked[..., :-1].chunk(2, -1)
        is_real = marked[0, 0, :, -1] > 0
        visible = is_real.expand(x.shape[2], -1).triu().tril(ATTENDED_PAST)

        attended = F.scaled_dot_product_attention(
            by_head(self.queries(x)), by_head(keys), by_head(values), visible
        )
        y: Tensor = self.project(attended.transpose(1, 2).reshape(x.shape))
        return y


class FrameGroupNorm(nn.Module):
    """Normalise groups of channels over the bins of one frame, which keeps it causal."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        groups = x.float().unflatten(-1, (GROUPS, -1))
        groups = groups - groups.mean((1, 4), keepdim=True)
        groups = groups * ((groups * groups).mean((1, 4), keepdim=True) + 1e-5).rsqrt()
        result: Tensor = groups.flatten(-2) * self.gain + self.bias
        return result


class FeedForward(nn.Module):
    """Two linear layers, with `convolutions` along time between them."""

    def __init__(self, channels: int, hidden: int, convolutions: int) -> None:
        super().__init__()
        self.widen = nn.Linear(channels, hidden)
        self.convs = nn.ModuleList(TimeConv(hidden, hidden, 3, GROUPS) for _ in range(convolutions))
        self.norms = nn.ModuleList(
            FrameGroupNorm(hidden) if index == 1 else nn.Identity() for index in range(convolutions)
        )
        self.narrow = nn.Linear(hidden, channels)

    def forward(self, x: Tensor, state: State) -> Tensor:
        x = F.silu(self.widen(x))
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.silu(norm(conv(x, state)))
        y: Tensor = self.narrow(x)
        return y


class SpatialNetLayer(nn.Module):
    """Three residual branches along frequency, and then two along time."""

    def __init__(self, channels: int, squeezed: int, memory: nn.Module, last: FeedForward) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(5))
        self.neighbours_before = NeighbourBins(channels)
        self.all_bins = AllBins(channels, squeezed)
        self.neighbours_after = NeighbourBins(channels)
        self.memory = memory
        self.feed_forward = last

    def forward(self, x: Tensor, across: nn.Module, state: State) -> Tensor:
        """`across` maps (batch, squeezed, frames, bins) to the same, and all layers share it."""
        x = x + self.neighbours_before(self.norms[0](x))
        x = x + self.all_bins(self.norms[1](x), across)
        x = x + self.neighbours_after(self.norms[2](x))
        x = x + self.memory(self.norms[3](x), state)
        y: Tensor = x + self.feed_forward(self.norms[4](x), state)
        return y
