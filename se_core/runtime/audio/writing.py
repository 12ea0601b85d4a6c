"""Writing audio in blocks, as much like its source as the chosen format allows."""

import io
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from se_core.errors import UserError
from se_core.files import replacing
from se_core.runtime.audio import wav
from se_core.runtime.audio.limiter import Limiter
from se_core.runtime.audio.source import Source
from se_core.runtime.engine import Samples
from se_core.runtime.limits import MAX_CHANNELS


@dataclass(frozen=True)
class Format:
    container: str  # soundfile's name in capitals, or FFmpeg's in lower case
    codec: str = ""  # named likewise; if empty, the input's encoding is kept
    max_channels: int = MAX_CHANNELS
    rates: tuple[int, ...] = ()  # any, if empty


NO_BASS_CHANNEL = 5  # from 6 channels up, lossy codecs keep only the bass of one
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
MP3_RATES = tuple(sorted((*OPUS_RATES, 11025, 22050, 32000, 44100)))
AAC_RATES = (*MP3_RATES, 64000, 88200, 96000)
FORMATS = {
    ".wav": Format("WAV"),
    ".w64": Format("W64"),
    ".aif": Format("AIFF"),
    ".aiff": Format("AIFF"),
    ".caf": Format("CAF"),
    ".flac": Format("FLAC", max_channels=8),
    ".ogg": Format("OGG", "VORBIS", NO_BASS_CHANNEL),
    ".opus": Format("OGG", "OPUS", NO_BASS_CHANNEL, OPUS_RATES),
    ".mp3": Format("mp3", "libmp3lame", 2, MP3_RATES),
    ".m4a": Format("ipod", "aac", NO_BASS_CHANNEL, AAC_RATES),
    ".mp4": Format("mp4", "aac", NO_BASS_CHANNEL, AAC_RATES),
    ".mov": Format("mov", "aac", NO_BASS_CHANNEL, AAC_RATES),
    ".mkv": Format("matroska", "flac", 8),
    ".webm": Format("webm", "libopus", 2, (48000,)),
}
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm")
# For each of soundfile's codecs, from 0 (best) to 1. About as good as the codec's usual best.
COMPRESSION = {"VORBIS": 0.3, "OPUS": 0.7}

# For each encoding of the input, those that keep it, best first. Any other becomes 16-bit.
KEEPING = {
    "PCM_U8": ("PCM_U8", "PCM_S8"),
    "PCM_S8": ("PCM_S8", "PCM_U8"),
    "ULAW": ("ULAW",),
    "ALAW": ("ALAW",),
    "PCM_24": ("PCM_24",),
    "ALAC_20": ("PCM_24",),
    "ALAC_24": ("PCM_24",),
    "ALAC_32": ("PCM_32", "PCM_24"),
    "PCM_32": ("PCM_32", "PCM_24"),
    "FLOAT": ("FLOAT", "PCM_24"),
    "DOUBLE": ("DOUBLE", "PCM_24"),
}
FLOATS = ("FLOAT", "DOUBLE")
BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "ULAW": 16, "ALAW": 16, "PCM_24": 24, "PCM_32": 32}


