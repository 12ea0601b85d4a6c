"""The best and worst files of a report, to look at and to listen to."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soundfile
from matplotlib.image import imsave

from se_core.scoring.metrics import METRICS
from se_core.scoring.scores import NOISY, FileScores, Scores
from se_core.scoring.signals import RATE, Signal, at_references, load, loudest, power_spectrogram

EXAMPLES_AT_EACH_END = 3
EXCERPT_SECONDS = 10
# The input and the first few systems. Each track adds about 1 MB to the page.
MOST_SYSTEMS = 5
SHOWN_RANGE_DB = 75
FFT = 512
HOP = 192


@dataclass(frozen=True)
class Track:
    system: str | None  # None for the clean reference
    jpeg: bytes
    flac: bytes


@dataclass(frozen=True)
class Example:
    file: FileScores
    start_seconds: float
    stop_seconds: float
    tracks: list[Track]


def ranking_metric(scores: Scores) -> str:
    """The one that comes closest to overall quality."""
    return next(
        m for m in ("pesq", "dnsmos_ovrl", "si_sdr", *scores.metrics) if m in scores.metrics
    )


def worst_and_best(scores: Scores) -> tuple[list[Example], list[Example]]:
    """By the first system's gain over the input, or by its score where there is no input."""
    metric = ranking_metric(scores)
    ranked = scores.ranked(scores.enhancers[0], metric, NOISY if NOISY in scores.systems else None)
    files = [file for _, file in ranked if not file.problems]
    if not METRICS[metric].higher_is_better:
        files.reverse()
    worst = files[: min(EXAMPLES_AT_EACH_END, len(files) // 2)]
    best = files[len(worst) :][::-1][:EXAMPLES_AT_EACH_END]
    examples = [_example(file, scores.reference_channels) for file in worst + best]
    return examples[: len(worst)], examples[len(worst) :]


def _example(file: FileScores, reference_channels: Sequence[int] | None) -> Example:
    """The loudest stretch and channel, with one gain and one colour scale for all its tracks."""
    reference = load(file.reference) if file.reference else None
    audio: dict[str | None, Signal] = {
        system: at_references(load(path), reference, reference_channels, path)
        for system, path in list(file.paths.items())[:MOST_SYSTEMS]
    }
    guide = next(iter(audio.values())) if reference is None else reference
    if reference is not None:
        audio[None] = reference
    stretch = loudest(guide, EXCERPT_SECONDS)
    channel = int(guide[:, stretch].var(axis=1).argmax())

    def excerpt(audio: Signal) -> Signal:
        samples = audio[min(channel, len(audio) - 1), stretch]
        return np.pad(samples, (0, max(FFT - len(samples), 0)))

    signals = {system: excerpt(whole) for system, whole in audio.items()}
    gain = 0.9 / max(1e-9, *(float(np.abs(signal).max()) for signal in signals.values()))
    images = {system: _decibels(gain * signal) for system, signal in signals.items()}
    top = max(0.0, *(float(image.max()) for image in images.values()))  # silence is black
    tracks = [Track(s, _jpeg(images[s], top), _flac(gain * signals[s])) for s in signals]
    return Example(file, stretch.start / RATE, stretch.stop / RATE, tracks)


def _decibels(signal: Signal) -> Signal:
    """(bins, frames)"""
    return np.asarray(10 * np.log10(power_spectrogram(signal, FFT, HOP).T + 1e-20))


def _jpeg(image: Signal, top: float) -> bytes:
    out = io.BytesIO()
    imsave(out, image, top - SHOWN_RANGE_DB, top, cmap="magma", format="jpeg", origin="lower")
    return out.getvalue()


def _flac(signal: Signal) -> bytes:
    """Lossless, so that every flaw one hears is the system's."""
    out = io.BytesIO()
    soundfile.write(out, signal, RATE, format="FLAC")
    return out.getvalue()
