"""Time a model through the command, Python and C, on short and long inputs.

Prints a Markdown table of wall times, so run it on an idle machine. It takes about four minutes
and 5 GB of temporary space. See also benchmark_models.py and benchmark_server.py.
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
from se_core.runtime.audio import Source
from se_core.runtime.audio.writing import create_audio
from se_core.runtime.engine import Samples

SE = [sys.executable, "-m", "se_core.cli"]
CORPUS = Path(se_core.__file__).with_name("demo_corpus")
HOUR, SONG, CLIP = 3600, 180, 5  # seconds
CLIPS = 1000
TURNS = 5


def median_seconds(job: Callable[[], object], repeats: int = 1) -> float:
    return float(np.median(timeit.repeat(job, number=1, repeat=repeats)))


def print_row(case: str, audio_seconds: float, seconds: float) -> None:
    print(f"| {case} | {seconds:.3g} | {audio_seconds / seconds:,.0f} |", flush=True)


def report(case: str, audio_seconds: float, job: Callable[[], object], repeats: int = 1) -> None:
    print_row(case, audio_seconds, median_seconds(job, repeats))


def noisy_speech(seconds: int, rate: int = RATE, channels: int = 1) -> Samples:
    """The demo corpus's test speech with noise. Other rates only relabel it, at equal cost."""
    paths = sorted((CORPUS / "speech" / "test").rglob("*.*"))
    speech = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])
    noisy = speech + 0.01 * np.random.default_rng(0).standard_normal(len(speech), np.float32)
    shape = (seconds * rate,) if channels == 1 else (seconds * rate, channels)
    return np.resize(noisy, shape)


def enhance_command(
    model: str, folder: Path, source: Path, *options: str, jobs: int = 1
) -> Callable[[], object]:
    """Each call writes to a new place, as replacing a file makes some file systems flush it."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    options = ("--model", model, "--jobs", str(jobs), *options)

    def run() -> None:
        output = Path(tempfile.mkdtemp(dir=folder)) / source.name
        command: list[str | Path] = [*SE, "enhance", source, output, *options]
        subprocess.run(command, env=environment, check=True, capture_output=True)

    return run


def saved(path: Path, samples: Samples, rate: int = RATE) -> Path:
    channels = samples.reshape(len(samples), -1)
    source = Source(path.name, rate, channels.shape[1], len(samples), "WAV", "PCM_16", iter(()))
    with create_audio(path, source, source.channels) as writer:
        for start in range(0, len(channels), rate):
            writer.write(channels[start : start + rate])
    return path


def time_the_command(model: str, channels: int, folder: Path) -> None:
    enhance = partial(enhance_command, model, folder)
    # An hour of an array would be gigabytes.
    label, seconds = ("1 h", HOUR) if channels == 1 else ("10 min", 600)

    clip = saved(folder / "clip.wav", noisy_speech(CLIP, channels=channels))
    report("`se enhance`, 5 s, with the first build", CLIP, enhance(clip))
    report("`se enhance`, 5 s", CLIP, enhance(clip), repeats=5)
    report("`se enhance`, 5 s, on ONNX Runtime", CLIP, enhance(clip, "--engine", "onnx"), 3)
    audio = noisy_speech(seconds, channels=channels)
    report(f"`se enhance`, {label}", seconds, enhance(saved(folder / "long.wav", audio)))
    audio[CLIP * RATE :] = 0
    job = enhance(saved(folder / "long.wav", audio))
    report(f"`se enhance`, {label} that falls silent after 5 s", seconds, job)
    audio = noisy_speech(seconds, 48000, max(channels, 2))
    job = enhance(saved(folder / "long.wav", audio, 48000))
    report(f"`se enhance`, {label} of 48 kHz{' stereo' * (channels == 1)}", seconds, job)


def time_codecs(model: str, folder: Path) -> None:
    audio = noisy_speech(SONG, 48000, channels=2)
    for suffix in ("flac", "mp3", "m4a", "opus"):
        job = enhance_command(model, folder, saved(folder / f"song.{suffix}", audio, 48000), jobs=2)
        report(f"`se enhance`, 3 min of 48 kHz stereo `.{suffix}`, two threads", SONG, job)


def time_a_folder(model: str, channels: int, folder: Path) -> None:
    """The cases take turns, since their ratios matter and the machine's load drifts."""
    enhance = partial(enhance_command, model, folder)
    clips = CLIPS if channels == 1 else CLIPS // 10
    audio = noisy_speech(CLIP * clips, channels=channels)
    for index, samples in enumerate(np.split(audio, clips)):
        saved(folder / f"clips/{index}.wav", samples)
    jobs = {
        f"{clips:,} files of 5 s": enhance(folder / "clips"),
        "the same files, two threads": enhance(folder / "clips", jobs=2),
        "the same audio in one file": enhance(saved(folder / "long.wav", audio)),
    }
    turns = [[median_seconds(job) for job in jobs.values()] for _ in range(TURNS)]
    for case, seconds in zip(jobs, np.median(turns, axis=0), strict=True):
        print_row(f"`se enhance`, {case}", CLIP * clips, seconds)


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
        time_a_folder(model, channels, Path(folder))
        if channels == 1:  # an array has too many channels for most codecs
            time_codecs(model, Path(folder))
        time_python(model, channels)
        time_c(model, channels, Path(folder))


if __name__ == "__main__":
    main()
