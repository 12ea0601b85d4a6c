"""Rounding to integer codes, simulated in float.

Halves round to even, as in a model file. Gradients pass straight through the rounding.
"""

import torch
from torch import Tensor, nn

OBSERVER_MEMORY = 0.9
LARGEST_CODE = 127
SMALLEST_STEP = 1e-9


def straight_round(x: Tensor) -> Tensor:
    return x + (x.detach().round() - x.detach())


class WeightQuantiser(nn.Module):
    """Signed 8 bits, with one step for each slice along `axis`, set by its largest value."""

    def __init__(self, axis: int = 0) -> None:
        super().__init__()
        self.axis = axis

    def step(self, weight: Tensor) -> Tensor:
        others = [axis for axis in range(weight.ndim) if axis != self.axis]
        largest = weight.detach().abs().amax(others, keepdim=True)
        return (largest / LARGEST_CODE).clamp(min=SMALLEST_STEP)

    def forward(self, weight: Tensor) -> Tensor:
        step = self.step(weight)
        return straight_round(weight / step) * step


class ActivationQuantiser(nn.Module):
    """Rounds to step * (code - zero), with unsigned codes of 8 or 16 bits."""

    bits: int

    def grid(self) -> tuple[Tensor, Tensor]:
        """The step and the zero."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        step, zero = self.grid()
        return straight_round(x / step).clamp(-zero, 2**self.bits - 1 - zero) * step


class FixedQuantiser(ActivationQuantiser):
    """For values whose range is known."""

    step: float
    zero: int
    fixed_grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("fixed_grid", torch.tensor([self.step, self.zero]), persistent=False)

    def grid(self) -> tuple[Tensor, Tensor]:
        return self.fixed_grid[0], self.fixed_grid[1]


class UnitQuantiser(FixedQuantiser):
    """From -1 to 1, for the output of a GRU or an LSTM."""

    bits, step, zero = 8, 1 / LARGEST_CODE, LARGEST_CODE


class MaskQuantiser(FixedQuantiser):
    """From 0 to 1."""

    bits, step, zero = 16, 1 / (2**16 - 1), 0


class OutputMask(nn.Identity):
    """Marks a network's last mask, which an 8-bit model rounds to 16 bits."""


class RangeQuantiser(ActivationQuantiser):
    """Its range is first observed and then learned.

    Training scales each end by a learned factor, so one learning rate suits ranges of any size.
    """

    observed: Tensor

    def __init__(self, bits: int) -> None:
        super().__init__()
        self.bits = bits
        self.observing = False
        self.register_buffer("observed", torch.zeros(2))  # lowest and highest; 0 lies between
        self.log_stretch = nn.Parameter(torch.zeros(2))

    def grid(self) -> tuple[Tensor, Tensor]:
        lowest, highest = self.observed * self.log_stretch.exp()
        step = ((highest - lowest) / (2**self.bits - 1)).clamp(min=SMALLEST_STEP)
        return step, straight_round(-lowest / step)

    def forward(self, x: Tensor) -> Tensor:
        if not self.observing:
            return super().forward(x)
        extremes = torch.stack([x.min().clamp(max=0), x.max().clamp(min=0)]).detach()
        self.observed.lerp_(extremes, 1 - OBSERVER_MEMORY if self.observed.any() else 1)
        return x
