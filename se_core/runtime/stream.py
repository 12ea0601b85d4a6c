"""Enhancing audio that arrives in blocks of any size."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from se_core.errors import UserError
from se_core.model_file import LOUDEST_SAMPLE, ModelInfo
from se_core.runtime.engine import Engine, Samples
from se_core.runtime.full_band import FullBandRunner, latency_seconds
from se_core.runtime.hops import HopRunner
from se_core.runtime.limits import BLOCK_SAMPLES, MAX_CHANNELS, check_layout

FLOAT32 = np.dtype(np.float32)
MAX_SAMPLE = np.float32(LOUDEST_SAMPLE)  # a plain float would overflow in a float16 comparison


def output_channels(info: ModelInfo, channels: int, name: str) -> int:
    """How many channels the model gives for `channels`. `name` says whose they are."""
    if len(info.inputs) == 1:
        return channels
    if channels != len(info.inputs):
        raise UserError(
            f"{name} has {channels} channel{'s' * (channels != 1)}, and {info.name} takes "
            f"{len(info.inputs)} ({', '.join(info.inputs)}). "
            "Give it those, or use a one-channel model, which takes any number."
        )
    return len(info.outputs)


@dataclass
class Boosting:
    """How many of a stream's frames had the server's help."""

    frames: int = 0
    boosted: int = 0

    def __str__(self) -> str:
        return f"{self.boosted:,} of {self.frames:,} frames were boosted"


class Stream:
    """One signal on its way through a model. Get one from `Enhancer.stream`.

    Streams are independent, so each may run in a thread of its own.
    """

    rate: int
    latency: float  # seconds; after n samples in, at least n - latency * rate have come out
    boosting: Boosting | None = None  # with a server; it counts on across `flush` and `reset`

    def __init__(self, engine: Engine, rate: int, floor: float, linked: bool) -> None:
        if not isinstance(rate, int | float | np.number) or rate % 1 != 0:
            raise UserError(
                f"The rate is {reprlib.repr(rate)}. Give a whole number of Hz, such as 48000."
            )
        check_layout("The audio", rate, channels=1)
        self.rate = int(rate)
        self.latency = latency_seconds(self.rate, engine.info)
        self._engine, self._floor, self._linked = engine, floor, linked
        self.reset()

    def reset(self) -> None:
        """Forget everything, samples not yet returned included."""
        self._runner: HopRunner | FullBandRunner | None = None
        self._channel_shape: tuple[int, ...] = ()  # the first block's: () or (channels,)
        self._owed = 0  # samples taken and not yet returned
        self._held: list[Samples] = []  # blocks that the runner has not seen yet
        self._shortfall = 1  # samples that it needs beyond those before it has any output
        self._direct_shape: tuple[int, ...] | None = None
        self._direct_run: Callable[[Samples], Samples] = np.copy  # lets go of the last session

    def process(self, block: ArrayLike) -> Samples:
        """Take floats, (samples,) or (samples, channels), and return the samples that are ready."""
        # Steady whole hops at the model's rate go straight in, as a hop takes only microseconds.
        if (
            type(block) is np.ndarray
            and block.shape == self._direct_shape
            and block.dtype is FLOAT32
            and block.flags.c_contiguous
        ):
            return self._direct_run(block)
        return self._process_buffered(as_audio(block))

    def flush(self) -> Samples:
        """End the signal and return its last samples. The next block begins a new signal."""
        owed = self._owed
        if self._runner is None:
            return np.zeros(0, np.float32)
        silence = np.zeros((ceil(self.latency * self.rate), *self._channel_shape), np.float32)
        rest = self._process_buffered(silence)[:owed]
        self.reset()
        return rest

    def _process_buffered(self, audio: Samples) -> Samples:
        runner = self._runner or self._begin(audio.shape[1:])
        if audio.shape[1:] != self._channel_shape:
            began = f"(samples, {self._channel_shape[0]})" if self._channel_shape else "(samples,)"
            raise UserError(
                f"This block has shape {audio.shape}, and the stream began with {began}. "
                "Keep the channels the same, or call reset()."
            )
        self._owed += len(audio)
        self._direct_shape = None
        self._shortfall -= len(audio)
        if self._shortfall > 0:  # nothing can come out yet, so the work can wait
            if len(audio):
                self._held.append(audio.copy())  # the caller may reuse its array
            return self._nothing

        output = _run(runner, np.concatenate([*self._held, audio]) if self._held else audio)
        self._held, self._shortfall = [], runner.shortfall()
        self._owed -= len(output)
        if isinstance(runner, HopRunner) and (session := runner.direct_session(len(audio))):
            self._direct_shape, self._direct_run = audio.shape, session.run
        return output

    def _begin(self, channel_shape: tuple[int, ...]) -> HopRunner | FullBandRunner:
        info = self._engine.info
        channels = channel_shape[0] if channel_shape else 1
        outputs = output_channels(info, channels, "The audio")
        self._nothing = np.zeros((0, outputs) if channel_shape else 0, np.float32)
        self._channel_shape = channel_shape
        self._runner = runner = HopRunner(self._engine, self._floor, channels, self._linked)
        if self.rate != info.rate:
            self._runner = FullBandRunner(runner, self.rate, channels, self._floor, self._linked)
        return self._runner


def as_audio(block: ArrayLike) -> Samples:
    audio = np.asarray(block)
    if audio.dtype.kind != "f":
        raise UserError(
            f"The samples are {audio.dtype}, and floats with full scale at 1 are expected. "
            "Divide integers by their full scale, such as `samples / 32768` for int16."
        )
    if audio.ndim not in (1, 2) or (audio.ndim == 2 and not 1 <= audio.shape[1] <= MAX_CHANNELS):
        raise UserError(
            f"The audio has shape {audio.shape}, and (samples,) or (samples, channels) with up to "
            f"{MAX_CHANNELS} channels is expected. If the channels come first, pass `audio.T`."
        )
    return audio


def _run(runner: HopRunner | FullBandRunner, audio: Samples) -> Samples:
    """Long audio goes through in pieces that fit the processor's cache."""
    channels = audio[None] if audio.ndim == 1 else audio.T
    step = BLOCK_SAMPLES // len(channels)
    if len(audio) > step:
        starts = range(0, len(audio), step)
        return np.concatenate([_run(runner, audio[start : start + step]) for start in starts])
    output = runner.process(finite(channels))
    if len(output) == 1 and audio.ndim == 2:
        return output.T  # needs no copy
    return output[0] if audio.ndim == 1 else np.stack(list(output), axis=1)


def finite(block: Samples) -> Samples:
    """Contiguous float32, in which samples that cannot be sound, such as NaN, are 0."""
    sizes = np.abs(block)
    if not sizes.max(initial=0) < MAX_SAMPLE:
        block = np.where(sizes < MAX_SAMPLE, block, 0)
    return np.ascontiguousarray(block, np.float32)
