"""Time every shipped model beside GTCRN, in one run, and print a Markdown table.

Run it on an idle machine as `python tools/benchmark_models.py gtcrn_simple.onnx`.
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import soundfile
from benchmark import enhance_command, median_seconds, noisy_speech

from se_core import Enhancer, pretrained
from se_core.model_file import RATE
from se_core.runtime.peer import OnnxPeer
from se_core.runtime.timing import HOPS_IN_A_TURN, Contender, noise, take_turns

FRAME = 256  # samples in one of GTCRN's frames; every time is for this much audio
COMMAND_SECONDS = 120
HEADINGS = [
    "Model",
    "In hops, µs",
    "x GTCRN",
    "Whole file, µs",
    "x GTCRN",
    "Without a C compiler, µs",
    "`se enhance`, x real time",
    "First build, s",
]


def contenders(name: str, enhancer: Enhancer) -> dict[str, Contender]:
    info = enhancer.info
    audio = noisy_speech(2 if info.sends else 10, channels=len(info.inputs))
    hops = np.split(audio, len(audio) // info.hop)[:HOPS_IN_A_TURN]
    on_onnx = Enhancer.load(name, engine="onnx")
    return {
        "hops": Contender(enhancer.stream(RATE).process, hops, info.hop / FRAME),
        "file": Contender(partial(enhancer.enhance, rate=RATE), [audio], len(audio) / FRAME),
        "onnx": Contender(on_onnx.stream(RATE).process, hops[:5], info.hop / FRAME),
    }


def row(name: str, peer: Contender, folder: Path) -> list[str]:
    start = time.perf_counter()
    enhancer = Enhancer.load(name)
    first_build = time.perf_counter() - start

    times = take_turns({**contenders(name, enhancer), "peer": peer})
    cells = [f"`{name}`"]
    for way in ("hops", "file"):
        cells += [f"{np.median(times[way]):,.1f}", f"{np.median(times['peer'] / times[way]):.1f}"]

    audio = noisy_speech(COMMAND_SECONDS, channels=len(enhancer.info.inputs))
    soundfile.write(folder / "in.wav", audio, RATE)
    command = COMMAND_SECONDS / median_seconds(enhance_command(name, folder, folder / "in.wav"))
    return [*cells, f"{np.median(times['onnx']):,.0f}", f"{command:,.0f}", f"{first_build:.1f}"]


@click.command(help=__doc__)
@click.argument("gtcrn", type=click.Path(path_type=Path))
@click.option("--model", multiple=True, help="By default all.")
def main(gtcrn: Path, model: tuple[str, ...]) -> None:
    graph = OnnxPeer(gtcrn)
    peer = Contender(graph.run, list(noise(HOPS_IN_A_TURN, *graph.signal.shape)))
    print(f"| {' | '.join(HEADINGS)} |\n| --- |{' ---: |' * (len(HEADINGS) - 1)}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        for name in model or [*pretrained.names(), "tango-tiny/ear"]:
            print(f"| {' | '.join(row(name, peer, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
