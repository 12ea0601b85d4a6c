"""Grouped convolutions in forms that the GPU's matrix units can take.

cuDNN works through narrow groups one by one. Multiplying by zeros is much faster than that.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOST_DENSE_CHANNELS = 256


def _dense(weight: Tensor, groups: int) -> Tensor:
    """(groups * rows, columns, ...) to a block diagonal (groups * rows, groups * columns, ...)."""
    blocks = weight.flatten(1).unflatten(0, (groups, -1))
    identity = torch.eye(groups, dtype=weight.dtype, device=weight.device)
    spread = blocks[:, :, None] * identity[:, None, :, None]
    dense: Tensor = spread.reshape(len(weight), -1, *weight.shape[2:])
    return dense


class GpuConv1d(nn.Conv1d):
    """With a kernel of 1, each group is a small matrix product."""

    def forward(self, input: Tensor) -> Tensor:
        is_pointwise = (self.kernel_size, self.stride, self.padding) == ((1,), (1,), (0,))
        if self.groups == 1 or not is_pointwise:
            return super().forward(input)
        weight = self.weight[..., 0].unflatten(0, (self.groups, -1))
        runs = input.unflatten(-2, (self.groups, -1))
        y = torch.einsum("goi,...git->...got", weight, runs).flatten(-3, -2)
        return y if self.bias is None else y + self.bias[:, None]


class GpuConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if (
            self.groups == 1
            or self.in_channels > MOST_DENSE_CHANNELS
            or self.padding_mode != "zeros"
        ):
            return super().forward(input)
        weight = _dense(self.weight, self.groups)
        return F.conv2d(input, weight, self.bias, self.stride, self.padding, self.dilation)


class GpuConvTranspose2d(nn.ConvTranspose2d):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.groups == 1 or self.in_channels > MOST_DENSE_CHANNELS or output_size:
            return super().forward(input, output_size)
        assert not isinstance(self.padding, str)
        weight = _dense(self.weight, self.groups)
        layout = self.stride, self.padding, self.output_padding
        return F.conv_transpose2d(input, weight, self.bias, *layout, dilation=self.dilation)
