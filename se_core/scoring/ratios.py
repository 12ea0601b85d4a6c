"""Scale-invariant ratios in dB (Le Roux et al. 2019), of (samples,) signals less their means."""

import math

import numpy as np

from se_core.scoring.signals import Signal

LIMIT_DB = 100.0
FLOOR = 10 ** (-LIMIT_DB / 10)


def to_distortion(estimate: Signal, reference: Signal) -> float:
    """SI-SDR: the estimate's part along the reference, over all the rest."""
    estimate, reference = (x - x.mean() for x in (estimate, reference))
    target, total = _energy_along(estimate, reference), _dot(estimate, estimate)
    return _decibels(target, total - target, total)


def to_interference_and_artefacts(
    estimate: Signal, reference: Signal, noisy: Signal
) -> tuple[float, float]:
    """SI-SIR and SI-SAR. They split the distortion into what the input explains and the rest."""
    is_unprocessed = np.array_equal(estimate, noisy)
    estimate, reference, noisy = (
        x - x.mean(dtype=np.float64) for x in (estimate, reference, noisy)
    )
    noise = noisy - reference * (_dot(noisy, reference) / _dot(reference, reference))
    has_noise = _dot(noise, noise) > FLOOR * _dot(noisy, noisy)

    target, total = _energy_along(estimate, reference), _dot(estimate, estimate)
    interference = _energy_along(estimate, noise) if has_noise else 0
    return (
        _decibels(target, interference, total) if has_noise else math.nan,
        math.nan if is_unprocessed else _decibels(target, total - target - interference, total),
    )


def _energy_along(signal: Signal, direction: Signal) -> float:
    return _dot(signal, direction) ** 2 / _dot(direction, direction)


def _decibels(wanted: float, unwanted: float, total: float) -> float:
    return 10 * math.log10(max(wanted, FLOOR * total) / max(unwanted, FLOOR * total))


def _dot(first: Signal, second: Signal) -> float:
    """In double precision, without copies of signals that may last hours."""
    return float(np.einsum("i,i", first, second, dtype=np.float64))
