"""What every model is: causal, and written once for training, files and streams."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from se_core.layers import Framing, Spectrum, State


class Estimate(NamedTuple):
    spectrum: Spectrum
    taps: dict[str, Tensor]  # masks and features by name, for losses and distillation


class Model(nn.Module):
    """Subclass this and write `forward`. Override the channel layout for an array."""

    inputs: Sequence[str] = ("mono",)
    outputs: Sequence[str] = ("mono",)
    references: Sequence[int] = (0,)  # the input channel that each output is aligned with

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.framing = framing

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        """Enhance any number of frames. A frame may depend only on itself and earlier ones."""
        raise NotImplementedError

    def enhance(self, noisy: Tensor) -> Tensor:
        """Whole clips (batch, inputs, samples) to aligned clips (batch, outputs, samples)."""
        estimate = self(self.framing.analyse_clip(noisy), State())
        return self.framing.synthesise_clip(estimate.spectrum, noisy.shape[-1])
