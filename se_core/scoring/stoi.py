"""STOI (Taal et al. 2011) and ESTOI (Jensen and Taal 2016), with the reference code's framing."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from se_core.scoring.signals import Signal, third_octaves

# Both work at 10 kHz, which is 5/8 of our rate.
STOI_RATE, UP, DOWN = 10_000, 5, 8
FRAME, HOP, FFT = 256, 128, 512
WINDOW = np.hanning(FRAME + 2)[1:-1]
BANDS = 15
SEGMENT_FRAMES = 30
SPEECH_RANGE_DB = 40
# An envelope is clipped where its distortion is 15 dB above the speech.
CLIP = 1 + 10 ** (15 / 20)
TINY = np.finfo(float).eps

# The resampler takes a block at a time, and sees this many samples to either side of it.
BLOCK, REACH = 128, 64
# Octave's filter for this ratio: a sinc under a Kaiser window, for 60 dB of rejection.
HALF_TAPS, KAISER_BETA = 290, 5.65326


def intelligibility(estimate: Signal, reference: Signal, extended: bool) -> float:
    """Of (samples,) signals at 16 kHz. NaN with less than one segment of speech, about 0.4 s."""
    if len(reference) * UP / DOWN <= SEGMENT_FRAMES * HOP:
        return math.nan
    heard, clean = _frames(_resample(estimate)), _frames(_resample(reference))
    power = np.einsum("ti,ti->t", clean, clean)
    is_speech = power > power.max() * 10 ** (-SPEECH_RANGE_DB / 10)
    if is_speech.sum() <= SEGMENT_FRAMES:
        return math.nan

    heard, clean = _segments(heard[is_speech]), _segments(clean[is_speech])
    if extended:
        heard, clean = (_normalised(_normalised(x, axis=2), axis=1) for x in (heard, clean))
        return float((heard * clean).sum(axis=1).mean())
    heard = np.minimum(heard * (_norm(clean, axis=2) / _norm(heard, axis=2)), CLIP * clean)
    return float((_normalised(heard, axis=2) * _normalised(clean, axis=2)).sum(axis=2).mean())


def _resample(signal: Signal) -> Signal:
    """As one matrix product, which is several times faster than a polyphase loop."""
    padded = np.pad(signal.astype(np.float64), (REACH, REACH + -len(signal) % BLOCK))
    blocks = sliding_window_view(padded, BLOCK + 2 * REACH)[::BLOCK]
    resampled = np.ascontiguousarray(blocks) @ _resampling_matrix()
    return resampled.ravel()[: math.ceil(len(signal) * UP / DOWN)]


@cache
def _resampling_matrix() -> Signal:
    """(samples of a block and its surroundings, resampled samples of the block)"""
    lags = np.arange(-HALF_TAPS, HALF_TAPS + 1)
    taps = np.kaiser(len(lags), KAISER_BETA) * np.sinc(lags / DOWN)
    input_times = UP * np.arange(-REACH, BLOCK + REACH)
    output_times = DOWN * np.arange(BLOCK * UP // DOWN)
    distances = output_times - input_times[:, None]
    return np.asarray(np.interp(distances, lags, UP * taps / taps.sum(), left=0, right=0))


def _frames(signal: Signal) -> Signal:
    """(frames, FRAME), windowed. The reference code drops a frame that ends on the last sample."""
    return np.asarray(sliding_window_view(signal[:-1], FRAME)[::HOP] * WINDOW)


def _segments(frames: Signal) -> Signal:
    """(segments, bands, SEGMENT_FRAMES): the band envelopes of these frames, joined up again."""
    hops = np.zeros((len(frames) + 1, HOP))
    hops[:-1] += frames[:, :HOP]
    hops[1:] += frames[:, HOP:]
    spectrum = rfft(_frames(hops.ravel()), FFT)
    power = spectrum.real**2 + spectrum.imag**2
    envelopes = np.sqrt(power @ third_octaves(BANDS, FFT, STOI_RATE))
    return np.ascontiguousarray(sliding_window_view(envelopes, SEGMENT_FRAMES, axis=0))


def _norm(values: Signal, axis: int) -> Signal:
    return np.asarray(np.linalg.norm(values, axis=axis, keepdims=True) + TINY)


def _normalised(values: Signal, axis: int) -> Signal:
    centred = values - values.mean(axis=axis, keepdims=True)
    return np.asarray(centred / _norm(centred, axis))
