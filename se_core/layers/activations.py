"""Activations with learned shapes."""

import torch
from torch import Tensor, nn


class APReLU(nn.Module):
    """A PReLU plus an affine map that differs for every channel and band."""

    def __init__(self, channels: int, bands: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels, 1, bands))
        self.bias = nn.Parameter(torch.zeros(channels, 1, bands))
        self.prelu = nn.PReLU(channels)

    def forward(self, x: Tensor) -> Tensor:
        activated: Tensor = self.prelu(x)
        return self.gain * x + self.bias + activated


class NormAPReLU(nn.Module):
    """Batch norm, then APReLU."""

    def __init__(self, channels: int, bands: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.activation = APReLU(channels, bands)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation(self.norm(x))
        return y
