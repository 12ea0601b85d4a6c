"""How far a run has come, in steps or in time, and what follows from that."""

import signal
import statistics
import time
from collections import deque
from typing import Any

import lightning
import torch

from se_core.config import TrainConfig, parse_duration
from se_core.training.optimisers import learning_rate

START_UP_STEPS = 2  # they load the data and compile kernels, so their time does not count
TIMED_STEPS = 200


class Schedule(lightning.Callback):
    """Sets the learning rate, asks for validations and ends the run, all by its progress."""

    def __init__(self, config: TrainConfig) -> None:
        self.config = config
        self.peak_rate = config.optimiser.rate * (
            config.optimiser.init_factor if config.init else 1
        )
        self.time_limit = parse_duration(config.max_time) if config.max_time else None
        self.seconds = 0.0  # spent on this run, over all its resumptions
        self.progress = 0.0  # from 0 to 1
        self.rate = 0.0
        self.validations = 0
        self.is_interrupted = False
        self._was_signalled = False
        self._last_tick = 0.0
        self._steps_made = 0  # by this process
        self._step_seconds: deque[float] = deque(maxlen=TIMED_STEPS)

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "progress": self.progress, "validations": self.validations}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        trainer.should_stop = self.progress == 1  # it may have been killed after its last step
        trainer.limit_val_batches = 0
        # Lightning's own handler would not save, and deadlocks if only one rank is signalled.
        signal.signal(signal.SIGTERM, self._note_signal)

    def _note_signal(self, *_: Any) -> None:
        self._was_signalled = True

    def on_train_batch_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.rate = learning_rate(self.progress, self.peak_rate, self.config.optimiser)
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = self.rate

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, *_: Any) -> None:
        now = time.monotonic()
        self._steps_made += 1
        passed = now - self._last_tick if self._steps_made > START_UP_STEPS else 0.0
        signalled = float(self._was_signalled)
        self._last_tick = now
        # All ranks must agree on the time and on a signal, or they would stop at different steps.
        if trainer.world_size > 1:  # alone, this would only wait for the GPU
            own = torch.tensor([passed, signalled], device=module.device)
            passed, signalled = trainer.strategy.reduce(own, reduce_op="mean").tolist()
        self.seconds += passed
        if passed:
            self._step_seconds.append(passed)
        self.is_interrupted = signalled > 0

        by_steps = trainer.global_step / self.config.steps if self.config.steps else 0
        by_time = self.seconds / self.time_limit if self.time_limit else 0
        self.progress = min(max(by_steps, by_time), 1)
        trainer.should_stop = self.progress == 1
        due = int(self.progress * self.config.validations) > self.validations
        # Lightning validates every so many steps. This makes it now or not at all.
        trainer.limit_val_batches = 1.0 if due else 0

    def speed(self, ranks: int) -> float | None:
        """Seconds of audio a second, by the median of the latest steps."""
        if not self._step_seconds:
            return None
        audio = ranks * self.config.batch * self.config.clip_seconds
        return audio / statistics.median(self._step_seconds)

    def on_validation_end(self, *_: Any) -> None:
        self.validations = int(self.progress * self.config.validations)
