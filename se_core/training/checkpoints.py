"""The last checkpoint, for resuming, and the best weights, for export."""

import logging
import math
import platform
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException

from se_core.config import Config, TrainConfig, portable
from se_core.model_file import METADATA_KEY
from se_core.models.weights import FORMAT_VERSION, save_weights
from se_core.training.schedule import Schedule

LAST, BEST = "last.ckpt", "best.safetensors"

log = logging.getLogger(__name__)


def describe(
    config: Config, train: TrainConfig, earlier: dict[str, Any], teacher: dict[str, Any] | None
) -> dict[str, Any]:
    """The description of weights that this config makes from the `earlier` ones, or from none."""
    about = {"model": train.model, "hours_seen": 0, "config": portable(config)}
    if earlier:
        carried = ("model", "hours_seen", "quantisation")
        about |= {key: earlier[key] for key in carried if key in earlier}
        about["started_from"] = {key: earlier[key] for key in earlier if key != "quantisation"}
    if teacher:
        about["teacher"] = {key: teacher[key] for key in ("model", "hours_seen", "hardware")}
    return about


class Checkpoints(lightning.pytorch.callbacks.Checkpoint):
    """As a subclass of Checkpoint, it runs after the callbacks whose state it saves."""

    def __init__(self, folder: Path, schedule: Schedule, about: dict[str, Any]) -> None:
        """`about` goes into the weights' description."""
        self.folder, self.schedule, self.about = folder, schedule, about
        self.config = schedule.config
        self.best = -math.inf
        self.hours_seen = 0.0
        self.saved_at = 0.0
        self.ranks = 0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("best", "hours_seen", "saved_at", "ranks")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        if self.ranks not in (0, trainer.world_size) and trainer.is_global_zero:
            log.warning(
                "The checkpoint is from %d processes and there are now %d, so the order of the "
                "data and the batch size change from here on.",
                self.ranks,
                trainer.world_size,
            )
        self.ranks = trainer.world_size

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.hours_seen += self.config.batch * self.config.clip_seconds * self.ranks / 3600
        is_due = self.schedule.seconds - self.saved_at >= self.config.save_seconds
        # A step that is about to be validated is saved after that.
        if (is_due or self.schedule.is_interrupted) and not trainer.enable_validation:
            self._save_last(trainer)

    def on_validation_end(self, trainer: lightning.Trainer, module: Any) -> None:
        monitor = self.config.monitor
        sign = -1 if monitor.endswith("loss") else 1
        score = sign * module.scores.get(monitor, -sign * math.inf)
        # Where the monitored metric fails on every clip, the latest weights count as the best.
        if score >= self.best:
            self.best = score
            if trainer.is_global_zero:
                about = {**self._describe(trainer), "validation": module.scores}
                save_weights(self.folder / BEST, module.model, about)
        if trainer.global_step:
            self._save_last(trainer)

    def on_save_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[METADATA_KEY] = {"format_version": FORMAT_VERSION, **self._describe(trainer)}

    def _describe(self, trainer: lightning.Trainer) -> dict[str, Any]:
        device = trainer.strategy.root_device
        processor = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        return {
            **self.about,
            "steps": trainer.global_step,
            "hours_seen": round(self.about["hours_seen"] + self.hours_seen, 3),
            "training_seconds": round(self.schedule.seconds),
            "hardware": f"{trainer.world_size} x {processor} ({platform.machine()})",
        }

    def _save_last(self, trainer: lightning.Trainer) -> None:
        self.saved_at = self.schedule.seconds
        partial = self.folder / f".partial-{LAST}"
        trainer.save_checkpoint(partial, weights_only=False)
        if trainer.is_global_zero:
            partial.replace(self.folder / LAST)
        if self.schedule.is_interrupted:
            raise SIGTERMException
