"""Refusing settings of data.scene that cannot work."""

import itertools
import math
from dataclasses import asdict
from pathlib import Path

from se_core.config import DataConfig, SceneConfig
from se_core.errors import UserError

MOST_MICROPHONES = 32
WIDEST_ARRAY = 0.9  # metres; sources come as near as 0.5 m to its middle
RANGES = {
    "position_error": (0, 0.05),
    "head_size": (0.5, 1.35),
    "head_variation": (0, 2),
    "smallest_room": (1, 100),
    "largest_room": (1, 100),
    "absorption": (0.01, 1),
    "rt60": (0.05, 5),
    "heights": (0, 100),
    "target_distance": (0.2, 50),
    "target_degrees": (0, 180),
    "apart_degrees": (0, 120),
    "talker_distance": (0.5, 50),
    "positions": (1, 32),
    "most_noises": (1, 64),
    "talkers": (1, 64),
    "sir_db": (-200, 200),
    "gain_error_db": (0, 20),
    "sensor_noise_db": (-200, 20),
}


def check_scene(data: DataConfig) -> None:
    scene = data.scene
    if scene.layout is None:
        if scene != SceneConfig():
            raise UserError("data.scene has settings but no layout. Set it to array or head.")
        return
    if scene.layout not in ("array", "head"):
        raise UserError(f"data.scene.layout is {scene.layout}. Choose from array, head.")
    if data.clean or data.noisy or data.fixed_mixtures:
        raise UserError(
            "Several microphones are mixed on the fly, from data.speech and data.noise. "
            "Leave out data.clean, data.noisy and data.fixed_mixtures."
        )
    for name, value in asdict(scene).items():
        if name in RANGES or name.endswith("_share"):
            _check_range(name, value, *RANGES.get(name, (0, 1)))
    if any(a > b for a, b in zip(scene.smallest_room, scene.largest_room, strict=True)):
        raise UserError("data.scene.smallest_room is larger than largest_room. Swap their sides.")

    unused = "sofa" if scene.layout == "array" else "microphones"
    if getattr(scene, unused) != getattr(SceneConfig(), unused):
        raise UserError(f"data.scene.{unused} does not go with the layout {scene.layout}. Drop it.")
    _check_microphones(scene.microphones)
    if scene.sofa is not None:
        _check_sofa(Path(scene.sofa), scene.sofa_receivers)


def _check_range(
    name: str, value: float | tuple[float, ...], lowest: float, highest: float
) -> None:
    values = list(value) if isinstance(value, tuple | list) else [value]
    shown = values if len(values) > 1 else value
    if not all(lowest <= one <= highest for one in values):
        raise UserError(f"data.scene.{name} is {shown}. It must be from {lowest} to {highest}.")
    if len(values) == 2 and values[0] > values[1]:
        raise UserError(f"data.scene.{name} is {shown}. Write [lowest, highest].")


def _check_microphones(points: list[list[float]]) -> None:
    if not 2 <= len(points) <= MOST_MICROPHONES or any(len(point) != 3 for point in points):
        raise UserError(
            f"data.scene.microphones is {points}. "
            f"Give [x, y, z] in metres for each of 2 to {MOST_MICROPHONES} microphones."
        )
    for first, second in itertools.combinations(points, 2):
        if not 0 < (distance := math.dist(first, second)) <= WIDEST_ARRAY:
            raise UserError(
                f"data.scene.microphones has {first} and {second}, which are {distance:g} m apart. "
                f"Give different places in metres, within {WIDEST_ARRAY} m of each other."
            )


def _check_sofa(path: Path, receivers: list[int]) -> None:
    if not path.is_file():
        raise UserError(f"data.scene.sofa is {path}, which is no file. Check the path.")
    if len(receivers) != 4 or len(set(receivers)) != 4 or min(receivers) < 0:
        raise UserError(
            f"data.scene.sofa_receivers is {receivers}. Give four different numbers, counted from "
            "0: left front, left rear, right front, right rear."
        )
