"""Batch norm on batch-last memory, alone or in one pass with the APReLU that follows it.

The kernels take one channel, (bands, positions), and that channel's parameters.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from se_core.layers import NormAPReLU
from se_core.training.fused.common import (
    Array,
    applies,
    arrays,
    batch_first,
    batch_last,
    f32,
    kernel,
    run,
)


class _Channel(NamedTuple):
    mean: f32
    inverse_deviation: f32
    norm_weight: f32
    norm_bias: f32
    slope: f32
    gain: Array  # (bands,)
    bias: Array  # (bands,)


@kernel
def _moments(x: Array) -> tuple[float, float]:
    """Mean and variance. Each band is summed apart, to keep rounding small."""
    mean = variance = 0.0
    for band in range(len(x)):
        total = f32(0)
        for i in range(x.shape[1]):
            total += x[band, i]
        mean += float(total) / x.size
    for band in range(len(x)):
        total = f32(0)
        for i in range(x.shape[1]):
            total += (x[band, i] - f32(mean)) ** 2
        variance += float(total) / x.size
    return mean, variance


@kernel
def _standardise(x: f32, channel: _Channel) -> tuple[f32, f32]:
    """The value before and after the norm's own weight and bias."""
    standard = (x - channel.mean) * channel.inverse_deviation
    return standard, standard * channel.norm_weight + channel.norm_bias


@kernel
def _forward(x: Array, y: Array, channel: _Channel) -> None:
    for band in range(len(x)):
        gain, bias = channel.gain[band], channel.bias[band]
        for i in range(x.shape[1]):
            _, z = _standardise(x[band, i], channel)
            y[band, i] = z * (gain + (f32(1) if z > 0 else channel.slope)) + bias


@kernel
def _backward(x: Array, y_grad: Array, x_grad: Array, band_grads: Array, channel: _Channel) -> None:
    """Write `x_grad`, and each band's share of the five parameters' gradients, (bands, 5)."""
    for band in range(len(x)):
        gain = channel.gain[band]
        norm_weight_grad = norm_bias_grad = slope_grad = gain_grad = bias_grad = f32(0)
        for i in range(x.shape[1]):
            standard, z = _standardise(x[band, i], channel)
            grad = y_grad[band, i]
            z_grad = grad * (gain + (f32(1) if z > 0 else channel.slope))
            norm_weight_grad += z_grad * standard
            norm_bias_grad += z_grad
            slope_grad += grad * (f32(0) if z > 0 else z)
            gain_grad += grad * z
            bias_grad += grad
            x_grad[band, i] = z_grad
        band_grads[band] = norm_weight_grad, norm_bias_grad, slope_grad, gain_grad, bias_grad

    # The norm takes out whatever would only change the batch's mean or variance.
    along_standard = f32(band_grads[:, 0].sum() / x.size)
    along_constant = f32(band_grads[:, 1].sum() / x.size)
    scale = channel.norm_weight * channel.inverse_deviation
    for band in range(len(x)):
        for i in range(x.shape[1]):
            standard, _ = _standardise(x[band, i], channel)
            x_grad[band, i] = scale * (x_grad[band, i] - along_constant - along_standard * standard)


class _NormActivation(torch.autograd.Function):
    """x is (channels, bands, positions); `values` are the fields of `_Channel` for all channels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *values: Tensor) -> Tensor:
        y = torch.empty_like(x)
        for x_channel, y_channel, *fields in zip(*arrays(x, y, *values), strict=True):
            _forward(x_channel, y_channel, _Channel(*fields))
        ctx.save_for_backward(x, *values)
        return y

    @staticmethod
    def backward(ctx: Any, y_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *values = ctx.saved_tensors
        x_grad, band_grads = torch.empty_like(x), x.new_empty(*x.shape[:2], 5)
        for parts in zip(*arrays(x, y_grad, x_grad, band_grads, *values), strict=True):
            _backward(*parts[:4], _Channel(*parts[4:]))
        weight, bias, slope, band_gain, band_bias = band_grads.unbind(-1)
        return x_grad, None, None, weight.sum(1), bias.sum(1), slope.sum(1), band_gain, band_bias


class FusedNormAPReLU(NormAPReLU):
    def forward(self, x: Tensor) -> Tensor:
        norm, activation = self.norm, self.activation
        if not (norm.training and applies(x)):
            return super().forward(x)
        x = batch_last(x)
        rows = x.flatten(2)
        moments = [_moments(channel) for channel in rows.detach().numpy()]
        mean, variance = x.new_tensor(moments).T
        self._track(mean, variance, count=rows[0].numel())
        norm_values = mean, torch.rsqrt(variance + norm.eps), norm.weight, norm.bias
        activation_values = activation.prelu.weight, activation.gain[:, 0], activation.bias[:, 0]
        y = run(_NormActivation, rows, *norm_values, *activation_values)
        return batch_first(y.view_as(x))

    def _track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Update the running statistics as the norm itself would."""
        running_mean, running_variance, batches = self.norm.buffers()
        assert self.norm.momentum is not None
        running_mean.lerp_(mean, self.norm.momentum)
        running_variance.lerp_(variance * count / (count - 1), self.norm.momentum)
        batches.add_(1)


class FusedBatchNorm(nn.BatchNorm2d):
    """PyTorch's kernel, given a view that spares it a copy."""

    def forward(self, input: Tensor) -> Tensor:
        if not applies(input):
            return super().forward(input)
        x = batch_last(input)
        return batch_first(super().forward(x.flatten(2)[None]).view_as(x))
