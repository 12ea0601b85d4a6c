"""Scores of one clip. Signals are (samples,) arrays at 16 kHz, aligned and equally long.

To add a metric, write its function and give it a line in METRICS.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from se_core.errors import UserError
from se_core.scoring.signals import RATE, Signal, power_spectrogram

# PESQ's C code overruns its arrays beyond 50 utterances. An utterance and the pause after it
# last at least 0.38 s, so a piece of this length cannot hold that many.
PESQ_SECONDS = 18
# pystoi's ESTOI needs about 2 MB for each second.
STOI_SECONDS = 60
SI_SDR_LIMIT_DB = 100.0
# A frame this far below the reference's loud frames is a pause.
SPEECH_RANGE_DB = 30
# A frame of speech that has lost this much counts as lost.
LOST_DB = 10
FRAME = 512


@dataclass(frozen=True)
class Clip:
    """What a metric gets. `reference` is empty where there is none."""

    estimate: Signal
    reference: Signal
    threads: int = 1

    def pieces(self, seconds: int) -> list[tuple[Signal, Signal]]:
        """Equal (estimate, reference) pieces of at most this length, without the silent ones."""
        count = math.ceil(len(self.reference) / (seconds * RATE))
        estimates, references = (np.array_split(x, count) for x in (self.estimate, self.reference))
        silence = max(piece.var() for piece in references) * 1e-4
        return [pair for pair in zip(estimates, references, strict=True) if pair[1].var() > silence]


def pesq(clip: Clip) -> float:
    """Wide-band PESQ (ITU-T P.862.2)."""
    from pesq import PesqError, pesq

    scores = []
    for estimate, reference in clip.pieces(PESQ_SECONDS):
        if _is_silent(estimate):  # leaving the piece out would reward muting
            return math.nan
        score = pesq(RATE, reference, estimate, "wb", on_error=PesqError.RETURN_VALUES)
        if score != PesqError.NO_UTTERANCES_DETECTED:
            scores.append(score if score > 0 else math.nan)  # other errors are negative too
    return _mean(scores)


def stoi(clip: Clip, extended: bool = False) -> float:
    """Short-time objective intelligibility."""
    if len(clip.reference) < FRAME or _is_silent(clip.estimate):
        return math.nan
    scores = [_pystoi(*piece, extended) for piece in clip.pieces(STOI_SECONDS)]
    return _mean([score for score in scores if score is not None])


def _pystoi(estimate: Signal, reference: Signal, extended: bool) -> float | None:
    import pystoi

    # ESTOI dithers with NumPy's global generator, which belongs to the caller.
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    try:
        # With under 0.4 s of speech, pystoi warns and makes up a score.
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            return float(pystoi.stoi(reference, estimate, RATE, extended))
    except RuntimeWarning:
        return None
    finally:
        np.random.set_state(state)  # noqa: NPY002


def estoi(clip: Clip) -> float:
    return stoi(clip, extended=True)


def si_sdr(clip: Clip) -> float:
    """Scale-invariant signal-to-distortion ratio in dB, with the means removed."""
    if _is_silent(clip.estimate):
        return math.nan
    estimate, reference = (x - x.mean() for x in (clip.estimate, clip.reference))
    wanted = _dot(estimate, reference) ** 2 / _dot(reference, reference)
    unwanted = _dot(estimate, estimate) - wanted
    floor = (wanted + unwanted) * 10 ** (-SI_SDR_LIMIT_DB / 10)
    return 10 * math.log10(max(wanted, floor) / max(unwanted, floor))


def _dot(first: Signal, second: Signal) -> float:
    """In double precision, without copies of signals that may last hours."""
    return float(np.einsum("i,i", first, second, dtype=np.float64))


def speech_lost(clip: Clip) -> float:
    """The percentage of speech frames that the estimate all but removed.

    A bin keeps at most the reference's power, so noise in other bins cannot stand in for speech.
    """
    if len(clip.reference) < FRAME:
        return math.nan
    spoken, kept = [], []
    for estimate, reference in clip.pieces(STOI_SECONDS):
        clean = _frame_powers(reference)
        spoken.append(clean.sum(axis=1))
        kept.append(np.minimum(_frame_powers(estimate), clean).sum(axis=1))
    power, kept_power = np.concatenate(spoken), np.concatenate(kept)
    is_speech = power > np.percentile(power, 99) * 10 ** (-SPEECH_RANGE_DB / 10)
    is_lost = kept_power < power * 10 ** (-LOST_DB / 10)
    return 100 * _mean(is_lost[is_speech].tolist())


def _frame_powers(signal: Signal) -> Signal:
    """(frames, bins) from 94 Hz up. Removing an offset or rumble is no loss of speech."""
    return power_spectrogram(signal, FRAME, FRAME // 2)[:, 3:]


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else math.nan


def dnsmos_p835(clip: Clip) -> tuple[float, ...]:
    from se_core.scoring import dnsmos

    return dnsmos.p835(clip.estimate, clip.threads)


def dnsmos_p808(clip: Clip) -> float:
    from se_core.scoring import dnsmos

    return dnsmos.p808(clip.estimate, clip.threads)


@dataclass(frozen=True)
class Metric:
    """A column of the table. `function` gives NaN where it is undefined."""

    label: str
    function: Callable[[Clip], float | tuple[float, ...]]
    part: int = 0  # which value, for a function that gives several
    digits: int = 2
    needs_reference: bool = True
    higher_is_better: bool = True


METRICS = {
    "pesq": Metric("PESQ", pesq),
    "stoi": Metric("STOI", stoi, digits=3),
    "estoi": Metric("ESTOI", estoi, digits=3),
    "si_sdr": Metric("SI-SDR (dB)", si_sdr),
    "speech_lost": Metric("Speech lost (%)", speech_lost, digits=1, higher_is_better=False),
    "dnsmos_sig": Metric("DNSMOS SIG", dnsmos_p835, part=0, needs_reference=False),
    "dnsmos_bak": Metric("DNSMOS BAK", dnsmos_p835, part=1, needs_reference=False),
    "dnsmos_ovrl": Metric("DNSMOS OVRL", dnsmos_p835, part=2, needs_reference=False),
    "dnsmos_p808": Metric("DNSMOS P.808", dnsmos_p808, needs_reference=False),
}


def choose_metrics(names: Iterable[str] | None, has_reference: bool = True) -> list[str]:
    """Checked names, with "dnsmos" spelt out. None chooses all that can be computed."""
    possible = [name for name in METRICS if has_reference or not METRICS[name].needs_reference]
    chosen = []
    for name in possible if names is None else names:
        if name == "dnsmos":
            chosen += [known for known in METRICS if known.startswith("dnsmos_")]
        elif name in possible:
            chosen.append(name)
        elif name in METRICS:
            raise UserError(f"{name} needs clean speech. Give a reference, or choose dnsmos.")
        else:
            raise UserError(
                f"No metric is named {name!r}. Choose from dnsmos, {', '.join(METRICS)}."
            )
    if not chosen:
        raise UserError(f"The list of metrics is empty. Choose from {', '.join(possible)}.")
    return list(dict.fromkeys(chosen))


def measure(
    estimate: Signal, reference: Signal | None, names: Iterable[str], threads: int = 1
) -> dict[str, float | None]:
    """Score `estimate` against `reference`. A metric that is undefined on the clip is None."""
    shapes = [signal.shape for signal in (estimate, reference) if signal is not None]
    if estimate.ndim != 1 or shapes[0] != shapes[-1]:
        raise UserError(f"Cannot score shapes {shapes}. Pass (samples,) arrays of equal length.")
    clip = Clip(estimate, np.empty(0) if reference is None else reference, threads)
    has_estimate = _is_finite(clip.estimate)
    has_speech = _is_finite(clip.reference) and not _is_silent(clip.reference)
    run_once = cache(lambda function: np.atleast_1d(function(clip)))

    scores: dict[str, float | None] = {}
    for name in choose_metrics(names, reference is not None):
        metric = METRICS[name]
        defined = has_estimate and (has_speech or not metric.needs_reference)
        value = float(run_once(metric.function)[metric.part]) if defined else math.nan
        scores[name] = value if math.isfinite(value) else None
    return scores


def _is_silent(signal: Signal) -> bool:
    return bool(np.ptp(signal) < 1e-12)


def _is_finite(signal: Signal) -> bool:
    return len(signal) > 0 and bool(np.isfinite(signal).all())
