"""Audio files: finding, reading and writing them. Samples are float32 with full scale at 1."""

from se_core.runtime.audio.reading import find_audio, open_audio, read_audio
from se_core.runtime.audio.source import Source

__all__ = ["Source", "find_audio", "open_audio", "read_audio"]
