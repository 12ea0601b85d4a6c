"""Scores of one clip. Signals are (samples,) arrays at 16 kHz, aligned and equally long."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from se_core.errors import UserError

RATE = 16000
Signal = NDArray[np.floating]

# PESQ's C code overruns its arrays beyond 50 utterances. An utterance and the pause after it
# last at least 0.38 s, so a piece of this length cannot hold that many.
PESQ_SECONDS = 18
SI_SDR_LIMIT_DB = 100.0


def pesq(estimate: Signal, reference: Signal) -> float | None:
    """Wide-band PESQ (ITU-T P.862.2). A long clip gets the mean of its pieces with speech."""
    import pesq as library

    count = math.ceil(len(reference) / (PESQ_SECONDS * RATE))
    scores = []
    for heard, clean in zip(
        np.array_split(estimate, count), np.array_split(reference, count), strict=True
    ):
        if not clean.any():
            continue
        score = library.pesq(RATE, clean, heard, "wb", on_error=library.PesqError.RETURN_VALUES)
        if score == library.PesqError.NO_UTTERANCES_DETECTED:
            continue
        if not score > 0:  # an error code, or NaN for a silent estimate
            return None
        scores.append(score)
    return float(np.mean(scores)) if scores else None


def _intelligibility(estimate: Signal, reference: Signal, extended: bool) -> float | None:
    import pystoi

    if len(reference) <= 0.41 * RATE:
        return None
    # ESTOI dithers with NumPy's global generator, which belongs to the caller.
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    try:
        score = pystoi.stoi(reference, estimate, RATE, extended)
    finally:
        np.random.set_state(state)  # noqa: NPY002
    return None if score == 1e-5 else float(score)  # pystoi's value for too little speech


def stoi(estimate: Signal, reference: Signal) -> float | None:
    return _intelligibility(estimate, reference, extended=False)


def estoi(estimate: Signal, reference: Signal) -> float | None:
    return _intelligibility(estimate, reference, extended=True)


def si_sdr(estimate: Signal, reference: Signal) -> float | None:
    """Scale-invariant signal-to-distortion ratio in dB, with the means removed."""
    estimate = estimate - estimate.mean(dtype=np.float64)
    reference = reference - reference.mean(dtype=np.float64)
    target = reference * (estimate @ reference) / (reference @ reference)
    wanted, unwanted = target @ target, np.sum((estimate - target) ** 2)
    floor = (wanted + unwanted) * 10 ** (-SI_SDR_LIMIT_DB / 10)
    return 10 * math.log10(max(wanted, floor) / max(unwanted, floor))


METRICS: dict[str, Callable[[Signal, Signal], float | None]] = {
    "pesq": pesq,
    "stoi": stoi,
    "estoi": estoi,
    "si_sdr": si_sdr,
}


def measure(estimate: Signal, reference: Signal, names: Iterable[str]) -> dict[str, float | None]:
    """Score `estimate` against `reference`. A metric that is undefined on the clip is None."""
    if estimate.ndim != 1 or estimate.shape != reference.shape:
        raise UserError(
            f"Cannot score shape {estimate.shape} against {reference.shape}. "
            "Pass two (samples,) arrays of equal length."
        )
    usable = all(len(x) and np.isfinite(x).all() and np.ptp(x) > 0 for x in (estimate, reference))
    return {name: METRICS[name](estimate, reference) if usable else None for name in names}
