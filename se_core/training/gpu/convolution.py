"""Convolutions in forms that suit a GPU when they have few channels, or narrow groups.

cuDNN works through narrow groups one by one. Multiplying by zeros is much faster than that.
Under torch.compile, the narrowest go to kernels of our own. Uncompiled they stay with cuDNN, so
that the check of the first batch holds those kernels to it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import PointwiseConv
from se_core.training.gpu import narrow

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


class GpuPointwiseConv(PointwiseConv):
    def forward(self, input: Tensor) -> Tensor:
        is_narrow = max(self.in_channels, self.out_channels) <= narrow.MOST_CHANNELS
        if not (is_narrow and torch.compiler.is_compiling() and input.ndim == 4):
            return super().forward(input)
        return _with_bias(narrow.pointwise(input, self.weight.flatten(1)), self.bias)


class GpuConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not _has_narrow_groups(self):
            return super().forward(input)
        if _suits_depthwise_kernel(self, input):
            return _depthwise(self, input)
        weight = _dense(self.weight, self.groups)
        return F.conv2d(input, weight, self.bias, self.stride, self.padding, self.dilation)


class GpuConvTranspose2d(nn.ConvTranspose2d):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not _has_narrow_groups(self) or output_size:
            return super().forward(input, output_size)
        if _suits_depthwise_kernel(self, input):
            return _depthwise(self, input)
        assert not isinstance(self.padding, str)
        weight = _dense(self.weight, self.groups)
        layout = self.stride, self.padding, self.output_padding
        return F.conv_transpose2d(input, weight, self.bias, *layout, dilation=self.dilation)


def _has_narrow_groups(layer: nn.Conv2d | nn.ConvTranspose2d) -> bool:
    is_small = layer.in_channels <= MOST_DENSE_CHANNELS
    return layer.groups > 1 and is_small and layer.padding_mode == "zeros"


def _suits_depthwise_kernel(layer: nn.Conv2d | nn.ConvTranspose2d, x: Tensor) -> bool:
    return (
        torch.compiler.is_compiling()
        and x.ndim == 4
        and layer.groups == layer.in_channels == layer.out_channels
        and (layer.stride[0], layer.dilation, layer.output_padding) == (1, (1, 1), (0, 0))
        and not isinstance(layer.padding, str)
    )


def _depthwise(layer: nn.Conv2d | nn.ConvTranspose2d, x: Tensor) -> Tensor:
    assert not isinstance(layer.padding, str)
    size = []
    axes = zip(x.shape[2:], layer.kernel_size, layer.stride, layer.padding, strict=True)
    for length, taps, stride, padding in axes:
        if layer.transposed:
            size.append((length - 1) * stride + taps - 2 * padding)
        else:
            size.append((length + 2 * padding - taps) // stride + 1)
    layout = [layer.stride[1], *layer.padding]
    y = narrow.depthwise(x, layer.weight[:, 0], size, layout, layer.transposed)
    return _with_bias(y, layer.bias)


def _with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias[:, None, None]
