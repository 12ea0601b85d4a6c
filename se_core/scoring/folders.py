"""Scoring folders of files on every core."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import joblib
import numpy as np

from se_core.errors import UserError
from se_core.scoring.metrics import choose_metrics, measure
from se_core.scoring.pairing import pair_folders
from se_core.scoring.scores import NOISY, FileScores, Scores, Summary
from se_core.scoring.signals import RATE, Signal, align, load
from se_core.terminal import track


def score_folders(
    estimates: Mapping[str, Path],
    reference: Path | None = None,
    noisy: Path | None = None,
    metrics: Iterable[str] | None = None,
    jobs: int | None = None,
) -> Scores:
    """Score each system's folder, and the noisy input, on the recordings that all folders have.

    Without `metrics`, all that can be computed are. Without `jobs`, every core is used.
    """
    if not estimates or NOISY in estimates:
        raise UserError(
            f"The systems to score are {list(estimates)}. Give at least one, "
            f"and keep the name {NOISY!r} for the unprocessed input."
        )
    names = choose_metrics(metrics, has_reference=reference is not None)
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
        joblib.delayed(_score_file)(file, names, cores // workers) for file in files
    )
    shown = track(results, "Scoring", len(files))
    return Scores(list(folders), names, list(shown), pairing.unpaired)


def _score_file(file: FileScores, metrics: list[str], threads: int) -> FileScores:
    """Fill in `file`. Audio that cannot be used leaves missing values and a line in `problems`."""
    file.systems = {system: dict.fromkeys(metrics) for system in file.paths}
    try:
        reference = load(file.reference) if file.reference else None
    except UserError as error:
        file.problems.append(str(error))
        return file

    if reference is not None and NOISY not in file.paths:
        file.level_db = _level_db(reference)
    for system in file.paths:
        try:
            _score_system(file, system, reference, threads)
        except UserError as error:
            file.problems.append(str(error))
    return file


def _score_system(file: FileScores, system: str, reference: Signal | None, threads: int) -> None:
    estimate = load(file.paths[system])
    if reference is not None:
        estimate, reference, delay = align(estimate, reference, file.paths[system])
        if delay:
            file.delays_ms[system] = 1000 * delay / RATE
    file.systems[system] = _measure_channels(estimate, reference, [*file.systems[system]], threads)
    if system == NOISY:
        file.level_db = _level_db(estimate)
        if reference is not None:
            file.snr_db = _measure_channels(estimate, reference, ["si_sdr"], threads)["si_sdr"]


def _measure_channels(
    estimate: Signal, reference: Signal | None, metrics: list[str], threads: int
) -> dict[str, float | None]:
    """The mean over the channels of (channels, samples) signals, leaving out unused channels."""
    in_use = np.flatnonzero(np.ptp(estimate if reference is None else reference, axis=1))
    channels = [
        measure(estimate[c], None if reference is None else reference[c], metrics, threads)
        for c in in_use.tolist() or [0]
    ]
    summaries = {name: Summary.of([channel[name] for channel in channels]) for name in metrics}
    return {name: None if each.missing else each.mean for name, each in summaries.items()}


def _level_db(audio: Signal) -> float | None:
    power = float(audio.var(axis=1).mean())
    return 10 * math.log10(power) if power > 0 else None
