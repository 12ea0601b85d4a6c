"""Timing a model, and a peer beside it.

A machine's speed drifts, so the contenders take short turns, and a ratio is the median of the
ratios within each turn.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from se_core.compiler.errors import NativeUnavailable
from se_core.runtime.engine import Samples
from se_core.runtime.enhancer import Enhancer
from se_core.runtime.peer import CompiledPeer, OnnxPeer

Microseconds = NDArray[np.float64]

TURNS = 40
HOPS_IN_A_TURN = 50
HOPS_IN_A_FILE = 625
LEVEL = 0.1  # of the noise that is the input
PACED = ("stream", "peer")


@dataclass
class Timing:
    """All per hop of the model."""

    microseconds: float  # the median
    real_time_multiple: float
    times_faster_than_peer: float | None = None
    microseconds_p999: float | None = None


@dataclass
class Contender:
    run: Callable[[Samples], object]
    blocks: Sequence[Samples]
    hops_in_a_block: float = 1


def take_turns(contenders: Mapping[str, Contender]) -> dict[str, Microseconds]:
    """Each contender's time per hop in every turn, with warm caches."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, contender in contenders.items():
            contender.run(contender.blocks[0])
            start = time.thread_time()
            for block in contender.blocks:
                contender.run(block)
            seconds = time.thread_time() - start
            times[name].append(seconds / (len(contender.blocks) * contender.hops_in_a_block))
    return {name: np.array(seconds) * 1e6 for name, seconds in times.items()}


def pace(contenders: Mapping[str, Contender], period: float, hops: int) -> dict[str, Microseconds]:
    """The wall time of every hop when one comes each `period` seconds, and so finds cold caches."""
    times = {name: np.zeros(hops) for name in contenders}
    due = time.perf_counter()
    for hop in range(hops):
        for name, contender in contenders.items():
            due += period / len(contenders)
            time.sleep(max(0.0, due - time.perf_counter()))
            run, block = contender.run, contender.blocks[hop % len(contender.blocks)]
            start = time.perf_counter()
            run(block)
            times[name][hop] = (time.perf_counter() - start) * 1e6 / contender.hops_in_a_block
    return times


def noise(*shape: int) -> Samples:
    return LEVEL * np.random.default_rng(0).standard_normal(shape, np.float32)


class Benchmark:
    def __init__(self, enhancer: Enhancer) -> None:
        self.info = info = enhancer.info
        self.period = info.hop / info.rate
        self.notes: list[str] = []
        channels = () if len(info.inputs) == 1 else (len(info.inputs),)
        hops = noise(HOPS_IN_A_TURN, info.hop, *channels)
        file = noise(HOPS_IN_A_FILE * info.hop, *channels)

        # Silence follows sound, because a state that dies away is what could be slow.
        fallen_silent = enhancer.stream(info.rate)
        fallen_silent.process(np.concatenate([file, np.zeros_like(file)]))
        self.contenders = {
            "stream": Contender(enhancer.stream(info.rate).process, list(hops)),
            "silence": Contender(fallen_silent.process, list(np.zeros_like(hops))),
            "file": Contender(lambda x: enhancer.enhance(x, info.rate), [file], HOPS_IN_A_FILE),
        }

    def add_peer(self, path: Path, frame_seconds: float) -> None:
        peer = OnnxPeer(path)
        frames = list(noise(HOPS_IN_A_TURN, *peer.signal.shape))
        hops = frame_seconds / self.period
        self.contenders["peer"] = Contender(peer.run, frames, hops)
        try:
            compiled = CompiledPeer(path)
        except NativeUnavailable as reason:
            self.notes.append(f"The peer was not compiled. {reason}")
            return
        self.contenders["peer_compiled"] = Contender(compiled.run, frames, hops)
        expected = np.ravel([peer.run(frame) for frame in frames])
        difference = np.ravel([compiled.run(frame) for frame in frames]) - expected
        share = np.abs(difference).max() / np.abs(expected).max()
        self.notes.append(
            f"The compiled peer differs from ONNX Runtime by {share:.0e} of the peak."
        )

    def run(self, paced_seconds: float) -> dict[str, Timing]:
        warm = take_turns(self.contenders)
        timings = {name: self.summarise(times, warm.get("peer")) for name, times in warm.items()}
        if hops := round(paced_seconds / self.period):
            live = {name: one for name, one in self.contenders.items() if name in PACED}
            cold = pace(live, self.period, hops)
            for name, times in cold.items():
                timings[f"{name}_paced"] = timing = self.summarise(times, cold.get("peer"))
                timing.microseconds_p999 = float(np.percentile(times, 99.9))
        return timings

    def summarise(self, times: Microseconds, peer: Microseconds | None) -> Timing:
        median = float(np.median(times))
        ratio = None if peer is None else float(np.median(peer / times))
        return Timing(median, self.period * 1e6 / median, ratio)
