"""What every model is: causal, and written once for training, files and streams."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from se_core.layers import Framing, Spectrum, State


class Estimate(NamedTuple):
    spectrum: Spectrum
    taps: dict[str, Tensor]  # masks and features by name, for losses and distillation


class Link(NamedTuple):
    """What travels to a partner, such as the other ear, for each frame.

    The values lie in [-1, 1]. Any companding is the model's own: the carrier only rounds them.
    """

    name: str
    size: int  # values for each frame
    bits: int  # to which each is rounded on the way, up to 16
    delay: int  # hops that they take to arrive


class Received(NamedTuple):
    values: Tensor  # (batch, frames, size): sent `delay` hops earlier, and zero where absent
    present: Tensor  # (batch, frames, 1): 1 where they arrived, and 0 where they did not


class Model(nn.Module):
    """Subclass this and write `forward`. Override the channel layout for an array.

    A model that `receives` gives `forward` a third argument, `received: Received | None = None`,
    where None means that nothing arrived. One that `sends` leaves (batch, frames, size) in the tap
    that has the link's name.
    """

    inputs: Sequence[str] = ("mono",)
    outputs: Sequence[str] = ("mono",)
    references: Sequence[int] = (0,)  # the input channel that each output is aligned with

    receives: Link | None = None
    sends: Link | None = None
    wait_hops: int = 0  # by which the model file holds its input back, to meet what it receives
    # A spatial filter solves ill-conditioned systems, which magnify the last bits. Its model
    # sets this to 40: how far below the output the error of an exported file must lie.
    tolerance_db: float | None = None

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
