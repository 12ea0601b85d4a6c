"""A loaded model, for whole signals and for streams."""

from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from se_core import pretrained
from se_core.errors import UserError
from se_core.runtime.engine import Engine, Samples
from se_core.runtime.engines import load_engine
from se_core.runtime.stream import Stream


class Enhancer:
    """Removes noise from speech. It keeps no state, so threads may share one."""

    def __init__(
        self, engine: Engine, limit_db: float | None = None, separate_channels: bool = False
    ) -> None:
        if limit_db is not None and not limit_db >= 0:
            raise UserError(
                f"The limit is {limit_db} dB. Give the most suppression allowed as a number "
                "from 0 up, such as 12."
            )
        self.engine = engine
        self.info = engine.info
        self._floor = 0.0 if limit_db is None else 10 ** (-limit_db / 20)
        self._linked = not separate_channels

    @classmethod
    def load(
        cls,
        model: str | Path = pretrained.DEFAULT,
        *,
        engine: str | None = None,
        limit_db: float | None = None,
        separate_channels: bool = False,
    ) -> Self:
        """Load a shipped model by name, or a model file.

        `engine` is "native" or "onnx"; the default is native wherever there is a C compiler.
        `limit_db` is the most by which anything is turned down; the default is no limit.
        `separate_channels` treats channels as unrelated tracks instead of one stereo image.
        """
        return cls(load_engine(pretrained.locate(model), engine), limit_db, separate_channels)

    def enhance(self, audio: ArrayLike, rate: int) -> Samples:
        """Enhance floats, (samples,) or (samples, channels), keeping length, timing and level."""
        stream = self.stream(rate)
        return np.concatenate([stream.process(audio), stream.flush()])

    def stream(self, rate: int) -> Stream:
        """Begin a signal that arrives in blocks. Its first block sets the channel count."""
        return Stream(self.engine, rate, self._floor, self._linked)
