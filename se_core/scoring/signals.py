"""Getting files ready to score: one rate, one length and no delay between them."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft

from se_core.errors import UserError
from se_core.runtime.audio import open_audio

RATE = 16000
Signal = NDArray[np.floating]

# Codecs and other enhancers pad, trim or delay by less than this. A larger gap is a wrong file.
SLACK_SAMPLES = RATE // 4
DELAY_SEARCH_SECONDS = 10
# Far beyond full scale, and far below where a sum of squares overflows.
LARGEST_SAMPLE = 1e10


def load(path: Path) -> Signal:
    """A file to score. Channels that are all the same become one."""
    audio = read(path)
    return audio[:1] if (audio == audio[0]).all() else audio


def read(path: Path) -> Signal:
    """A file as (channels, samples) at 16 kHz."""
    with open_audio(path) as source:
        resampler = soxr.ResampleStream(source.rate, RATE, source.channels)
        blocks = [resampler.resample_chunk(block) for block in source.blocks]
        blocks.append(resampler.resample_chunk(blocks[0][:0], last=True))
    audio = np.concatenate(blocks).T
    if not (np.abs(audio) < LARGEST_SAMPLE).all():
        raise UserError(f"{path} holds NaN or huge samples. Check the program that wrote it.")
    if audio.size == 0:
        raise UserError(f"{path} is shorter than one sample at 16 kHz. Record it again.")
    return audio


def at_references(
    audio: Signal, reference: Signal | None, chosen: Sequence[int] | None, path: Path
) -> Signal:
    """Of an array's channels, those at which the reference was taken. Other audio stays as it is.

    Unless they are `chosen`, they are spread evenly from the first: 0 and 2 of four for two ears.
    """
    wanted = 1 if reference is None else len(reference)
    if chosen and len(audio) > max(wanted, len(chosen)):
        if not all(0 <= channel < len(audio) for channel in chosen):
            raise UserError(
                f"The reference channels are {list(chosen)}, and {path} has {len(audio)}. "
                f"Count them from 0 to {len(audio) - 1}."
            )
        return audio[list(chosen)]
    if reference is not None and len(audio) > 2 and len(audio) % wanted == 0:
        return audio[:: len(audio) // wanted]
    return audio


def spectrogram(signal: Signal, size: int, hop: int) -> NDArray[np.complexfloating]:
    """(..., frames, bins) of a (..., samples) signal, with a periodic Hann window."""
    frames = sliding_window_view(signal, size, axis=-1)[..., ::hop, :]
    return np.asarray(rfft(frames * np.hanning(size + 1)[:-1]))


def power_spectrogram(signal: Signal, size: int, hop: int) -> Signal:
    return np.asarray(np.abs(spectrogram(signal, size, hop)) ** 2)


@cache
def third_octaves(bands: int, size: int, rate: int) -> Signal:
    """(bins, bands): 1 where a bin of an FFT lies in a band. The first is centred on 150 Hz."""
    edges = np.round(150 * 2 ** ((np.arange(bands + 1) - 0.5) / 3) * size / rate)
    bins = np.arange(size // 2 + 1)[:, None]
    return np.asarray((edges[:-1] <= bins) & (bins < edges[1:]), np.float64)


def loudest(audio: Signal, seconds: int) -> slice:
    """The stretch of (channels, samples) with the most energy, starting on a whole second."""
    if audio.shape[1] < (seconds + 1) * RATE:
        return slice(0, audio.shape[1])
    starts = range(0, audio.shape[1] - RATE + 1, RATE)
    energies = [audio[:, start : start + RATE].var(axis=1).sum() for start in starts]
    first = int(np.convolve(energies, np.ones(seconds), "valid").argmax())
    return slice(first * RATE, (first + seconds) * RATE)


def find_delay(estimate: Signal, reference: Signal, margin: float) -> int:
    """Samples by which `estimate` lags, if that fits `margin` times better than no delay."""
    stretch = loudest(reference, DELAY_SEARCH_SECONDS)
    channel = reference[:, stretch].var(axis=1).argmax()
    heard, clean = (x[channel, stretch] - x[channel, stretch].mean() for x in (estimate, reference))
    reach = min(SLACK_SAMPLES, len(clean) // 4)
    size = next_fast_len(len(clean) + reach, real=True)
    correlation = irfft(rfft(heard, size) * rfft(clean, size).conj(), size)
    match = np.abs(correlation[np.arange(-reach, reach + 1)])
    alike = match.max() > 0.3 * np.linalg.norm(heard) * np.linalg.norm(clean)
    better_than_no_delay = match.max() / margin > match[reach]
    return int(match.argmax()) - reach if alike and better_than_no_delay else 0


def align(
    estimate: Signal, reference: Signal, path: Path, margin: float
) -> tuple[Signal, Signal, int]:
    """Both in one (channels, samples) shape, and the delay taken out of the estimate at `path`."""
    if len(estimate) != len(reference) and 1 not in (len(estimate), len(reference)):
        raise UserError(
            f"{path} has {len(estimate)} channels and its reference has {len(reference)}. "
            "Give both the same channels, or name an array's with --reference-channels."
        )
    if abs(estimate.shape[1] - reference.shape[1]) > SLACK_SAMPLES:
        raise UserError(
            f"{path} lasts {estimate.shape[1] / RATE:.2f} s and its reference "
            f"{reference.shape[1] / RATE:.2f} s. Check that it is whole and the right file."
        )
    delay = find_delay(*_overlap(estimate, reference), margin)
    return *_overlap(estimate[:, max(delay, 0) :], reference[:, max(-delay, 0) :]), delay


def _overlap(first: Signal, second: Signal) -> tuple[Signal, Signal]:
    length = min(first.shape[1], second.shape[1])
    first, second = np.broadcast_arrays(first[:, :length], second[:, :length])
    return first, second
