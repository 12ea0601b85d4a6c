"""MP3, M4A, WebM and the sound tracks of videos, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from se_core.errors import UserError
from se_core.runtime.audio.source import Source, damaged
from se_core.runtime.engine import Samples
from se_core.runtime.limits import BLOCK_SAMPLES, check_layout

# Playlists are left out on purpose: they would open other files and addresses.
DEMUXERS = "aac,ac3,aiff,amr,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,wav,wv"


@contextmanager
def open_media(file: BinaryIO, name: str) -> Iterator[Source]:
    try:
        container = av.open(
            file, "r", options={"format_whitelist": DEMUXERS}, metadata_errors="replace"
        )
    except av.FFmpegError as error:
        raise UserError(
            f"{name} is not audio in a known format, or is cut off. "
            "Check that it plays, and save it as WAV, FLAC, MP3, Ogg, Opus or M4A."
        ) from error
    with container:
        track = container.streams.best("audio")
        if not isinstance(track, av.AudioStream):
            raise UserError(f"{name} has no sound track. Give a file that has one.")
        rate, channels = track.rate, track.channels
        check_layout(name, rate, channels)
        yield Source(name, rate, channels, None, "", "", _blocks(container, track, name))


def _blocks(container: InputContainer, track: av.AudioStream, name: str) -> Iterator[Samples]:
    to_float = av.AudioResampler("flt", frame_size=BLOCK_SAMPLES // track.channels)
    try:
        for frame in chain(container.decode(track), [None]):
            for block in to_float.resample(frame):
                yield np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)
    except av.FFmpegError as error:
        raise damaged(name, "part of it cannot be decoded") from error
