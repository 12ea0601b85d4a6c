"""Models at the two ends of a link. An edge with its server's help is an engine like any other."""

import weakref
from collections import deque

import numpy as np

from se_core.link.client import Client, Remote
from se_core.link.protocol import fits_uplink
from se_core.link.server import Limits, Server, Step
from se_core.runtime.engine import Arrivals, PortEngine, PortSession, Samples
from se_core.runtime.stream import Boosting, finite


def server_for(engine: PortEngine, limits: Limits) -> Server:
    def start() -> Step:
        session = engine.start(floor=0)
        return lambda samples: session.exchange(samples, None)[1]

    return Server(engine.info, start, limits)


class BoostedEngine:
    """For one stream, whose counts it keeps."""

    def __init__(self, edge: PortEngine, remote: Remote, wait: bool) -> None:
        self.name, self.info = edge.name, edge.info
        self.boosting = Boosting()
        self._edge, self._remote, self._wait = edge, remote, wait

    def start(self, floor: float) -> "BoostedSession":
        return BoostedSession(self._edge.start(floor), self._remote, self._wait, self.boosting)


class BoostedSession:
    def __init__(self, edge: PortSession, remote: Remote, wait: bool, boosting: Boosting) -> None:
        self._edge, self._port, self._boosting = edge, remote.port, boosting
        self._row_size, self._wait = remote.uplink.size, wait
        self._frame = 0
        # For the hops whose answers are on the way, and for the one before them.
        self._fitted = deque([True] * (self._port.delay + 1))
        self._client = Client(remote, live=not wait)
        weakref.finalize(self, self._client.close)

    def run(self, samples: Samples) -> Samples:
        # The server hears what the edge hears, and the caller may reuse its own array.
        rows = finite(samples).copy().reshape(-1, self._row_size)
        self._fitted.extend(fits_uplink(rows).tolist())
        first, self._frame = self._frame, self._frame + len(rows)
        if self._wait:
            self._client.send(first, rows)
        enhanced, _ = self._edge.exchange(samples, self._arrivals(first, len(rows)))
        if not self._wait:  # only now, or the link's thread would take the GIL from this block
            self._client.send(first, rows)
        return enhanced

    def _arrivals(self, first: int, hops: int) -> Arrivals:
        values = np.zeros((hops, self._port.size), np.float32)
        present = np.zeros((hops, 1), np.float32)
        due = first - self._port.delay
        for hop, answer in enumerate(self._client.take(range(due, due + hops))):
            was_heard = self._fitted.popleft() and self._fitted[0]  # a frame spans two hops
            if was_heard and answer is not None:
                values[hop], present[hop] = answer, 1
                self._boosting.boosted += 1
        self._boosting.frames += hops
        return Arrivals(values, present)