class Writer:
    """Takes blocks of (samples, channels). Only float encodings get values beyond full scale."""

    def __init__(self, encode: Callable[[Samples], object], rate: int, encoding: str) -> None:
        self._encode = encode
        self._bounded = encoding not in FLOATS
        self.limiter = Limiter(rate)

    def write(self, block: Samples) -> None:
        if len(block):
            self._encode(self.limiter(block) if self._bounded else block)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Encode each block on another thread while the caller makes the next.

        Lossy codecs take longer than enhancing does. An error surfaces one block late.
        """
        encode = self._encode
        with ThreadPoolExecutor(1) as thread:
            pending: Future[object] = thread.submit(lambda: None)

            def hand_over(block: Samples) -> None:
                nonlocal pending
                pending.result()
                pending = thread.submit(encode, block)

            self._encode = hand_over
            yield
            pending.result()
        self._encode = encode


class _UnsyncedFile(soundfile.SoundFile):  # type: ignore[misc]
    def flush(self) -> None:
        """Do not wait for the disk on closing, which takes longer than enhancing a short file."""


def find_format(suffix: str, name: str) -> Format:
    """`name` says where the suffix comes from."""
    if suffix.lower() not in FORMATS:
        found = "a suffix that cannot be written" if suffix else "no suffix"
        raise UserError(f"{name} has {found}. Use one of {' '.join(FORMATS)}.")
    return FORMATS[suffix.lower()]


@contextmanager
def create_audio(
    path: Path, source: Source, channels: int, original: Path | None = None
) -> Iterator[Writer]:
    """Write the format that the suffix names. The file appears only once it is whole.

    A video gets its picture from `original`, the file that `source` reads.
    """
    kind = find_format(path.suffix, str(path))
    if channels > kind.max_channels or (kind.rates and source.rate not in kind.rates):
        rates = f" at {', '.join(map(str, kind.rates))} Hz" if kind.rates else ""
        raise UserError(
            f"{path} cannot hold {channels}-channel audio at {source.rate} Hz: its format takes "
            f"up to {kind.max_channels} channels{rates}. Write a .wav, or an .mkv for video."
        )
    if kind.container == "OGG":
        kind = _ogg_format(kind, source, channels)
    with replacing(path) as temporary:
        if kind.container.islower():
            from se_core.runtime.audio.media_writing import create_media  # PyAV is slow to import

            video = original if path.suffix.lower() in VIDEO_SUFFIXES else None
            codec = "alac" if kind.codec == "aac" and "ALAC" in source.encoding else kind.codec
            with create_media(temporary, kind.container, codec, source, channels, video) as encode:
                yield Writer(encode, source.rate, codec)
        else:
            with _create_soundfile(temporary, kind, source, channels) as writer:
                yield writer


def _ogg_format(named: Format, source: Source, channels: int) -> Format:
    if "OPUS" not in (named.codec, source.encoding):  # voice messages are Opus named .ogg
        return named
    # FFmpeg's encoder is three times as fast, but would put more than two channels in a new order.
    return Format("ogg", "libopus") if channels <= 2 else Format("OGG", "OPUS")


@contextmanager
def _create_soundfile(path: Path, kind: Format, source: Source, channels: int) -> Iterator[Writer]:
    container = _wav_container(source, channels) if kind.container == "WAV" else kind.container
    encoding = kind.codec or _lossless_encoding(container, source)
    level = COMPRESSION.get(encoding)
    with path.open("w+b", buffering=0) as raw:
        layout = (source.rate, channels, encoding)
        with _UnsyncedFile(
            raw.fileno(), "w", *layout, format=container, closefd=False, compression_level=level
        ) as file:
            yield Writer(lambda block: file.write(_rounded(block, encoding)), source.rate, encoding)
        # libsndfile's codecs hide a full disk that they meet while closing. One more byte shows it.
        end = raw.seek(0, io.SEEK_END)
        raw.write(b"\0")
        raw.truncate(end)


def stream_wav(stream: BinaryIO, source: Source, channels: int) -> Writer:
    """Write WAV to a pipe, passing each block on at once."""
    encoding = _lossless_encoding("WAV", source)
    stream.write(wav.stream_header(source.rate, channels, encoding, source.frames))
    stream.flush()

    def encode(block: Samples) -> None:
        data = io.BytesIO()
        soundfile.write(data, _rounded(block, encoding), source.rate, encoding, "LITTLE", "RAW")
        stream.write(data.getbuffer())
        stream.flush()

    return Writer(encode, source.rate, encoding)


def _lossless_encoding(container: str, source: Source) -> str:
    choices = KEEPING.get(source.encoding, ())
    return next((name for name in choices if soundfile.check_format(container, name)), "PCM_16")


def _wav_container(source: Source, channels: int) -> str:
    _, sample_bytes = wav.ENCODINGS[_lossless_encoding("WAV", source)]
    if (source.frames or 0) * channels * sample_bytes > wav.MAX_DATA_BYTES:
        return "RF64"
    return source.container if source.container in ("WAVEX", "RF64") else "WAV"


def _rounded(block: Samples, encoding: str) -> NDArray[np.float32 | np.int16 | np.int32]:
    """The block as the integers that will be stored. libsndfile would round them all down."""
    if encoding not in BITS:
        return block
    bits = min(BITS[encoding], 24)  # float32 holds no more
    steps = np.rint(block * 2 ** (bits - 1))
    np.clip(steps, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, out=steps)
    integer = np.int16 if bits <= 16 else np.int32
    stored: NDArray[np.int16 | np.int32] = steps.astype(integer) << (np.iinfo(integer).bits - bits)
    return stored
