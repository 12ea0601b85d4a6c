"""Recordings as the 16 kHz pieces that shards hold."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import soxr
from numpy.typing import NDArray

from se_core.data.corpora import Recording
from se_core.errors import UserError
from se_core.model_file import RATE
from se_core.runtime.audio import open_audio, read_audio
from se_core.runtime.engine import Samples

PIECE_SECONDS = 30
RESPONSE_SAMPLES = RATE + 1  # with clips of whole seconds, this gives fast FFT sizes
SILENCE = 1e-5  # an RMS of -100 dBFS
MOST_PAIR_MISMATCH = RATE // 10
FULL_SCALE = 32767


@dataclass(frozen=True)
class Piece:
    name: str  # of the recording that it was cut from
    group: str
    rms: float  # of the stored samples
    samples: NDArray[np.int16]  # (samples,), or (samples, 2) for clean and noisy

    @classmethod
    def as_it_is(cls, name: str, group: str, samples: Samples) -> Self:
        """Round to 16 bits, turned down only as far as needed not to clip."""
        scaled = samples * np.float32(FULL_SCALE / max(np.abs(samples).max(), 1))
        return cls(name, group, round(float(scaled.std()), 2), scaled.round().astype(np.int16))

    @classmethod
    def at_full_scale(cls, name: str, group: str, samples: Samples) -> Self:
        """Mixing sets every level anew, so its sources may use all 16 bits."""
        return cls.as_it_is(name, group, samples / np.abs(samples).max())


def with_duration(recording: Recording) -> Recording | str:
    """The recording with its length filled in, or the reason why it cannot be opened."""
    try:
        with open_audio(recording.paths[0]) as source:
            frames = source.frames or sum(len(block) for block in source.blocks)
            return replace(recording, seconds=frames / source.rate)
    except UserError as error:
        return str(error)


def read_mono(path: Path, first_channel: bool = False) -> Samples:
    """A file at 16 kHz, with its channels averaged or only the first."""
    with open_audio(path) as source:
        resampler = soxr.ResampleStream(source.rate, RATE, 1)
        parts = []
        for block in source.blocks:
            mono = block[:, 0] if first_channel or source.channels == 1 else block.mean(axis=1)
            parts.append(mono if source.rate == RATE else resampler.resample_chunk(mono))
        parts.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    return _checked(np.concatenate(parts), path)


def _checked(samples: Samples, path: Path) -> Samples:
    if not np.isfinite(samples).all():
        raise UserError(f"{path} holds NaN or infinite samples. Replace or remove it.")
    if len(samples) == 0 or samples.std() < SILENCE:
        raise UserError(f"{path} is silent. Replace or remove it.")
    return samples


def read_channels(path: Path) -> Samples:
    """A short file as (channels, samples) at 16 kHz."""
    samples, rate = read_audio(path)
    return _checked(soxr.resample(samples, rate, RATE) if rate != RATE else samples, path).T


def read_pair(clean_path: Path, noisy_path: Path) -> Samples:
    """(samples, 2), clean then noisy."""
    clean, noisy = read_mono(clean_path), read_mono(noisy_path)
    if abs(len(clean) - len(noisy)) > MOST_PAIR_MISMATCH:
        raise UserError(
            f"{noisy_path} lasts {len(noisy) / RATE:.2f} s and its clean partner "
            f"{len(clean) / RATE:.2f} s. A pair must be aligned and equally long."
        )
    length = min(len(clean), len(noisy))
    return np.stack([clean[:length], noisy[:length]], axis=1)


def from_direct_sound(response: Samples) -> Samples:
    """Start a response at its largest sample, so that reverberant speech is not delayed."""
    start = int(np.abs(response).argmax())
    response = response[start : start + RESPONSE_SAMPLES]
    return response if response[0] > 0 else -response


def read_pieces(recording: Recording) -> tuple[list[Piece], str]:
    """A recording's pieces without the silent ones, and a hash of its sound."""
    if recording.kind == "pair":
        samples = read_pair(*recording.paths)
    elif recording.kind == "response":
        samples = from_direct_sound(read_mono(recording.paths[0], first_channel=True))
    else:
        samples = read_mono(recording.paths[0])

    parts = np.array_split(samples, math.ceil(len(samples) / (PIECE_SECONDS * RATE)))
    to_piece = Piece.as_it_is if recording.kind == "pair" else Piece.at_full_scale
    pieces = [
        to_piece(recording.name, recording.group, part)
        for part in parts
        if len(parts) == 1 or part.std() >= SILENCE
    ]
    return pieces, hash_of_sound(piece.samples for piece in pieces)


def hash_of_sound(parts: Iterable[NDArray[Any]]) -> str:
    sound = hashlib.sha256()
    for part in parts:
        sound.update(part.tobytes())
    return sound.hexdigest()[:16]
