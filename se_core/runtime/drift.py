"""A buffer between two audio devices, whose clocks never run at quite the same speed."""

from collections import deque
from math import ceil
from threading import Lock

import numpy as np

from se_core.runtime.buffers import Queue
from se_core.runtime.engine import Samples

MARGIN_SECONDS = 0.010  # kept in reserve at the emptiest moment, for a callback that comes late
WATCH_SECONDS = 3  # the emptiest moment of this long steers the speed
SETTLING_SECONDS = 5  # a surplus or shortfall is worked off over about this long
MAX_SPEED_CHANGE = 0.003  # a twentieth of a semitone, and many times a real clock's error
MAX_SURPLUS_SECONDS = 0.04  # more would take too long to work off, and is skipped
MAX_QUEUE_SECONDS = 1
TAPS, PHASES = 32, 1024


def _fractional_delays() -> Samples:
    """(PHASES + 1, TAPS): windowed sincs that read between the two middle taps."""
    distance = np.arange(TAPS) - (TAPS // 2 - 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    filters = np.sinc(distance) * np.i0(7 * np.sqrt(1 - (2 * distance / TAPS) ** 2))
    return np.asarray(filters / filters.sum(axis=1, keepdims=True), np.float32)


class DriftBuffer:
    """Plays slightly faster or slower so that it neither runs dry nor builds up a delay.

    One thread writes and another reads. Blocks are (samples, channels), and `now` is in seconds.
    """

    def __init__(self, rate: int, channels: int) -> None:
        self.dropouts = 0  # times that it ran dry or had to skip
        self._rate, self._channels = rate, channels
        self._margin = round(MARGIN_SECONDS * rate)
        self._filters = _fractional_delays()
        self._lock = Lock()
        self._queue = Queue(channels)
        self._phase = 0.0  # how far between two samples the next one is read
        self._next_write = 0.0  # when it is due
        self._playing = False
        self._watching_since = 0.0
        # (when, reserve) with rising reserves, so that the first is the lowest of the watched time.
        self._lows: deque[tuple[float, int]] = deque()

    def write(self, block: Samples, now: float) -> None:
        with self._lock:
            self._queue.push(block.T)
            self._queue.pop(max(len(self._queue) - MAX_QUEUE_SECONDS * self._rate, 0))
            self._next_write = now + len(block) / self._rate

    def read(self, count: int, now: float) -> Samples:
        """Exactly `count` samples, which are silent while there is too little to play."""
        with self._lock:
            spare = len(self._queue) - ceil(count * (1 + MAX_SPEED_CHANGE)) - TAPS
            # Reckon as if each block trickled in until the next. Otherwise the reserve would hold
            # still for minutes, and then drop by a block when a read overtakes a write.
            reserve = spare - max(round((self._next_write - now) * self._rate), 0)
            if self._playing and spare < 0:
                self._playing = False
                self.dropouts += 1
            if not self._playing:
                if reserve < self._margin:
                    return np.zeros((count, self._channels), np.float32)
                self._playing = True
                self._watch_afresh(now)
            return self._interpolate(count, self._steer(reserve, now))

    def _watch_afresh(self, now: float) -> None:
        self._lows.clear()
        self._watching_since = now

    def _steer(self, reserve: int, now: float) -> float:
        """The speed that brings the lowest recent reserve to the margin."""
        while self._lows and self._lows[-1][1] >= reserve:
            self._lows.pop()
        self._lows.append((now, reserve))
        while self._lows[0][0] < now - WATCH_SECONDS:
            self._lows.popleft()

        surplus = self._lows[0][1] - self._margin
        watched = now > self._watching_since + WATCH_SECONDS
        if watched and surplus > MAX_SURPLUS_SECONDS * self._rate:  # a device stalled earlier
            self._queue.pop(surplus)
            self._watch_afresh(now)
            self.dropouts += 1
            return 1
        change = surplus / (SETTLING_SECONDS * self._rate)
        return 1 + min(max(change, -MAX_SPEED_CHANGE), MAX_SPEED_CHANGE)

    def _interpolate(self, count: int, speed: float) -> Samples:
        fractions, starts = np.modf(self._phase + speed * np.arange(count))
        spans = self._queue.samples[:, starts.astype(int)[:, None] + np.arange(TAPS)]
        filters = self._filters[np.rint(fractions * PHASES).astype(int)]
        used, self._phase = divmod(self._phase + speed * count, 1)
        self._queue.pop(int(used))
        return np.asarray(np.einsum("cst,st->sc", spans, filters))
