"""A loaded model, for whole signals and for streams."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from se_core import pretrained
from se_core.errors import UserError
from se_core.runtime.engine import PortEngine, Samples
from se_core.runtime.engines import load_engine
from se_core.runtime.stream import Stream

if TYPE_CHECKING:
    from se_core.link.client import Remote


def floor_for(limit_db: float | None) -> float:
    """The model file's input of that name."""
    if limit_db is not None and not limit_db >= 0:
        raise UserError(
            f"The limit is {limit_db} dB. Give the most suppression allowed as a number "
            "from 0 up, such as 12."
        )
    return 0.0 if limit_db is None else 10 ** (-limit_db / 20)


class Enhancer:
    """Removes noise from speech. It keeps no state, so threads may share one."""

    def __init__(
        self,
        engine: PortEngine,
        limit_db: float | None = None,
        separate_channels: bool = False,
        remote: "Remote | None" = None,
    ) -> None:
        self.engine = engine
        self.info = engine.info
        self._floor = floor_for(limit_db)
        self._linked = not separate_channels
        self._remote = remote

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        *,
        engine: str | None = None,
        limit_db: float | None = None,
        separate_channels: bool = False,
        server: str | None = None,
        token: str | None = None,
    ) -> Self:
        """Load a shipped model by name, or a model file.

        `model` is cofilite by default, and cloudboost with a server.
        `engine` is "native" or "onnx"; the default is native wherever there is a C compiler.
        `limit_db` is the most by which anything is turned down; the default is no limit.
        `separate_channels` treats channels as unrelated tracks instead of one stereo image.
        `server` is the URL of an `se serve`, and `token` its token; the default is $SE_TOKEN.
        """
        if model is None:
            model = pretrained.DEFAULT if server is None else pretrained.DEFAULT_EDGE
        loaded, remote = load_engine(pretrained.locate(model), engine), None
        if server is not None:
            from se_core.link.client import Remote  # slow to import, and rarely needed

            remote = Remote(server, loaded.info, token)
            remote.check()
        return cls(loaded, limit_db, separate_channels, remote)

    def enhance(self, audio: ArrayLike, rate: int) -> Samples:
        """Enhance floats, (samples,) or (samples, channels), keeping length, timing and level."""
        stream = self.stream(rate, wait=True)
        return np.concatenate([stream.process(audio), stream.flush()])

    def stream(self, rate: int, *, wait: bool = False) -> Stream:
        """Begin a signal that arrives in blocks. Its first block sets the channel count.

        A live stream does without a server's answers that are late. With `wait` it waits for them.
        """
        if self._remote is None:
            return Stream(self.engine, rate, self._floor, self._linked)
        from se_core.runtime.boosting import BoostedEngine

        boosted = BoostedEngine(self.engine, self._remote, wait)
        stream = Stream(boosted, rate, self._floor, self._linked)
        stream.boosting = boosted.boosting
        return stream
