"""What arrays and heads have in common, and where they differ."""

from dataclasses import dataclass

import numpy as np

from se_core.config import SceneConfig
from se_core.data.scenes import heads
from se_core.data.scenes.arrays import Array
from se_core.data.scenes.heads import Head
from se_core.data.scenes.shoebox import Floats

Listener = Array | Head


def random_listener(config: SceneConfig, rng: np.random.Generator) -> Listener:
    return Head.random(config, rng) if config.layout == "head" else Array.random(config, rng)


@dataclass(frozen=True)
class Layout:
    microphones: int
    references: slice  # the microphones at which the target is wanted
    wants_direct: bool  # whether that is its direct path alone, or all of it
    symmetries: list[list[int]]  # orders of the microphones that give another valid scene
    outline: Floats  # (points, 3) that must lie inside a room


def layout_of(config: SceneConfig) -> Layout:
    if config.layout == "head":
        return Layout(4, heads.FRONTS, False, [[0, 1, 2, 3], heads.MIRRORED], np.zeros((1, 3)))
    array = Array.as_designed(config)
    # A turned array would have the target behind it.
    symmetries = array.symmetries()[: None if config.target_degrees == 180 else 1]
    return Layout(len(array.positions), slice(0, 1), True, symmetries, array.positions)
