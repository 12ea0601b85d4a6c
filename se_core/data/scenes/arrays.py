"""Microphones that stand free in the sound field."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from se_core.config import SceneConfig
from se_core.data.scenes.shoebox import (
    SPEED_OF_SOUND,
    TAIL_HERTZ,
    Complexes,
    Floats,
    Pose,
    Room,
    cut_or_padded,
)
from se_core.runtime.engine import Samples


@dataclass(frozen=True)
class Array:
    positions: Floats  # (microphones, 3) from their middle

    @classmethod
    def as_designed(cls, config: SceneConfig) -> Self:
        positions = np.array(config.microphones, float)
        return cls(positions - positions.mean(axis=0))

    @classmethod
    def random(cls, config: SceneConfig, rng: np.random.Generator) -> Self:
        positions = cls.as_designed(config).positions
        return cls(rng.normal(positions, rng.uniform(0, config.position_error)))

    def responses(self, room: Room, pose: Pose, sources: Floats) -> Samples:
        shoebox = room.with_sources(sources)
        shoebox.add_microphone_array(pose.to_room(self.positions).T).compute_rir()
        length = max(len(response) for heard in shoebox.rir for response in heard)
        responses = [[cut_or_padded(one, length) for one in heard] for heard in shoebox.rir]
        return np.array(responses).transpose(1, 0, 2)

    def diffuse_field(self) -> Complexes:
        waves = 2 * TAIL_HERTZ[:, None, None] * self._distances() / SPEED_OF_SOUND
        return np.asarray(np.sinc(waves), np.complex64)

    def symmetries(self) -> list[list[int]]:
        """Orders of the microphones that amount to turning or mirroring the array."""
        numbers, distances = np.arange(len(self.positions)), self._distances()
        turns = [np.roll(numbers, shift)[::way] for way in (1, -1) for shift in numbers]
        orders = np.unique(turns, axis=0)  # sorted, so the first changes nothing
        heights = self.positions[:, 2]
        return [
            order.tolist()
            for order in orders
            if np.allclose(distances[np.ix_(order, order)], distances, atol=1e-3)
            and np.allclose(heights[order], heights, atol=1e-3)
        ]

    def _distances(self) -> Floats:
        return np.asarray(np.linalg.norm(self.positions[:, None] - self.positions, axis=-1))
