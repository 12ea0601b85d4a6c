"""TinyGRU's spatial convolutions, on (batch, bins, frames, channels)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

WIDTHS = (8, 4, 2, 1)


class PerBinLinear(nn.Conv1d):
    """A matrix of its own for every bin.

    It holds the weights of a convolution with one group a bin, and so is counted and quantised
    as one, but a batch of matrix products is faster.
    """

    def __init__(self, bins: int, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(bins * inputs, bins * outputs, kernel_size=1, groups=bins, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        y = x @ self.weight.reshape(self.groups, -1, x.shape[-1]).transpose(1, 2)
        return y if self.bias is None else y + self.bias.reshape(self.groups, 1, -1)

    @torch.no_grad()
    def pass_first_channel(self) -> None:
        """Start with the first output following the first input, in every bin alike."""
        self.weight.mul_(0.5).unflatten(0, (self.groups, -1))[:, 0, 0] = 1
        if self.bias is not None:
            self.bias.zero_()


class SpatialFunnel(nn.Module):
    """Narrow the channels of each bin down to one value: the result is (batch, frames, bins).

    Each frame is normalised on the way, with `floor` added to its variance.
    """

    def __init__(self, bins: int, inputs: int, floor: float) -> None:
        super().__init__()
        self.floor = floor
        self.first = PerBinLinear(bins, inputs, WIDTHS[0], bias=False)
        layers: list[nn.Module] = [nn.PReLU()]
        for wider, narrower in pairwise(WIDTHS):
            layers += [PerBinLinear(bins, wider, narrower), nn.PReLU()]
        self.rest = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        x = x - x.mean((1, 3), keepdim=True)
        x = x * ((x * x).mean((1, 3), keepdim=True) + self.floor).rsqrt()
        narrow: Tensor = self.rest(x)
        return narrow.squeeze(-1).transpose(1, 2)
