"""The memory of one stream, kept apart from the weights."""

import torch
from torch import Tensor, nn


class State:
    """One tensor for each layer that remembers something.

    A new `State` is silence. Pass the same one to successive calls to continue a stream.
    """

    def __init__(self, memories: dict[nn.Module, Tensor] | None = None) -> None:
        self.memories = dict(memories or {})

    def read(self, layer: nn.Module, shape: tuple[int, ...], like: Tensor) -> Tensor:
        """What `layer` last wrote, or else zeros of this shape with the type of `like`."""
        if layer in self.memories:
            return self.memories[layer]
        return like.new_zeros(shape)

    def write(self, layer: nn.Module, memory: Tensor) -> None:
        self.memories[layer] = memory

    def with_past(self, layer: nn.Module, x: Tensor, length: int, dim: int) -> Tensor:
        """Put the `length` steps that came before `x` in front of it, along `dim`."""
        if length == 0:
            return x
        shape = list(x.shape)
        shape[dim] = length
        joined = torch.cat([self.read(layer, tuple(shape), x), x], dim)
        self.write(layer, joined.narrow(dim, x.shape[dim], length))
        return joined
