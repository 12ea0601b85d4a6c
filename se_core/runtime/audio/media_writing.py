"""Writing MP3, Opus and M4A, and videos with a new sound track, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from math import inf
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from se_core.errors import UserError
from se_core.runtime.audio.media_reading import open_container
from se_core.runtime.audio.source import Source
from se_core.runtime.engine import Samples

AAC_BITS_PER_SAMPLE = 2.5  # 120 kbit/s for each channel at 48 kHz
OPUS_BIT_RATE = 80_000  # for each channel
LAME_QUALITY = 2 * 118  # its -V 2, in FFmpeg's units
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
LOSSLESS_FORMATS = {"alac": ("s16p", "s32p"), "flac": ("s16", "s32")}  # for 16 and for 24 bits
DEEP_ENCODINGS = ("ALAC_20", "ALAC_24", "ALAC_32", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")


class Picture:
    """Copies the video of the input to the output, untouched and in step with the new sound."""

    def __init__(self, original: InputContainer, output: OutputContainer, name: str) -> None:
        videos = [
            video
            for video in original.streams.video
            if not video.disposition & av.stream.Disposition.attached_pic
        ]
        self._output = output
        try:
            self._copies = {
                video.index: output.add_stream_from_template(video, opaque=True) for video in videos
            }
        except ValueError as error:
            raise UserError(
                f"The picture of {name} does not fit the output's format ({error}). "
                "Write an .mkv, or a .wav for the sound alone."
            ) from error
        self._packets = original.demux(videos) if videos else iter(())
        sound = original.streams.best("audio")
        self.sound_start = 0.0
        if videos and sound and sound.start_time and sound.time_base:
            self.sound_start = float(sound.start_time * sound.time_base)

    def copy_until(self, seconds: float) -> None:
        for packet in self._packets:
            if packet.size == 0:
                continue
            time = (packet.pts or 0) * packet.time_base
            packet.stream = self._copies[packet.stream.index]
            self._output.mux(packet)
            if time > seconds:
                break


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise UserError(
            f"{name} cannot be stored in the output's format ({error.strerror}). Write a .wav."
        ) from error


def _add_track(
    output: OutputContainer, codec: str, source: Source, channels: int
) -> av.AudioStream:
    track = output.add_stream(codec, source.rate, layout=LAYOUTS[channels])
    assert isinstance(track, av.AudioStream)
    if codec == "aac":
        track.bit_rate = round(AAC_BITS_PER_SAMPLE * min(source.rate, 48_000) * channels)
    elif codec == "libopus":
        track.bit_rate = OPUS_BIT_RATE * channels
    elif codec == "libmp3lame":
        track.options = {"flags": "+qscale", "global_quality": str(LAME_QUALITY)}
    else:
        track.format = LOSSLESS_FORMATS[codec][source.encoding in DEEP_ENCODINGS]
    return track


@contextmanager
def create_media(
    path: Path, muxer: str, codec: str, source: Source, channels: int, video: Path | None
) -> Iterator[Callable[[Samples], None]]:
    """Yield a function that writes blocks. The picture of `video` is copied, if it has one."""
    rate = source.rate
    # Counting time in samples keeps the length of an MP4 exact.
    options = {"movie_timescale": str(rate)} if muxer in ("mp4", "ipod", "mov") else {}
    with _explaining_failure(source.name), ExitStack() as stack:
        output = av.open(str(path.absolute()), "w", muxer, container_options=options)
        stack.enter_context(output)
        picture = None
        if video:
            original = stack.enter_context(open_container(stack.enter_context(video.open("rb"))))
            output.metadata.update(original.metadata)
            picture = Picture(original, output, source.name)

        track = _add_track(output, codec, source, channels)
        position = round(picture.sound_start * rate) if picture else 0

        def write(block: Samples) -> None:
            nonlocal position
            samples = np.ascontiguousarray(block).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(samples, "flt", LAYOUTS[channels])
            frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), position
            position += len(block)
            output.mux(track.encode(frame))
            if picture:
                picture.copy_until(position / rate)

        yield write
        ending = track.encode(None)
        if muxer == "mp3" and position > track.frame_size:
            # It can state only its last frame's padding, so a frame of nothing else has to go.
            ending = [packet for packet in ending if packet.duration]
        output.mux(ending)
        if picture:
            picture.copy_until(inf)
