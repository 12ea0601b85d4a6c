"""Tiny made-up corpora, and running recipes on them."""

import runpy
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).parents[1]
RECIPE = ROOT / "recipes" / "cofilite"
TINY_MODEL = [
    "train.model.coarse_widths=[2]",
    "train.model.fine_widths=[]",
    "train.model.fusion_width=4",
]


def voice(seed, seconds=1.5, rate=16_000):
    """A buzz with syllables, which PESQ and STOI take for speech."""
    rng = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    phase = rng.uniform(100, 220) * time + 3 * np.sin(rng.uniform(3, 6) * time)
    buzz = sum(np.sin(2 * np.pi * k * phase) / k for k in range(1, 30))
    return 0.1 * buzz * np.maximum(np.sin(rng.uniform(9, 12) * time) + 0.5, 0.001)


def hiss(seed, seconds=1.5, rate=16_000):
    return 0.05 * np.random.default_rng(seed).standard_normal(round(seconds * rate))


def echo(seed, seconds=0.4, rate=16_000):
    response = hiss(seed, seconds, rate) * np.exp(-np.arange(round(seconds * rate)) / rate / 0.08)
    response[20] = 0.9
    return response


def write(path, make=voice, seconds=1.5, rate=16_000):
    """Each name gets audio of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = zlib.crc32("/".join(path.parts[-3:]).encode())
    soundfile.write(path, make(seed, seconds, rate), rate, format=path.suffix[1:].upper())
    return path


def write_corpus(root):
    for speaker in range(8):
        for take in range(3):
            write(root / "speech" / f"speaker{speaker}" / f"{take}.wav")
    for take in range(6):
        write(root / "noise" / f"kind{take % 2}" / f"{take}.flac", hiss)
    for room in range(3):
        write(root / "responses" / f"{room}.wav", echo, 0.4)
    folders = [f"data.{kind}={root / kind}" for kind in ("speech", "noise", "responses")]
    return [*folders, "data.simulated_rooms=0", "data.workers=1", "data.valid_clips=1"]


def run_stage(number, exp, settings, confs=("smoke",), recipe=RECIPE):
    """Run one stage in this process, which spares the tests an import of torch."""
    from se_core.stages.runner import scripts_of
    from se_core.stages.settings import load_config

    stage = runpy.run_path(str(scripts_of(recipe)[number]))["main"]
    config = load_config(recipe, confs, settings)
    stage.run(config, exp)
    return config


def se(*arguments, **options):
    command = [sys.executable, "-m", "se_core.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
