"""Running a model on audio at its own rate. Blocks are (channels, samples)."""

import numpy as np

from se_core.runtime.buffers import Queue, Skip
from se_core.runtime.channel_link import ChannelLink
from se_core.runtime.engine import Engine, Samples, Session


class HopRunner:
    """Gathers whole hops for the engine. A one-channel model runs once for each channel."""

    def __init__(self, engine: Engine, floor: float, channels: int, linked: bool) -> None:
        self.info = info = engine.info
        self._per_channel = len(info.inputs) == 1 and channels > 1
        self._sessions = [engine.start(floor) for _ in range(channels if self._per_channel else 1)]
        # For each output, the input channel that it is aligned with.
        self.references = list(range(channels)) if self._per_channel else info.references
        linked = linked and self._per_channel and info.delay >= info.hop
        self._link = ChannelLink(channels, info.hop, info.delay) if linked else None
        self._waiting = Queue(channels)
        self._undo_delay = Skip(info.delay)

    def process(self, block: Samples) -> Samples:
        """The output that is ready, aligned with the input."""
        _, enhanced = self.run_hops(block)
        return self._undo_delay(enhanced)

    def run_hops(self, block: Samples) -> tuple[Samples, Samples]:
        """The whole hops that `block` completes and the output for them, `info.delay` late."""
        self._waiting.push(block)
        hops = self._waiting.pop(len(self._waiting) // self.info.hop * self.info.hop)
        if hops.size == 0:
            return hops, hops[self.references]
        if not self._per_channel:
            return hops, self._sessions[0].run(np.ascontiguousarray(hops.T)).T
        pairs = zip(self._sessions, np.ascontiguousarray(hops), strict=True)
        enhanced = np.array([session.run(channel) for session, channel in pairs])
        return hops, self._link(hops, enhanced) if self._link else enhanced

    def shortfall(self) -> int:
        """Fewer samples than this give no output."""
        return self.info.hop - len(self._waiting)

    def direct_session(self, samples: int) -> Session | None:
        """The session, if blocks of this length can go straight through it from now on."""
        busy = len(self._waiting) or self._undo_delay.remaining
        return None if self._per_channel or busy or samples % self.info.hop else self._sessions[0]
