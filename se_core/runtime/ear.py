"""One of two hearing aids that exchange the signals of their front microphones."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from se_core import pretrained
from se_core.errors import UserError
from se_core.runtime.engine import Arrivals, Samples
from se_core.runtime.engines import load_engine
from se_core.runtime.enhancer import floor_for
from se_core.runtime.stream import as_audio


class Ear:
    """One ear's stream, in whole hops at `info.rate`. Its output is `info.delay` samples late.

    `model` is a shipped binaural model or an ear.onnx. The other arguments are `Enhancer.load`'s.
    """

    def __init__(
        self, model: str | Path, *, engine: str | None = None, limit_db: float | None = None
    ) -> None:
        shipped = f"{model}/ear" if f"{model}/ear" in pretrained.ears() else model
        self._engine = load_engine(pretrained.locate(shipped), engine)
        self.info = info = self._engine.info
        if info.receives is None or info.receives.size != info.hop or info.receives.partner:
            raise UserError(
                f"{info.name} is not a model for one ear. "
                "Give a binaural model's name, such as tango, or an experiment's ear.onnx."
            )
        self.link_delay = info.receives.delay  # hops
        self._floor = floor_for(limit_db)
        self.reset()

    def reset(self) -> None:
        self._session = self._engine.start(self._floor)

    def process(self, own: ArrayLike, received: ArrayLike | None) -> Samples:
        """This ear's microphones (samples, 2), front first, to its output (samples,).

        `received` (samples,) is what the other ear's front microphone heard `link_delay` hops
        earlier. Give None while the link is down, or NaN for each hop that was lost.
        """
        samples, hop, channels = as_audio(own), self.info.hop, len(self.info.inputs)
        if samples.shape[1:] != (channels,) or len(samples) % hop:
            raise UserError(
                f"The ear's own audio has shape {samples.shape}, and (a multiple of {hop}, "
                f"{channels}) is expected. Give whole hops of {', '.join(self.info.inputs)}."
            )
        arrivals = None
        if received is not None:
            values = as_audio(received)
            if values.shape != (len(samples),):
                raise UserError(
                    f"The received audio has shape {values.shape}, and ({len(samples)},) is "
                    "expected. Give as many samples as of the ear's own, or None."
                )
            arrivals = Arrivals(
                values.reshape(-1, hop), np.ones((len(values) // hop, 1), np.float32)
            )
        return self._session.exchange(samples.astype(np.float32), arrivals)[0][:, 0]
