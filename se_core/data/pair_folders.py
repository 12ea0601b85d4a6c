"""Test sets as scoring takes them: a folder with clean/ and noisy/ WAV files."""

import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from se_core.model_file import RATE
from se_core.runtime.engine import Samples

SIDES = ("clean", "noisy")
LARGEST_PEAK = 0.99  # the pairs are stored in 16 bits

Pair = tuple[Samples, Samples]  # clean and noisy, each (samples,) or (samples, channels)


def without_clipping(clean: Samples, noisy: Samples) -> Pair:
    excess = max(np.abs(clean).max() / LARGEST_PEAK, np.abs(noisy).max() / LARGEST_PEAK, 1)
    return clean / excess, noisy / excess


def write_pair_folders(folder: Path, pairs: Iterable[Pair], names: Iterable[str] = ()) -> None:
    """Replace `folder`. Without names, the files are numbered."""
    if folder.exists():
        shutil.rmtree(folder)
    for side in SIDES:
        (folder / side).mkdir(parents=True)
    names = names or (f"{number:04d}" for number in itertools.count())
    for name, pair in zip(names, pairs, strict=False):
        for side, samples in zip(SIDES, pair, strict=True):
            soundfile.write(folder / side / f"{name}.wav", samples, RATE)
