"""Convolutions with few channels on batch-last memory, where a band is one long row."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from se_core.layers import CausalDepthwiseConv, PointwiseConv, State
from se_core.layers.quantised import QuantisedProduct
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

# Each row says: add this input band, from this offset on and times this weight, to this band.
Taps = NDArray[np.int64]


@kernel
def _forward(x: Array, weight: Array, y: Array, taps: Taps) -> None:
    for channel in range(len(x)):
        for tap in taps:
            in_band, offset, index, out_band = tap
            source, target = x[channel, in_band, offset:], y[channel, out_band]
            factor = weight[channel, index]
            for i in range(len(target)):
                target[i] += factor * source[i]


@kernel
def _backward(
    x: Array, weight: Array, y_grad: Array, x_grad: Array, weight_grad: Array, taps: Taps
) -> None:
    for channel in range(len(x)):
        for tap in taps:
            in_band, offset, index, out_band = tap
            source, source_grad = x[channel, in_band, offset:], x_grad[channel, in_band, offset:]
            grad, factor, total = y_grad[channel, out_band], weight[channel, index], f32(0)
            for i in range(len(grad)):
                source_grad[i] += factor * grad[i]
                total += source[i] * grad[i]
            weight_grad[channel, index] += total


class _Depthwise(torch.autograd.Function):
    """x is (channels, bands, positions) and `weight` (channels, kernel size)."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, taps: Taps, shape: tuple[int, int]
    ) -> Tensor:
        y = bias[:, None, None].expand(-1, *shape).clone(memory_format=torch.contiguous_format)
        _forward(*arrays(x, weight, y), taps)
        ctx.save_for_backward(x, weight)
        ctx.taps = taps
        return y

    @staticmethod
    def backward(ctx: Any, y_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        x_grad, weight_grad = torch.zeros_like(x), torch.zeros_like(weight)
        _backward(*arrays(x, weight, y_grad, x_grad, weight_grad), ctx.taps)
        return x_grad, weight_grad, y_grad.sum((1, 2)), None, None


class FusedDepthwiseConv(CausalDepthwiseConv):
    def forward(self, x: Tensor, state: State) -> Tensor:
        if not applies(x) or isinstance(self.conv, QuantisedProduct):
            return super().forward(x, state)
        batch, _, frames, bands = x.shape
        out_bands = self.output_bands(bands)
        rows = state.with_past(self, batch_last(x), self.past_frames, dim=2).flatten(2)
        weight, taps = self.conv.weight.flatten(1), self._taps(bands, batch)
        y = run(_Depthwise, rows, weight, self.conv.bias, taps, (out_bands, frames * batch))
        return batch_first(y.unflatten(2, (frames, batch)))

    def _taps(self, bands: int, batch: int) -> Taps:
        depth, width = self.conv.kernel_size
        out_bands = self.output_bands(bands)
        # Every band on the narrow side meets `width` bands on the wide side.
        narrow, frame, column = np.indices((min(bands, out_bands), depth, width)).reshape(3, -1)
        wide = 2 * narrow + column - width // 2
        index = frame * width + column
        if self.conv.transposed:
            taps = np.stack([narrow, (depth - 1 - frame) * batch, index, wide], 1)
        else:
            taps = np.stack([wide, frame * batch, index, narrow], 1)
        return taps[(wide >= 0) & (wide < max(bands, out_bands))]


class FusedPointwiseConv(PointwiseConv):
    """One matrix product over all bands, frames and clips."""

    def forward(self, input: Tensor) -> Tensor:
        if not applies(input):
            return super().forward(input)
        assert self.bias is not None
        x = batch_last(input)
        y = torch.addmm(self.bias[:, None], self.weight.flatten(1), x.flatten(1))
        return batch_first(y.unflatten(1, x.shape[1:]))
