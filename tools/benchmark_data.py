"""Time stages 1 and 2 and take their peak memory, on one core, as a corpus of 16 kHz FLAC grows.

The corpus is the demo speech cut at many offsets. 60 hours take 12 GB of temporary space.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import soundfile

from se_core.data.batches import Batches, Pools
from se_core.data.shards import Index, Store
from se_core.model_file import RATE
from se_core.runtime.audio import find_audio, read_audio
from se_core.stages.runner import find_recipe, scripts_of
from se_core.stages.settings import DEMO_CORPUS, load_config

FILE_SECONDS = 15
FILES_PER_SPEAKER = 60
RECIPE = find_recipe("cofilite")


def grow_corpus(folder: Path, hours: float) -> None:
    speech = np.concatenate([read_audio(path)[0] for path in find_audio(DEMO_CORPUS / "speech")])
    for number in range(round(hours * 3600 / FILE_SECONDS)):
        path = folder / f"speaker{number // FILES_PER_SPEAKER}" / f"{number}.flac"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            start = 701 * number % (len(speech) - FILE_SECONDS * RATE)
            soundfile.write(path, speech[start : start + FILE_SECONDS * RATE], RATE)


def run_stage(number: int, arguments: list[str]) -> tuple[float, float]:
    """CPU seconds, and peak memory in MB."""
    command = [sys.executable, str(scripts_of(RECIPE)[number]), *arguments]
    process = subprocess.Popen(command, env={**os.environ, "OMP_NUM_THREADS": "1"})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def loading_seconds(exp: Path, settings: list[str]) -> float:
    """What training waits for data in a step, with the change of window spread over its steps."""
    train = load_config(RECIPE, [], settings).train
    store, index = Store(exp / "data/shards"), Index.read(exp / "data/index.json")
    batches = Batches(Pools(store, index, "train", train))
    batches[0]
    start = time.thread_time()
    for step in range(train.window_steps, 2 * train.window_steps):
        batches[step]
    return (time.thread_time() - start) / train.window_steps


@click.command(help=__doc__)
@click.argument("hours", type=float, nargs=-1, required=True)
def main(hours: tuple[float, ...]) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        speech = Path(temporary, "speech")
        settings = [f"data.speech={speech}", "data.workers=1", "data.valid_clips=2"]
        settings += [
            "train.batch=16",
            "train.clip_seconds=3",
            "train.steps=12",
            "train.validations=1",
        ]
        for size in sorted(hours):
            grow_corpus(speech, size)
            exp = Path(temporary, f"exp-{size}")
            seconds, memory = run_stage(1, [f"--exp={exp}", *settings])
            _, training_memory = run_stage(2, [f"--exp={exp}", *settings, "train.window_steps=4"])
            rows.append(
                f"| {size:g} | {seconds:.0f} | {size * 3600 / seconds:,.0f} | {memory:,.0f} "
                f"| {training_memory:,.0f} | {1000 * loading_seconds(exp, settings):.1f} |"
            )
    print("| Hours | Stage 1, s | x real time | Stage 1, MB | Stage 2, MB | Loading, ms a step |")
    print("| ---: " * 6 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
