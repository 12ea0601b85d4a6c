"""`layers.Recursion` in one launch for all frames. Importing this registers it for CUDA tensors."""

import torch
import triton
from torch import Tensor

from se_core.training.gpu import recurrence_kernels as kernels

BLOCK = 128


def _scan(keep: Tensor, new: Tensor, before: Tensor, backwards: bool) -> Tensor:
    *keep_leading, frames, keep_bins = keep.shape
    keep_rows = torch.arange(keep[..., 0, 0].numel(), device=keep.device).view(keep_leading)
    keep_rows = keep_rows.expand(new.shape[:-2])  # the row of `keep` that each row of `new` takes
    result = new.new_empty(new.shape)
    tensors = [tensor.contiguous() for tensor in (keep, keep_rows, new, before, result)]
    lanes, bins = before.numel(), new.shape[-1]
    kernels.scan[triton.cdiv(lanes, BLOCK),](
        *tensors, lanes, frames, bins, keep_bins, BACKWARDS=backwards, BLOCK=BLOCK
    )
    return result


def recur(keep: Tensor, new: Tensor, before: Tensor) -> Tensor:
    return _scan(keep, new, before, backwards=False)


def recur_backwards(keep: Tensor, grad: Tensor) -> Tensor:
    return _scan(keep, grad, torch.zeros_like(grad[..., :1, :]), backwards=True)


torch.library.register_kernel("se_core::recur", "cuda", recur)
torch.library.register_kernel("se_core::recur_backwards", "cuda", recur_backwards)
