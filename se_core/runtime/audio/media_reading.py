"""Reading MP3, M4A, WebM and the sound tracks of videos, through PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from se_core.errors import UserError
from se_core.runtime.audio.source import LENGTH_TOLERANCE, Source, cut_off, damaged
from se_core.runtime.engine import Samples
from se_core.runtime.limits import BLOCK_SAMPLES, check_layout

# Playlists are left out on purpose: they would open other files and addresses.
DEMUXERS = "aac,ac3,aiff,amr,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,wav,wv"
MP3_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")
MAX_PADDING = 2048  # samples that an AAC encoder adds to fill its last frame
LOSSLESS_BITS = {"s16": 16, "s32": 24}


def open_container(file: BinaryIO) -> InputContainer:
    file.seek(0)
    return av.open(file, "r", options={"format_whitelist": DEMUXERS}, metadata_errors="replace")


@contextmanager
def open_media(file: BinaryIO, name: str) -> Iterator[Source]:
    try:
        container = open_container(file)
    except (av.FFmpegError, OSError) as error:
        raise UserError(
            f"{name} is not audio in a known format, or is cut off. "
            "Check that it plays, and save it as WAV, FLAC, MP3, Ogg, Opus or M4A."
        ) from error
    with container:
        track = container.streams.best("audio")
        if not isinstance(track, av.AudioStream):
            raise UserError(f"{name} has no sound track. Give a file that has one.")
        if track.codec_context is None or track.format is None:
            raise damaged(name, "its sound track cannot be decoded")
        check_layout(name, track.rate, track.channels)

        blocks = _blocks(_frames(container, track, name), track, name)
        if track.name == "aac" and "mp4" in container.format.name:
            blocks = _without_padding(blocks, round(_stated_seconds(container, track) * track.rate))
        bits = LOSSLESS_BITS.get(track.format.packed.name)
        encoding = f"{'ALAC' if track.name == 'alac' else 'PCM'}_{bits}" if bits else ""
        if track.codec.name.startswith("pcm_f"):
            encoding = "FLOAT"
        yield Source(name, track.rate, track.channels, None, "", encoding, blocks)


def _stated_seconds(container: InputContainer, track: av.AudioStream) -> float:
    """The length that the header states, or 0 where it is only a guess from the bit rate."""
    kind = container.format.name
    if "matroska" in kind:
        if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", track.metadata.get("DURATION", "")):
            hours, minutes, seconds = map(float, clock.groups())
            return 3600 * hours + 60 * minutes + seconds
        return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    if kind == "caf" and track.codec.name.startswith("pcm"):
        return track.frames / track.rate
    # Only an MP3 with a header frame states an encoder delay, and that frame has the length too.
    reliable = "mp4" in kind or kind == "flac" or (kind == "mp3" and bool(track.start_time))
    return float((track.duration or 0) * (track.time_base or 0)) if reliable else 0


def _frames(container: InputContainer, track: av.AudioStream, name: str) -> Iterator[av.AudioFrame]:
    seconds = 0.0
    for packet in container.demux(track):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if bytes(packet).startswith(MP3_TAGS):  # between the parts of a joined podcast
                continue
            raise
        for frame in frames:
            if frame.rate != track.rate or frame.layout.nb_channels != track.channels:
                raise UserError(
                    f"{name} changes its rate or channel count at {seconds:.2f} s. "
                    "Make it uniform with `ffmpeg -i FILE uniform.wav`."
                )
            seconds = max(seconds, frame.time or 0) + frame.samples / frame.rate
            yield frame
    stated = _stated_seconds(container, track)
    if seconds < stated - LENGTH_TOLERANCE:
        raise cut_off(name, seconds, stated)


def _blocks(frames: Iterator[av.AudioFrame], track: av.AudioStream, name: str) -> Iterator[Samples]:
    to_float = av.AudioResampler("flt", frame_size=BLOCK_SAMPLES // track.channels)
    try:
        for frame in chain(frames, [None]):
            for block in to_float.resample(frame):
                yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)
    except av.FFmpegError as error:
        raise damaged(name, "part of it cannot be decoded") from error


def _without_padding(blocks: Iterator[Samples], stated_frames: int) -> Iterator[Samples]:
    """End at the stated length, unless more follows it than padding can explain."""
    done, beyond = 0, []
    for block in blocks:
        within = max(stated_frames - done, 0)
        done += len(block)
        yield block[:within]
        if within < len(block):
            beyond.append(block[within:])
        if done > stated_frames + MAX_PADDING:
            yield from chain(beyond, blocks)
