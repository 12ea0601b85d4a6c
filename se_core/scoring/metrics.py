"""Scores of one clip. Signals are at 16 kHz, aligned and equally long.

To add a metric, write its function and give it a line in METRICS.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from se_core.errors import UserError
from se_core.scoring import cues, ratios
from se_core.scoring.signals import RATE, Signal, power_spectrogram
from se_core.scoring.stoi import intelligibility

# PESQ's C code overruns its arrays beyond 50 utterances. An utterance and the pause after it
# last at least 0.38 s, so a piece of this length cannot hold that many.
PESQ_SECONDS = 18
# Metrics that hold a spectrogram take a long file in pieces of this length.
PIECE_SECONDS = 60
# A frame this far below the reference's loud frames is a pause.
SPEECH_RANGE_DB = 30
# A frame of speech that has lost this much counts as lost.
LOST_DB = 10
FRAME = 512
# An array with more rows than this is (samples, channels) by mistake.
MOST_CHANNELS = 1024

Values = dict[str, float | None]  # by metric; None where it is undefined


@dataclass(frozen=True)
class Clip:
    """What a metric gets: (samples,) signals, or (2, samples) if it compares the ears.

    `reference` and `noisy` are empty where there is none.
    """

    estimate: Signal
    reference: Signal
    noisy: Signal
    threads: int = 1

    def pieces(self, seconds: int) -> list[tuple[Signal, Signal]]:
        """Equal (estimate, reference) pieces of at most this length, without the silent ones."""
        count = math.ceil(self.reference.shape[-1] / (seconds * RATE))
        estimates = np.array_split(self.estimate, count, axis=-1)
        references = np.array_split(self.reference, count, axis=-1)
        silence = max(piece.var() for piece in references) * 1e-4
        return [pair for pair in zip(estimates, references, strict=True) if pair[1].var() > silence]


def pesq(clip: Clip, band: str = "wb") -> float:
    """PESQ: wide-band (ITU-T P.862.2), or with "nb" narrow-band (P.862.1)."""
    from pesq import PesqError, pesq

    scores = []
    for estimate, reference in clip.pieces(PESQ_SECONDS):
        if _is_silent(estimate):  # leaving the piece out would reward muting
            return math.nan
        score = pesq(RATE, reference, estimate, band, on_error=PesqError.RETURN_VALUES)
        if score != PesqError.NO_UTTERANCES_DETECTED:
            scores.append(score if score > 0 else math.nan)  # other errors are negative too
    return _mean(scores)


def stoi(clip: Clip, extended: bool = False) -> float:
    """Short-time objective intelligibility."""
    if _is_silent(clip.estimate):
        return math.nan
    scores = [intelligibility(*piece, extended) for piece in clip.pieces(PIECE_SECONDS)]
    return _mean([score for score in scores if not math.isnan(score)])


def si_sdr(clip: Clip) -> float:
    if _is_silent(clip.estimate):
        return math.nan
    return ratios.to_distortion(clip.estimate, clip.reference)


def si_sir_and_sar(clip: Clip) -> tuple[float, float]:
    if _is_silent(clip.estimate) or not _is_finite(clip.noisy):
        return math.nan, math.nan
    return ratios.to_interference_and_artefacts(clip.estimate, clip.reference, clip.noisy)


def cue_errors(clip: Clip) -> tuple[float, ...]:
    ears = [*clip.estimate, *clip.reference]
    if len(ears) != 4 or len(ears[0]) < FRAME or any(map(_is_silent, ears)):
        return math.nan, math.nan
    errors = [cues.cue_errors(*piece) for piece in clip.pieces(PIECE_SECONDS)]
    return tuple(np.mean(errors, axis=0))


def speech_lost(clip: Clip) -> float:
    """The percentage of speech frames that the estimate all but removed.

    A bin keeps at most the reference's power, so noise in other bins cannot stand in for speech.
    """
    if len(clip.reference) < FRAME:
        return math.nan
    spoken, kept = [], []
    for estimate, reference in clip.pieces(PIECE_SECONDS):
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
    needs_noisy: bool = False
    compares_ears: bool = False
    higher_is_better: bool = True


DEFAULT_METRICS = {
    "pesq": Metric("PESQ", pesq),
    "stoi": Metric("STOI", stoi, digits=3),
    "estoi": Metric("ESTOI", partial(stoi, extended=True), digits=3),
    "si_sdr": Metric("SI-SDR (dB)", si_sdr),
    "speech_lost": Metric("Speech lost (%)", speech_lost, digits=1, higher_is_better=False),
    "dnsmos_sig": Metric("DNSMOS SIG", dnsmos_p835, part=0, needs_reference=False),
    "dnsmos_bak": Metric("DNSMOS BAK", dnsmos_p835, part=1, needs_reference=False),
    "dnsmos_ovrl": Metric("DNSMOS OVRL", dnsmos_p835, part=2, needs_reference=False),
    "dnsmos_p808": Metric("DNSMOS P.808", dnsmos_p808, needs_reference=False),
}
METRICS = DEFAULT_METRICS | {
    "pesq_nb": Metric("PESQ-NB", partial(pesq, band="nb")),
    "si_sir": Metric("SI-SIR (dB)", si_sir_and_sar, part=0, needs_noisy=True),
    "si_sar": Metric("SI-SAR (dB)", si_sir_and_sar, part=1, needs_noisy=True),
    "ild_error": Metric(
        "ILD error (dB)", cue_errors, part=0, compares_ears=True, higher_is_better=False
    ),
    "ipd_error": Metric(
        "IPD error (°)", cue_errors, part=1, digits=1, compares_ears=True, higher_is_better=False
    ),
}


def choose_metrics(
    names: Iterable[str] | None, has_reference: bool = True, has_noisy: bool = True
) -> list[str]:
    """Checked names, with "dnsmos" spelt out. None chooses the defaults that can be computed."""
    if names is None:
        names = DEFAULT_METRICS if has_reference else ["dnsmos"]
    chosen = []
    for name in names:
        if name == "dnsmos":
            chosen += [known for known in METRICS if known.startswith("dnsmos_")]
        elif name not in METRICS:
            raise UserError(
                f"No metric is named {name!r}. Choose from dnsmos, {', '.join(METRICS)}."
            )
        elif METRICS[name].needs_reference and not has_reference:
            raise UserError(f"{name} needs clean speech. Give a reference, or choose dnsmos.")
        elif METRICS[name].needs_noisy and not has_noisy:
            raise UserError(f"{name} needs the noisy input. Give it too, or choose si_sdr.")
        else:
            chosen.append(name)
    if not chosen:
        raise UserError(f"The list of metrics is empty. Choose from {', '.join(METRICS)}.")
    return list(dict.fromkeys(chosen))


def measure(
    estimate: Signal,
    reference: Signal | None,
    names: Iterable[str],
    threads: int = 1,
    noisy: Signal | None = None,
) -> Values:
    """Score (samples,) or (channels, samples) arrays of one shape, as the mean over channels.

    `noisy` is the input at the microphones where the reference was taken.
    """
    return measure_channels(estimate, reference, names, threads, noisy)[0]


def measure_channels(
    estimate: Signal,
    reference: Signal | None,
    names: Iterable[str],
    threads: int = 1,
    noisy: Signal | None = None,
) -> tuple[Values, list[Values]]:
    """The mean over the channels that are in use, and the scores of every channel."""
    shapes = [signal.shape for signal in (estimate, reference, noisy) if signal is not None]
    has_channels_first = estimate.ndim == 2 and 0 < len(estimate) <= MOST_CHANNELS
    if len(set(shapes)) > 1 or not (estimate.ndim == 1 or has_channels_first):
        raise UserError(
            f"Cannot score shapes {shapes}. Pass (samples,) or (channels, samples), all alike."
        )
    names = choose_metrics(names, reference is not None, noisy is not None)
    estimate = np.atleast_2d(estimate)
    absent = np.empty((len(estimate), 0))
    reference, noisy = (absent if x is None else np.atleast_2d(x) for x in (reference, noisy))

    of_both = [name for name in names if METRICS[name].compares_ears]
    of_each = [name for name in names if name not in of_both]
    signals = zip(estimate, reference, noisy, strict=True)
    channels = [_run(Clip(*channel, threads), of_each) for channel in signals]
    guides = reference if reference.size else estimate
    in_use = [x for x, guide in zip(channels, guides, strict=True) if not _is_silent(guide)]

    scores = _run(Clip(estimate, reference, noisy), of_both) if of_both else {}
    for name in of_each:
        values = np.array([channel[name] for channel in in_use or channels], float)
        scores[name] = _defined(values.mean())
    return {name: scores[name] for name in names}, channels


def _run(clip: Clip, names: list[str]) -> Values:
    has_estimate = _is_finite(clip.estimate)
    has_speech = _is_finite(clip.reference) and not _is_silent(clip.reference)
    run_once = cache(lambda function: np.atleast_1d(function(clip)))

    scores: Values = {}
    for name in names:
        metric = METRICS[name]
        can_run = has_estimate and (has_speech or not metric.needs_reference)
        scores[name] = _defined(run_once(metric.function)[metric.part]) if can_run else None
    return scores


def _defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _is_silent(signal: Signal) -> bool:
    return signal.size == 0 or bool(np.ptp(signal) < 1e-12)


def _is_finite(signal: Signal) -> bool:
    return signal.size > 0 and bool(np.isfinite(signal).all())
