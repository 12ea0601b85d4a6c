"""An open recording, whichever library decodes it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import soundfile

from se_core.errors import UserError
from se_core.runtime.engine import Samples

LENGTH_TOLERANCE = 0.2  # seconds by which a codec or a pipe may fall short of its stated length


@dataclass(frozen=True)
class Source:
    name: str
    rate: int
    channels: int
    frames: int | None  # the length, where it is known beforehand
    container: str  # soundfile's name for the format, such as WAVEX, or "" if it has none
    encoding: str  # soundfile's name for the sample type, such as PCM_24, or "" likewise
    blocks: Iterator[Samples]  # each (samples, channels)
    share_read: Callable[[], float] = lambda: 0  # how far into the file the decoder is, 0 to 1


def read_block(file: soundfile.SoundFile, frames: int) -> Samples:
    """The next (frames, channels) at most."""
    if file.subtype == "PCM_16":  # NumPy converts several times faster than libsndfile
        return np.asarray(file.read(frames, "int16", always_2d=True) * np.float32(2**-15))
    return np.asarray(file.read(frames, "float32", always_2d=True))


def damaged(name: str, evidence: str) -> UserError:
    return UserError(
        f"{name} is cut off or damaged: {evidence}. "
        "Copy it again, or save what is left with `ffmpeg -i FILE rescued.wav`."
    )


def cut_off(name: str, found_seconds: float, stated_seconds: float) -> UserError:
    return damaged(
        name, f"it holds {found_seconds:.2f} s and its header states {stated_seconds:.2f} s"
    )
