"""Time a model through the command, Python and C, on short and long inputs.

Prints a Markdown table of wall times, so run it on an idle machine. It takes about two minutes
and 2 GB of temporary space. For the comparison with a peer, see `se bench`.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import typer

import se_core
from se_core import Enhancer, pretrained
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

SE = [sys.executable, "-m", "se_core.cli"]
CORPUS = Path(se_core.__file__).with_name("demo_corpus")
HOUR, CLIP, CLIPS = 3600, 5, 1000  # seconds, seconds, files


def report(case: str, audio_seconds: float, job: Callable[[], object], repeats: int = 1) -> None:
    """Print one row, with the median time of `job`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    seconds = float(np.median(times))
    print(f"| {case} | {seconds:.3g} | {audio_seconds / seconds:,.0f} |", flush=True)


def noisy_speech(seconds: int, rate: int = RATE, channels: int = 1) -> Samples:
    """The demo corpus's test speech with noise. Other rates only relabel it, at equal cost."""
    paths = sorted((CORPUS / "speech" / "test").rglob("*.*"))
    speech = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])
    noisy = speech + 0.01 * np.random.default_rng(0).standard_normal(len(speech), np.float32)
    shape = (seconds * rate,) if channels == 1 else (seconds * rate, channels)
    return np.resize(noisy, shape)


def time_the_command(model: str, folder: Path) -> None:
    def enhance(source: Path, *options: str) -> Callable[[], object]:
        command = [*SE, "enhance", source, folder / f"out{source.suffix}", "--overwrite"]
        environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
        command += ["--model", model, *options]
        return partial(subprocess.run, command, env=environment, check=True, capture_output=True)

    def wav(name: str, samples: Samples, rate: int = RATE) -> Path:
        soundfile.write(folder / name, samples, rate)
        return folder / name

    clip = wav("clip.wav", noisy_speech(CLIP))
    report("`se enhance`, 5 s, with the first build", CLIP, enhance(clip))
    report("`se enhance`, 5 s", CLIP, enhance(clip), repeats=5)
    report("`se enhance`, 5 s, on ONNX Runtime", CLIP, enhance(clip, "--engine", "onnx"), 3)
    long = wav("long.wav", noisy_speech(HOUR))
    report("`se enhance`, 1 h", HOUR, enhance(long))
    long = wav("long.wav", np.pad(noisy_speech(CLIP), (0, (HOUR - CLIP) * RATE)))
    report("`se enhance`, 1 h that falls silent after 5 s", HOUR, enhance(long))
    long = wav("long.wav", noisy_speech(HOUR, 48000, channels=2), 48000)
    report("`se enhance`, 1 h of 48 kHz stereo", HOUR, enhance(long))

    (folder / "clips").mkdir()
    audio = noisy_speech(CLIP * CLIPS)
    for index, samples in enumerate(np.split(audio, CLIPS)):
        wav(f"clips/{index}.wav", samples)
    for jobs, threads in (("1", "one thread"), ("2", "two threads")):
        job = enhance(folder / "clips", "--jobs", jobs)
        report(f"`se enhance`, 1,000 files of 5 s, {threads}", CLIP * CLIPS, job)
    report(
        "`se enhance`, the same audio in one file", CLIP * CLIPS, enhance(wav("long.wav", audio))
    )


def time_python(model: str) -> None:
    enhancer = Enhancer.load(model)

    def stream(blocks: Samples, rate: int, enhancer: Enhancer = enhancer) -> None:
        process = enhancer.stream(rate).process
        for block in blocks:
            process(block)

    second, long = noisy_speech(1), noisy_speech(600)
    report("`enhance`, 1 s", 1, lambda: enhancer.enhance(second, RATE), repeats=101)
    report("`enhance`, 10 min", 600, lambda: enhancer.enhance(long, RATE), repeats=5)
    with ThreadPoolExecutor(2) as pool:
        report(
            "`enhance`, 10 min in each of two threads",
            1200,
            lambda: list(pool.map(enhancer.enhance, [long, long], [RATE, RATE])),
            repeats=5,
        )
    hops = noisy_speech(64).reshape(-1, enhancer.info.hop)
    report("`Stream.process`, 64 s in hops", 64, partial(stream, hops, RATE), repeats=5)
    on_onnx = partial(stream, hops, RATE, Enhancer.load(model, engine="onnx"))
    report("`Stream.process`, the same on ONNX Runtime", 64, on_onnx)
    blocks = noisy_speech(64, 48000).reshape(-1, 480)
    report("`Stream.process`, 64 s of 48 kHz in 10 ms", 64, partial(stream, blocks, 48000), 3)


def time_c(model: str, folder: Path) -> None:
    run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    run([*SE, "export", str(pretrained.locate(model).resolve()), "c", "--prefix", "model"])

    def example(source: Path) -> None:
        with source.open("rb") as pcm:
            run(["c/model_example"], stdin=pcm)

    lengths = {"5 s": CLIP, "10 min": 600}
    for label, seconds in lengths.items():
        (noisy_speech(seconds).clip(-1, 1) * 32767).astype(np.int16).tofile(folder / label)
    for flags in ("-O2 -march=native", "-O2", "-O2 -DMODEL_PLAIN_C"):
        run(["make", "-B", "-C", "c", f"CFLAGS={flags}"])
        for label, seconds in lengths.items():
            report(f"C example, `{flags}`, {label}", seconds, partial(example, folder / label), 3)


def main(model: str = pretrained.DEFAULT) -> None:
    print("| Case | Seconds | x real time |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        time_the_command(model, Path(folder))
        time_python(model)
        time_c(model, Path(folder))


if __name__ == "__main__":
    typer.run(main)
