"""Time a model through the command, Python and C, on short and long inputs.

Prints a Markdown table of wall times, so run it on an idle machine. It takes about two minutes
and 2 GB of temporary space. See also benchmark_models.py and benchmark_server.py.
"""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np
import soundfile

import se_core
from se_core import Enhancer, pretrained
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

SE = [sys.executable, "-m", "se_core.cli"]
CORPUS = Path(se_core.__file__).with_name("demo_corpus")
HOUR, CLIP, CLIPS = 3600, 5, 1000  # seconds, seconds, files


def median_seconds(job: Callable[[], object], repeats: int = 1) -> float:
    return float(np.median(timeit.repeat(job, number=1, repeat=repeats)))


def report(case: str, audio_seconds: float, job: Callable[[], object], repeats: int = 1) -> None:
    seconds = median_seconds(job, repeats)
    print(f"| {case} | {seconds:.3g} | {audio_seconds / seconds:,.0f} |", flush=True)


def noisy_speech(seconds: int, rate: int = RATE, channels: int = 1) -> Samples:
    """The demo corpus's test speech with noise. Other rates only relabel it, at equal cost."""
    paths = sorted((CORPUS / "speech" / "test").rglob("*.*"))
    speech = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])
    noisy = speech + 0.01 * np.random.default_rng(0).standard_normal(len(speech), np.float32)
    shape = (seconds * rate,) if channels == 1 else (seconds * rate, channels)
    return np.resize(noisy, shape)


def enhance_command(model: str, folder: Path, source: Path, *options: str) -> Callable[[], object]:
    command = [*SE, "enhance", source, folder / f"out{source.suffix}", "--overwrite"]
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    command += ["--model", model, *options]
    return partial(subprocess.run, command, env=environment, check=True, capture_output=True)


def time_the_command(model: str, channels: int, folder: Path) -> None:
    enhance = partial(enhance_command, model, folder)
    speech = partial(noisy_speech, channels=channels)
    # An hour of an array would be gigabytes.
    label, seconds, clips = ("1 h", HOUR, CLIPS) if channels == 1 else ("10 min", 600, CLIPS // 10)

    def wav(name: str, samples: Samples, rate: int = RATE) -> Path:
        soundfile.write(folder / name, samples, rate)
        return folder / name

    clip = wav("clip.wav", speech(CLIP))
    report("`se enhance`, 5 s, with the first build", CLIP, enhance(clip))
    report("`se enhance`, 5 s", CLIP, enhance(clip), repeats=5)
    report("`se enhance`, 5 s, on ONNX Runtime", CLIP, enhance(clip, "--engine", "onnx"), 3)
    audio = speech(seconds)
    report(f"`se enhance`, {label}", seconds, enhance(wav("long.wav", audio)))
    audio[CLIP * RATE :] = 0
    job = enhance(wav("long.wav", audio))
    report(f"`se enhance`, {label} that falls silent after 5 s", seconds, job)
    job = enhance(wav("long.wav", noisy_speech(seconds, 48000, max(channels, 2)), 48000))
    report(f"`se enhance`, {label} of 48 kHz{' stereo' * (channels == 1)}", seconds, job)

    (folder / "clips").mkdir()
    audio = speech(CLIP * clips)
    for index, samples in enumerate(np.split(audio, clips)):
        wav(f"clips/{index}.wav", samples)
    for jobs, threads in (("1", "one thread"), ("2", "two threads")):
        job = enhance(folder / "clips", "--jobs", jobs)
        report(f"`se enhance`, {clips:,} files of 5 s, {threads}", CLIP * clips, job)
    job = enhance(wav("long.wav", audio))
    report("`se enhance`, the same audio in one file", CLIP * clips, job)


def time_python(model: str, channels: int) -> None:
    enhancer, speech = Enhancer.load(model), partial(noisy_speech, channels=channels)

    def stream(blocks: list[Samples], rate: int, enhancer: Enhancer = enhancer) -> None:
        process = enhancer.stream(rate).process
        for block in blocks:
            process(block)

    second, long = speech(1), speech(600)
    report("`enhance`, 1 s", 1, lambda: enhancer.enhance(second, RATE), repeats=101)
    report("`enhance`, 10 min", 600, lambda: enhancer.enhance(long, RATE), repeats=5)
    with ThreadPoolExecutor(2) as pool:
        report(
            "`enhance`, 10 min in each of two threads",
            1200,
            lambda: list(pool.map(enhancer.enhance, [long, long], [RATE, RATE])),
            repeats=5,
        )
    hops = np.split(speech(64), 64 * RATE // enhancer.info.hop)
    report("`Stream.process`, 64 s in hops", 64, partial(stream, hops, RATE), repeats=5)
    on_onnx = partial(stream, hops, RATE, Enhancer.load(model, engine="onnx"))
    report("`Stream.process`, the same on ONNX Runtime", 64, on_onnx)
    blocks = np.split(speech(64, 48000), 6400)
    report("`Stream.process`, 64 s of 48 kHz in 10 ms", 64, partial(stream, blocks, 48000), 3)


def time_c(model: str, channels: int, folder: Path) -> None:
    run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    run([*SE, "export", str(pretrained.locate(model).resolve()), "c", "--prefix", "model"])

    def example(source: Path) -> None:
        with source.open("rb") as pcm:
            run(["c/model_example"], stdin=pcm)

    lengths = {"5 s": CLIP, "10 min": 600}
    for label, seconds in lengths.items():
        pcm = noisy_speech(seconds, channels=channels).clip(-1, 1) * 32767
        pcm.astype(np.int16).tofile(folder / label)
    for flags in ("-O2 -march=native", "-O2", "-O2 -DMODEL_PLAIN_C"):
        run(["make", "-B", "-C", "c", f"CFLAGS={flags}"])
        for label, seconds in lengths.items():
            report(f"C example, `{flags}`, {label}", seconds, partial(example, folder / label), 3)


@click.command(help=__doc__)
@click.option("--model", default=pretrained.DEFAULT, show_default=True)
def main(model: str) -> None:
    channels = len(Enhancer.load(model).info.inputs)
    print("| Case | Seconds | x real time |\n| --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        time_the_command(model, channels, Path(folder))
        time_python(model, channels)
        time_c(model, channels, Path(folder))


if __name__ == "__main__":
    main()
