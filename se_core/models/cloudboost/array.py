"""What the edge and the server have in common: the array and the framing."""

import math
from collections.abc import Sequence

import torch

from se_core.layers import Framing
from se_core.models.base import Model

Positions = Sequence[Sequence[float]]

HOP, BINS = 128, 129
ANGLES = [math.radians(degrees) for degrees in range(0, 360, 45)]
CIRCLE = tuple((0.1 * math.cos(angle), 0.1 * math.sin(angle), 0.0) for angle in ANGLES)


class ArrayModel(Model):
    """Estimates the speech at the first microphone. Each has its x, y and z, in metres."""

    outputs = ("speech",)
    tolerance_db = 40

    def __init__(self, microphones: Positions) -> None:
        super().__init__(Framing(HOP))
        self.positions = torch.tensor(microphones, dtype=torch.float64)
        self.inputs = tuple(f"microphone {index}" for index in range(len(microphones)))
