"""Scoring folders of files on every core."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import joblib
import numpy as np

from se_core.errors import UserError
from se_core.scoring.metrics import METRICS, choose_metrics, measure, measure_channels
from se_core.scoring.pairing import pair_folders
from se_core.scoring.scores import EARS, NOISY, FileScores, Scores
from se_core.scoring.signals import RATE, Signal, align, at_references, load
from se_core.terminal import track

# How many times better than none a delay must fit to be taken out. Against an array's reference,
# which may be the direct sound alone, a reflection can fit a little better than the truth.
DELAY_MARGIN, ARRAY_DELAY_MARGIN = 1.02, 2.0


def score_folders(
    estimates: Mapping[str, Path],
    reference: Path | None = None,
    noisy: Path | None = None,
    metrics: Iterable[str] | None = None,
    jobs: int | None = None,
    reference_channels: Sequence[int] | None = None,
) -> Scores:
    """Score each system's folder, and the noisy input, on the recordings that all folders have.

    Without `metrics`, the defaults are computed. Without `jobs`, every core is used.
    `reference_channels` are the microphones of an array at which the reference was taken.
    """
    if not estimates or NOISY in estimates:
        raise UserError(
            f"The systems to score are {list(estimates)}. Give at least one, "
            f"and keep the name {NOISY!r} for the unprocessed input."
        )
    names = choose_metrics(metrics, reference is not None, noisy is not None)
    folders = {**({NOISY: noisy} if noisy else {}), **estimates}
    pairing = pair_folders([*folders.values(), *([reference] if reference else [])])
    files = [
        FileScores(name, dict(zip(folders, paths, strict=False)), paths[-1] if reference else None)
        for name, paths in pairing.groups.items()
    ]

    # With fewer files than cores, DNSMOS's threads take the rest.
    cores = jobs or joblib.cpu_count()
    workers = min(cores, len(files))
    results = joblib.Parallel(workers, return_as="generator")(
        joblib.delayed(_score_file)(file, names, reference_channels, cores // workers)
        for file in files
    )
    shown = track(results, "Scoring", len(files))
    return Scores(list(folders), names, list(shown), pairing.unpaired, reference_channels)


def _score_file(
    file: FileScores, metrics: list[str], reference_channels: Sequence[int] | None, threads: int
) -> FileScores:
    """Fill in `file`. Audio that cannot be used leaves missing values and a line in `problems`."""
    file.systems = {system: dict.fromkeys(metrics) for system in file.paths}
    try:
        recording = _Recording(file, metrics, reference_channels, threads)
    except UserError as error:
        file.problems.append(str(error))
        return file

    for system in file.paths:
        try:
            recording.score(system)
        except UserError as error:
            file.problems.append(str(error))
    return file


class _Recording:
    """Scores a recording's systems in turn. The input comes first, since the others need it."""

    def __init__(
        self, file: FileScores, metrics: list[str], chosen: Sequence[int] | None, threads: int
    ) -> None:
        self.file, self.metrics, self.chosen, self.threads = file, metrics, chosen, threads
        self.reference = load(file.reference) if file.reference else None
        self.noisy: Signal | None = None  # lined up with the reference, if a metric needs it
        self.delay_margin = DELAY_MARGIN
        if self.reference is not None and NOISY not in file.paths:
            file.level_db = _level_db(self.reference)

    def score(self, system: str) -> None:
        path = self.file.paths[system]
        whole = load(path)
        estimate = at_references(whole, self.reference, self.chosen, path)
        is_array = len(estimate) < len(whole)
        if is_array:
            self.delay_margin = ARRAY_DELAY_MARGIN

        reference, start = None, 0
        if self.reference is not None:
            margin = math.inf if is_array and system == NOISY else self.delay_margin
            estimate, reference, delay = align(estimate, self.reference, path, margin)
            start = max(-delay, 0)
            if delay:
                self.file.delays_ms[system] = 1000 * delay / RATE
        stretch = slice(start, start + estimate.shape[1])  # of the reference
        if system == NOISY:
            self._take_input(estimate, reference, stretch)
        self._measure(system, estimate, reference, stretch)

    def _take_input(self, noisy: Signal, reference: Signal | None, stretch: slice) -> None:
        self.file.level_db = _level_db(noisy)
        if self.reference is None:
            return
        self.file.snr_db = measure(noisy, reference, ["si_sdr"])["si_sdr"]
        if any(METRICS[name].needs_noisy for name in self.metrics):
            # Where the input falls short of the reference, there is no noise to find.
            self.noisy = np.tile(self.reference, (len(noisy) // len(self.reference), 1))
            self.noisy[:, stretch] = noisy

    def _measure(
        self, system: str, estimate: Signal, reference: Signal | None, stretch: slice
    ) -> None:
        noisy = np.broadcast_to(np.nan, estimate.shape)  # leaves SI-SIR and SI-SAR missing
        if self.noisy is not None and len(self.noisy) in (1, len(estimate)):
            noisy = np.broadcast_to(self.noisy[:, stretch], estimate.shape)
        mean, channels = measure_channels(estimate, reference, self.metrics, self.threads, noisy)
        self.file.systems[system] = mean
        if self.reference is not None and len(self.reference) == len(EARS):
            self.file.ears[system] = channels


def _level_db(audio: Signal) -> float | None:
    power = float(audio.var(axis=1).mean())
    return 10 * math.log10(power) if power > 0 else None
