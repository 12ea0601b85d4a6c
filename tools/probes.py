"""How a model does on input that its plain test pairs do not show."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

from se_core import Enhancer
from se_core.data.corpora import find_test_pairs
from se_core.scoring.metrics import measure
from se_core.scoring.pairing import pair_folders
from se_core.scoring.scores import Summary
from se_core.scoring.signals import RATE, Signal, loudest, read

PAIRS = 45


class Case(NamedTuple):
    """Signals are (channels, samples)."""

    clean: Signal
    noisy: Signal
    rate: int = RATE


def resampled(audio: Signal, rate: int, new_rate: int) -> Signal:
    return np.asarray(soxr.resample(audio.T, rate, new_rate).T) if new_rate != rate else audio


def at_rate(rate: int, case: Case) -> Case:
    clean, noisy = (resampled(x, case.rate, rate) for x in (case.clean, case.noisy))
    return Case(clean, noisy, rate)


def at_snr(snr_db: float, case: Case) -> Case:
    noise = case.noisy - case.clean
    gain = case.clean.std() / noise.std() * 10 ** (-snr_db / 20)
    return Case(case.clean, case.clean + gain * noise)


def two_seconds(case: Case) -> Case:
    stretch = loudest(case.clean, seconds=2)
    return Case(case.clean[:, stretch], case.noisy[:, stretch])


def quieter(case: Case) -> Case:
    return Case(case.clean / 10, case.noisy / 10)


def last_microphone_dead(case: Case) -> Case:
    noisy = case.noisy.copy()
    noisy[-1] = 0
    return Case(case.clean, noisy)


def uneven_microphones(case: Case) -> Case:
    """The references are among the even channels, which stay as they are."""
    noisy = case.noisy.copy()
    noisy[1::2] *= 10 ** (-3 / 20)
    return Case(case.clean, noisy)


Change = Callable[[Case], Case]

ONE_MICROPHONE: dict[str, Change] = {
    "20 dB SNR": partial(at_snr, 20),
    "30 dB SNR": partial(at_snr, 30),
    "40 dB SNR": partial(at_snr, 40),
    "No noise": partial(at_snr, np.inf),
    "2 s clips": two_seconds,
    "At 8 kHz": partial(at_rate, 8000),
    "At 44.1 kHz": partial(at_rate, 44_100),
    "Through 48 kHz and back": lambda case: at_rate(RATE, at_rate(48_000, case)),
}
ARRAY: dict[str, Change] = {
    "Unchanged": lambda case: case,
    "2 s clips": two_seconds,
    "20 dB quieter": quieter,
    "At 8 kHz": partial(at_rate, 8000),
    "Every second microphone 3 dB weaker": uneven_microphones,
    "The last microphone dead": last_microphone_dead,
}


def probe(enhancer: Enhancer, test: Path) -> dict[str, Any]:
    """For each case and metric, summaries of the score before and after, and of the change."""
    is_array = len(enhancer.info.inputs) > 1
    changes, metrics = (
        (ARRAY, ["si_sdr", "stoi"]) if is_array else (ONE_MICROPHONE, ["pesq", "stoi"])
    )
    groups = list(pair_folders(find_test_pairs(test)).groups.values())[:PAIRS]
    pairs = [Case(read(clean), read(noisy)) for clean, noisy in groups]

    cases = {}
    for name, change in changes.items():
        scores = np.array([_before_and_after(enhancer, change(pair), metrics) for pair in pairs])
        cases[name] = {metric: _summaries(scores[..., i]) for i, metric in enumerate(metrics)}
    return {"files": len(pairs), "cases": cases}


def _before_and_after(enhancer: Enhancer, case: Case, metrics: list[str]) -> Signal:
    """(2, metrics), NaN where undefined."""
    sides = case.noisy[enhancer.info.references], enhancer.enhance(case.noisy.T, case.rate).T
    clean, *heard = (resampled(x, case.rate, RATE) for x in (case.clean, *sides))
    return np.array([list(measure(x, clean, metrics).values()) for x in heard], float)


def _summaries(scores: Signal) -> dict[str, Any]:
    before, after = scores.T
    columns = {"before": before, "after": after, "change": after - before}
    return {
        name: asdict(Summary.of([None if np.isnan(x) else float(x) for x in values]))
        for name, values in columns.items()
    }
