"""BinauRec as a test set. It has a folder for each scene, with a mono file for each microphone.

Its own mixtures are recordings of their own, which differ from target plus noise. SI-SIR and
SI-SAR need the exact parts, so the noisy side is made here as that sum.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from se_core.data.pair_folders import Pair, without_clipping, write_pair_folders
from se_core.data.pieces import read_mono
from se_core.errors import UserError
from se_core.runtime.audio import find_audio
from se_core.runtime.engine import Samples

FILE_NAME = re.compile(r"(?P<signal>.+)_(?P<side>left|right)_(?P<position>[^_]+)")
ON_A_HEAD = {"measured", "with_head"}  # the part that the papers test on


def is_binaurec(folder: Path) -> bool:
    return any(folder.rglob("target_left_front.wav"))


def list_mixtures(folder: Path) -> dict[str, tuple[list[Path], list[Path]]]:
    """The target's and the noise's files for each mixture's name, in the microphones' order."""
    scenes: dict[Path, list[Path]] = defaultdict(list)
    for path in find_audio(folder):
        if FILE_NAME.fullmatch(path.stem):
            scenes[path.parent].append(path)
    chosen = [scene for scene in scenes if ON_A_HEAD.issubset(scene.parts)]
    chosen = [scene for scene in chosen or scenes if _is_a_scene(scenes[scene])]
    mixtures = {}
    for scene in chosen:
        signals = {path.stem.rsplit("_", 2)[0] for path in scenes[scene]}
        noises = sorted(signal for signal in signals if signal.startswith("noise"))
        for noise in noises or ["noise"]:
            name = f"{scene.name}_{noise}"
            if name in mixtures:
                raise UserError(
                    f"{folder} holds two scenes called {scene.name}. Give the folder of one part."
                )
            mixtures[name] = (
                _microphones("target", scenes[scene]),
                _microphones(noise, scenes[scene]),
            )
    return mixtures


def write_pairs(folder: Path, output: Path) -> None:
    """Replace `output` by clean/ (the two front microphones) and noisy/ (all four)."""
    mixtures = list_mixtures(folder)
    write_pair_folders(output, (_mixed(*files) for files in mixtures.values()), list(mixtures))


def _is_a_scene(files: list[Path]) -> bool:
    """Folders of impulse responses name their files after the microphones too."""
    return any(path.name.startswith(("target_", "mixture_")) for path in files)


def _microphones(signal: str, files: list[Path]) -> list[Path]:
    """Left front, left rear, right front, right rear. Whatever is not front is the rear."""
    found = []
    for side in ("left", "right"):
        own = [path for path in files if path.stem.rpartition("_")[0] == f"{signal}_{side}"]
        own.sort(key=lambda path: not path.stem.endswith("_front"))
        if [path.stem.endswith("_front") for path in own] != [True, False]:
            raise UserError(
                f"{files[0].parent} needs {signal}_{side}_front.wav and one more "
                f"{signal}_{side}_*.wav, and holds {', '.join(path.name for path in files)}. "
                "Unpack the archive again, or remove this scene."
            )
        found += own
    return found


def _mixed(target_files: list[Path], noise_files: list[Path]) -> Pair:
    signals: list[Samples] = [read_mono(path) for path in (*target_files, *noise_files)]
    if len(lengths := {len(signal) for signal in signals}) > 1:
        raise UserError(
            f"The files of {target_files[0].parent} have from {min(lengths)} to {max(lengths)} "
            "samples, and must be equally long. Unpack the archive again, or remove this scene."
        )
    target, noise = np.split(np.stack(signals, axis=1), 2, axis=1)
    return without_clipping(target[:, ::2], target + noise)
