"""The first-order recursion behind every running average."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from se_core.layers.state import State


class Recursion(nn.Module):
    """y[t] = keep[t] * y[t - 1] + new[t] on (..., frames, bins), from zero. `keep` broadcasts."""

    def forward(self, keep: Tensor, new: Tensor, state: State) -> Tensor:
        *leading, frames, bins = new.shape
        before = state.read(self, (*leading, 1, bins), like=new)
        y: Tensor
        if frames == 1:
            y = keep * before + new
        else:
            keep = keep.expand(torch.broadcast_shapes(keep.shape, (frames, 1)))
            y = _recur(keep, new, before)
        state.write(self, y[..., -1:, :])
        return y


# As operators with a gradient of their own, the loops are hidden from autograd and torch.compile.
@torch.library.custom_op("se_core::recur", mutates_args=())
def _recur(keep: Tensor, new: Tensor, before: Tensor) -> Tensor:
    y = new.clone(memory_format=torch.contiguous_format)
    steps = pairwise([before, *y.split(1, -2)])
    for factor, (earlier, frame) in zip(keep.split(1, -2), steps, strict=True):
        frame.addcmul_(factor, earlier)
    return y


@torch.library.custom_op("se_core::recur_backwards", mutates_args=())
def _recur_backwards(keep: Tensor, grad: Tensor) -> Tensor:
    """The gradient of `new`: each frame's own, and what later frames kept of it."""
    total = grad.clone(memory_format=torch.contiguous_format)
    frames, factors = total.split(1, -2), keep.split(1, -2)
    for t in range(len(frames) - 1, 0, -1):
        frames[t - 1].addcmul_(factors[t], frames[t])
    return total


def _shape_of_result(keep: Tensor, new: Tensor, *_: Tensor) -> Tensor:
    return new.new_empty(new.shape)


def _remember(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor], output: Tensor) -> None:
    keep, _, before = inputs
    ctx.save_for_backward(keep, before, output)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
    keep, before, y = ctx.saved_tensors
    new_grad = _recur_backwards(keep, grad)
    keep_grad = None
    if ctx.needs_input_grad[0]:
        first = new_grad[..., :1, :] * before
        later = new_grad[..., 1:, :] * y[..., :-1, :]
        *leading, _, bins = keep.shape
        parts = [part.sum_to_size(*leading, part.shape[-2], bins) for part in (first, later)]
        keep_grad = torch.cat(parts, -2)
    return keep_grad, new_grad, keep[..., :1, :] * new_grad[..., :1, :]


_recur.register_fake(_shape_of_result)
_recur_backwards.register_fake(_shape_of_result)
_recur.register_autograd(_gradients, setup_context=_remember)
