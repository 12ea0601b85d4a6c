"""What the server sends for each frame, as values between -1 and 1.

First comes its estimate, as real and then imaginary parts over each bin's level, which the edge
knows from its own copy of the frame. Then come the FiLM controls, tap by tap. All are companded.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from se_core.layers import Spectrum
from se_core.layers.quantisers import straight_round
from se_core.layers.relative import compand
from se_core.models.base import Link
from se_core.models.cloudboost.spatialnet import TAPS

BITS = 8


def rounded(values: Tensor, bits: int) -> Tensor:
    """As a link carries them. Gradients pass straight through."""
    steps = 2.0 ** (bits - 1)
    return straight_round(values * steps).clamp(1 - steps, steps - 1) / steps


class Answer(NamedTuple):
    estimate: Spectrum  # (batch, 1, frames, bins), over each bin's level
    controls: list[Tensor]  # for each tap, (batch, frames, 2 * width); none without FiLM


class Downlink(NamedTuple):
    bins: int
    film_width: int  # 0 without FiLM
    delay: int

    def link(self) -> Link:
        return Link("boost", 2 * self.bins + len(TAPS) * 2 * self.film_width, BITS, self.delay)

    def pack(self, answer: Answer) -> Tensor:
        """(batch, frames, size)."""
        parts = [part[:, 0] for part in answer.estimate]
        return compand(torch.cat([*parts, *answer.controls], -1))

    def unpack(self, values: Tensor) -> Answer:
        # The floor is the last code's distance from 1, and only a faulty server goes beyond it.
        values = values / (1 - values.abs()).clamp(min=2.0 ** (1 - BITS))
        sizes = [self.bins] * 2 + ([2 * self.film_width] * len(TAPS) if self.film_width else [])
        real, imag, *controls = values.split(sizes, -1)
        return Answer(Spectrum(real[:, None], imag[:, None]), controls)
