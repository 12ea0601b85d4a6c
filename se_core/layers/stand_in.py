"""A layer that another one replaces during training."""

from typing import Any

from torch import nn


class WithStandIn(nn.Module):
    """Runs `stand_in` in training mode, and else `layer`.

    A teacher is put in evaluation mode but keeps its stand-ins, to be compared like with like.
    """

    def __init__(self, layer: nn.Module, stand_in: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        self.stand_in = stand_in

    def forward(self, *inputs: Any) -> Any:
        return (self.stand_in if self.training else self.layer)(*inputs)
