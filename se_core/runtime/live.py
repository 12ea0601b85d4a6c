"""Running a model between two audio devices."""

import time
from contextlib import ExitStack
from math import ceil, log10
from typing import Any, Self

import numpy as np
import sounddevice

from se_core.errors import UserError
from se_core.runtime.buffers import Queue
from se_core.runtime.drift import DriftBuffer
from se_core.runtime.engine import Samples
from se_core.runtime.enhancer import Enhancer
from se_core.runtime.stream import output_channels

BLOCK_SECONDS = 0.01
SILENT_PEAK = 1e-5
LOAD_SMOOTHING = 0.02  # the weight of one block


def device_list() -> str:
    devices = sounddevice.query_devices()
    return (
        f"{devices}\n> default input, < default output, * both" if devices else "No audio devices."
    )


def _find_device(choice: str | None, kind: str) -> dict[str, Any]:
    try:
        number_or_name = int(choice) if choice and choice.isdecimal() else choice
        return dict(sounddevice.query_devices(number_or_name, kind))
    except (ValueError, sounddevice.PortAudioError) as error:
        found = f"no single {kind} device '{choice}'" if choice else f"no default {kind} device"
        raise UserError(
            f"There is {found}. Give --{kind} a number from `se live --list-devices`."
        ) from error


class LiveLink:
    """Records, enhances and plays on the devices' own threads, inside a `with` block."""

    def __init__(
        self,
        enhancer: Enhancer,
        input: str | None = None,
        output: str | None = None,
        rate: int | None = None,
        channels: int | None = None,
    ) -> None:
        self._input, self._output = _find_device(input, "input"), _find_device(output, "output")
        self._rate = rate or round(self._input["default_samplerate"])
        self._inputs = channels or len(enhancer.info.inputs)
        self._outputs = output_channels(enhancer.info, self._inputs, "The recording")
        self._block = round(BLOCK_SECONDS * self._rate)
        self._stream = enhancer.stream(self._rate)
        self.boosting = self._stream.boosting
        # The stream gives a hop at a time. Starting this far ahead evens that out.
        self._enhanced = Queue(self._outputs, zeros=ceil(self._stream.latency * self._rate))
        self._buffer = DriftBuffer(self._rate, self._outputs)
        self._peaks = (SILENT_PEAK, SILENT_PEAK)
        self._overflows = self._underflows = 0
        self.route = f"{self._input['name']} -> {self._output['name']} at {self._rate} Hz"
        self.seconds = 0.0  # of audio recorded
        self.load = 0.0  # the share of real time that enhancing takes

    def __enter__(self) -> Self:
        # The first block builds the filters, which would be too slow inside a callback.
        self._enhance(np.zeros((4 * self._block, self._inputs), np.float32))
        shared = {"samplerate": self._rate, "blocksize": self._block, "latency": "low"}
        try:
            with ExitStack() as stack:
                player = sounddevice.OutputStream(
                    device=self._output["index"],
                    channels=self._outputs,
                    callback=self._play,
                    **shared,
                )
                stack.enter_context(player)
                recorder = sounddevice.InputStream(
                    device=self._input["index"],
                    channels=self._inputs,
                    callback=self._record,
                    **shared,
                )
                stack.enter_context(recorder)
                self._devices, self._closing = (recorder, player), stack.pop_all()
        except sounddevice.PortAudioError as error:
            raise UserError(
                f"{self.route} with {self._inputs} in and {self._outputs} out does not open "
                f"({error.args[0]}). Try another --rate, --channels or device."
            ) from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    @property
    def dropouts(self) -> int:
        """Gaps and jumps so far, on either device or in the buffer between them."""
        return self._overflows + self._underflows + self._buffer.dropouts

    def take_levels(self) -> list[float]:
        """The input's and the output's peak in dBFS since the last call."""
        peaks, self._peaks = self._peaks, (SILENT_PEAK, SILENT_PEAK)
        return [20 * log10(peak) for peak in peaks]

    def check(self) -> None:
        if not all(device.active for device in self._devices):
            raise UserError(f"{self.route} has stopped. Check that the devices are plugged in.")

    def _enhance(self, block: Samples) -> Samples:
        self._enhanced.push(self._stream.process(block).T)
        return self._enhanced.pop(len(block)).T

    def _record(self, block: Samples, count: int, _: object, status: Any) -> None:
        start = time.perf_counter()
        enhanced = self._enhance(block)
        self._buffer.write(enhanced, start)
        duration = count / self._rate
        self.load += LOAD_SMOOTHING * ((time.perf_counter() - start) / duration - self.load)
        self.seconds += duration
        self._overflows += status.input_overflow
        self._peaks = (
            float(np.abs(block).max(initial=self._peaks[0])),
            float(np.abs(enhanced).max(initial=self._peaks[1])),
        )

    def _play(self, block: Samples, count: int, _: object, status: Any) -> None:
        np.clip(self._buffer.read(count, time.perf_counter()), -1, 1, out=block)
        self._underflows += status.output_underflow and self.seconds > 0
