"""What the fused layers share: the kernel compiler, and a memory order with the batch last."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float32]
f32 = np.float32  # a bare literal would widen the arithmetic to 64 bits

# Sums may be reordered, so that they vectorise. NaN and infinity still propagate.
kernel: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"}
)


def applies(x: Tensor) -> bool:
    """GPUs, other precisions and export keep PyTorch's own kernels."""
    return x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_exporting()


def arrays(*tensors: Tensor) -> list[Array]:
    """NumPy views for a kernel. A tensor that the kernel writes to must be contiguous."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def run(function: type[torch.autograd.Function], *arguments: object) -> Tensor:
    result: Tensor = function.apply(*arguments)
    return result


def batch_last(x: Tensor) -> Tensor:
    """(batch, channels, frames, bands) to (channels, bands, frames, batch).

    This copies nothing if `x` came from `batch_first`, even through elementwise operations.
    """
    return x.permute(1, 3, 2, 0).contiguous()


def batch_first(x: Tensor) -> Tensor:
    """The usual axis order again, as a view."""
    return x.permute(3, 0, 2, 1)
