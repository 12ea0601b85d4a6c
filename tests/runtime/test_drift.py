import numpy as np
import pytest

from se_core.runtime.drift import DriftBuffer
from tests.runtime.signals import level_db

RATE, BLOCK, HZ = 8000, 80, 1000


def play(seconds, drift, jitter=0.002, stalled_reader=(0, 0), stalled_writer=(0, 0)):
    """Two simulated devices. Returns the buffer, the tone that it played and each block's delay."""
    random = np.random.default_rng(0)
    ticks = np.arange(round(seconds * RATE / BLOCK)) * BLOCK / RATE
    events = [(tick / (1 + drift), "write") for tick in ticks] + [(tick, "read") for tick in ticks]
    events = [(time + random.uniform(0, jitter), kind) for time, kind in events]
    buffer, written, played, delays = DriftBuffer(RATE, 2), 0, [], []
    for now, kind in sorted(event for event in events if event[0] < seconds * 0.99):
        start, end = stalled_writer if kind == "write" else stalled_reader
        if start < now < end:
            continue
        if kind == "write":
            # The second channel carries the time of recording.
            tone = np.sin(2 * np.pi * HZ * np.arange(written, written + BLOCK) / RATE)
            buffer.write(np.stack([tone, np.full(BLOCK, now)], 1).astype(np.float32), now)
            written += BLOCK
        else:
            block = buffer.read(BLOCK, now)
            played.append(block[:, 0])
            delays.append(now - block[:, 1].mean())
    return buffer, np.concatenate(played), np.array(delays)


@pytest.mark.parametrize("drift", [-2e-3, -1e-4, 0, 1e-4, 2e-3])
def test_drift_causes_neither_gaps_nor_a_growing_delay(drift):
    buffer, tone, delays = play(60, drift)
    assert buffer.dropouts == 0
    assert delays[100:].max() < 0.05
    # Each sample of a pure tone follows from its neighbours, so any click stands out.
    tone = tone[RATE:]
    clicks = tone[2:] - 2 * np.cos(2 * np.pi * HZ / RATE) * tone[1:-1] + tone[:-2]
    assert np.abs(clicks).max() < 0.01
    assert level_db(tone) == pytest.approx(-3.01, abs=0.02)


@pytest.mark.parametrize("device", ["stalled_reader", "stalled_writer"])
def test_a_stall_counts_once_and_leaves_no_delay(device):
    buffer, _, delays = play(12, 0, **{device: (2, 4)})
    assert buffer.dropouts == 1
    assert delays[-100:].max() < 0.05
