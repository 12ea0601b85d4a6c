"""Pointwise and depthwise convolutions on the Triton kernels, without their biases.

cuDNN pads six channels to a tile of 64, and transposes them on the way in and out.
Signals are (batch, channels, frames, bands).
"""

from typing import Any

import torch
import triton
from torch import Tensor

from se_core.training.gpu import convolution_kernels as kernels
from se_core.training.gpu.tiles import padded

MOST_CHANNELS = 32  # of a pointwise convolution; with more, cuDNN's tiles are well filled
POINTWISE_BLOCK = 256
DEPTHWISE_BLOCK = 512


def pointwise(x: Tensor, weight: Tensor) -> Tensor:
    """`weight` is (outputs, inputs)."""
    # The operations need contiguous tensors. Asked for here, torch.compile makes them so at once.
    y: Tensor = _pointwise(x.contiguous(), weight.contiguous())
    return y


def depthwise(
    x: Tensor, weight: Tensor, size: list[int], layout: list[int], transposed: bool
) -> Tensor:
    """`weight` is (channels, rows, columns), and `size` the output's frames and bands.

    `layout` is the stride along bands, and the paddings of frames and of bands.
    """
    y: Tensor = _depthwise(x.contiguous(), weight.contiguous(), size, layout, transposed)
    return y


def _programs(owners: int, signal: Tensor, block: int) -> int:
    """Each clip or plane is cut into blocks."""
    return owners * int(triton.cdiv(signal.shape[2] * signal.shape[3], block))


def _launch_pointwise(kernel: Any, x: Tensor, *others: Tensor, outputs: int) -> None:
    batch, inputs, frames, bands = x.shape
    width = padded(max(inputs, outputs))
    tensors = [tensor.contiguous() for tensor in (x, *others)]
    grid = (_programs(batch, x, POINTWISE_BLOCK),)
    kernel[grid](*tensors, frames * bands, inputs, outputs, width, POINTWISE_BLOCK)


def _room_for_pointwise(x: Tensor, weight: Tensor) -> Tensor:
    return x.new_empty(len(x), len(weight), *x.shape[2:])


@torch.library.custom_op("se_core::pointwise", mutates_args=())
def _pointwise(x: Tensor, weight: Tensor) -> Tensor:
    y = _room_for_pointwise(x, weight)
    _launch_pointwise(kernels.pointwise, x, weight, y, outputs=len(weight))
    return y


def _room_for_pointwise_sums(x: Tensor, y_grad: Tensor) -> Tensor:
    programs = _programs(len(x), x, POINTWISE_BLOCK)
    return x.new_empty(programs, y_grad.shape[1], x.shape[1], dtype=torch.float32)


@torch.library.custom_op("se_core::pointwise_sums", mutates_args=())
def _pointwise_sums(x: Tensor, y_grad: Tensor) -> Tensor:
    """(programs, outputs, inputs): the parts of the weight's gradient."""
    sums = _room_for_pointwise_sums(x, y_grad)
    _launch_pointwise(kernels.pointwise_weight_grad, x, y_grad, sums, outputs=y_grad.shape[1])
    return sums


def _pointwise_gradients(ctx: Any, y_grad: Tensor) -> tuple[Tensor, Tensor]:
    x, weight = ctx.saved_tensors
    y_grad = y_grad.contiguous()
    return pointwise(y_grad, weight.T), _pointwise_sums(x, y_grad).sum(0)


def _room_for_depthwise(x: Tensor, weight: Tensor, size: list[int], *_: object) -> Tensor:
    return x.new_empty(*x.shape[:2], *size)


@torch.library.custom_op("se_core::depthwise", mutates_args=())
def _depthwise(
    x: Tensor, weight: Tensor, size: list[int], layout: list[int], transposed: bool
) -> Tensor:
    y = _room_for_depthwise(x, weight, size)
    batch, channels, frames, bands = x.shape
    tensors = x.contiguous(), weight.contiguous(), y
    shapes = channels, frames, bands, *size, *weight.shape[1:]
    grid = (_programs(batch * channels, y, DEPTHWISE_BLOCK),)
    kernels.depthwise[grid](*tensors, *shapes, *layout, transposed, DEPTHWISE_BLOCK)
    return y


def _room_for_depthwise_sums(large: Tensor, small: Tensor, taps: list[int], *_: object) -> Tensor:
    blocks = _programs(1, small, DEPTHWISE_BLOCK)
    return small.new_empty(*small.shape[:2], blocks, *taps, dtype=torch.float32)


@torch.library.custom_op("se_core::depthwise_sums", mutates_args=())
def _depthwise_sums(large: Tensor, small: Tensor, taps: list[int], layout: list[int]) -> Tensor:
    """(batch, channels, blocks, rows, columns): the parts of the weight's gradient."""
    sums = _room_for_depthwise_sums(large, small, taps)
    tensors = large.contiguous(), small.contiguous(), sums
    shapes = *large.shape[2:], *small.shape[2:], *taps
    grid = (sums.shape[:3].numel(),)
    kernels.depthwise_weight_grad[grid](*tensors, *shapes, *layout, DEPTHWISE_BLOCK)
    return sums


def _depthwise_gradients(ctx: Any, y_grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight = ctx.saved_tensors
    _, layout, transposed = ctx.settings
    y_grad = y_grad.contiguous()
    x_grad = depthwise(y_grad, weight, list(x.shape[2:]), layout, not transposed)
    large, small = (y_grad, x) if transposed else (x, y_grad)
    sums = _depthwise_sums(large, small, list(weight.shape[1:]), layout)
    return x_grad, sums.sum((0, 2)), None, None, None


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, *ctx.settings = inputs
    ctx.save_for_backward(x, weight)


_pointwise.register_fake(_room_for_pointwise)
_pointwise_sums.register_fake(_room_for_pointwise_sums)
_pointwise.register_autograd(_pointwise_gradients, setup_context=_remember)
_depthwise.register_fake(_room_for_depthwise)
_depthwise_sums.register_fake(_room_for_depthwise_sums)
_depthwise.register_autograd(_depthwise_gradients, setup_context=_remember)
