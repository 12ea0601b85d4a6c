"""WAV as a byte stream. libsndfile neither tells a cut-off file from a whole one, nor reads past
the made-up length of a header that went through a pipe, nor writes to a pipe."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import soundfile

from se_core.errors import UserError
from se_core.runtime.audio.source import LENGTH_TOLERANCE, Source, cut_off, damaged, read_block
from se_core.runtime.engine import Samples
from se_core.runtime.limits import BLOCK_SAMPLES, check_layout

MAGIC = (b"RIFF", b"RF64", b"BW64")
TAG_CHUNKS = (b"LIST", b"id3 ", b"ID3 ")
EXTENSIBLE = 0xFFFE
# soundfile's name: (format tag, bytes a sample)
ENCODINGS = {
    "PCM_U8": (1, 1),
    "PCM_16": (1, 2),
    "PCM_24": (1, 3),
    "PCM_32": (1, 4),
    "FLOAT": (3, 4),
    "DOUBLE": (3, 8),
    "ALAW": (6, 1),
    "ULAW": (7, 1),
}
UNKNOWN_SIZE = 0xFFFFFFFF
# What recorders, GStreamer, sox, LAME, arecord and ffmpeg state when they cannot know the length.
MADE_UP_SIZES = (0, 0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, UNKNOWN_SIZE)
MAX_HEADER_BYTES = 1 << 26
MAX_DATA_BYTES = UNKNOWN_SIZE - 4096  # more than this needs RF64


@dataclass(frozen=True)
class Header:
    rate: int
    channels: int
    encoding: str  # "" for a compressed one
    frame_bytes: int
    data_bytes: int | None  # None if the samples run to the end of the stream


def read_header(stream: io.BufferedReader, name: str) -> Header:
    """Read up to the first sample, without seeking."""
    start = stream.read(12)
    if start[:4] not in MAGIC or start[8:] != b"WAVE":
        raise UserError(
            f"{name} does not start with a WAV header. "
            "In a pipe, send WAV: `ffmpeg -i FILE -f wav -` or `sox FILE -t wav -`."
        )
    chunks = {}
    position = len(start)
    try:
        kind, size = struct.unpack("<4sI", stream.read(8))
        while kind != b"data":
            position += 8 + size + size % 2
            if position > MAX_HEADER_BYTES or not kind.isascii() or b"\0" in kind:
                raise damaged(name, "its header does not lead to any samples")
            chunks[kind] = stream.read(size + size % 2)[:40]
            kind, size = struct.unpack("<4sI", stream.read(8))
        tag, channels, rate, _, frame_bytes = struct.unpack_from("<HHIIH", chunks[b"fmt "])
        if tag == EXTENSIBLE:
            (tag,) = struct.unpack_from("<H", chunks[b"fmt "], 24)
        if b"ds64" in chunks:
            (size,) = struct.unpack_from("<Q", chunks[b"ds64"], 8)
    except (struct.error, KeyError) as error:
        raise damaged(name, "its header is incomplete") from error

    check_layout(name, rate, channels)
    if frame_bytes == 0:
        raise damaged(name, "its header states samples of 0 bytes")
    layout = (tag, frame_bytes / channels)
    encoding = next((key for key, value in ENCODINGS.items() if value == layout), "")
    # Some programs round the made-up size down to whole frames.
    made_up = any(size in (other, other - other % frame_bytes) for other in MADE_UP_SIZES)
    only_tags = size == 0 and stream.peek(4).startswith(TAG_CHUNKS)  # 0 is true, for once
    data_bytes = None if made_up and not only_tags else size
    return Header(rate, channels, encoding, frame_bytes, data_bytes)


def stream_source(stream: io.BufferedReader, header: Header, name: str) -> Source:
    """The samples that follow `header`, each block as soon as it has arrived."""
    if not header.encoding:
        raise UserError(
            f"{name} is a compressed WAV stream, and only PCM, float, A-law and µ-law can be "
            "streamed. Convert it with `ffmpeg -i FILE -f wav -`."
        )
    frames = None if header.data_bytes is None else header.data_bytes // header.frame_bytes
    blocks = _blocks(stream, header, frames, name)
    return Source(name, header.rate, header.channels, frames, "WAV", header.encoding, blocks)


def _blocks(
    stream: io.BufferedReader, header: Header, frames: int | None, name: str
) -> Iterator[Samples]:
    block_bytes = BLOCK_SAMPLES // header.channels * header.frame_bytes
    layout = (header.rate, header.channels, header.encoding)
    done, rest = 0, b""
    while done != frames and (data := stream.read1(block_bytes)):
        data = rest + data
        rest = data[len(data) - len(data) % header.frame_bytes :]  # the start of the next frame
        with soundfile.SoundFile(io.BytesIO(data), "r", *layout, "LITTLE", "RAW") as file:
            block = read_block(file, file.frames if frames is None else frames - done)
        done += len(block)
        yield block
    if frames is not None and done < frames - LENGTH_TOLERANCE * header.rate:
        raise cut_off(name, done / header.rate, frames / header.rate)


def stream_header(rate: int, channels: int, encoding: str, frames: int | None) -> bytes:
    """The header of a WAV stream. `frames` is None if the length is not known."""
    tag, sample_bytes = ENCODINGS[encoding]
    frame_bytes = channels * sample_bytes
    layout = (tag, channels, rate, rate * frame_bytes, frame_bytes, 8 * sample_bytes)
    size = min(frames * frame_bytes, UNKNOWN_SIZE) if frames else UNKNOWN_SIZE
    return (
        struct.pack("<4sI4s", b"RIFF", min(size + 38, UNKNOWN_SIZE), b"WAVE")
        + struct.pack("<4sIHHIIHHH", b"fmt ", 18, *layout, 0)
        + struct.pack("<4sI", b"data", size)
    )
