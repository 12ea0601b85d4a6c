"""What a run shows and logs: a progress bar, a line for each validation, CSV and wandb."""

import logging
import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any, SupportsFloat

import lightning
from lightning.pytorch.loggers import CSVLogger, Logger
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from se_core.training.schedule import Schedule

LOG_STEPS = 20
LINE_SECONDS = 60  # between progress lines where there is no terminal

log = logging.getLogger(__name__)


def make_loggers(folder: Path, name: str, settings: dict[str, Any]) -> list[Logger]:
    loggers: list[Logger] = [CSVLogger(folder, name="logs", version="")]
    if settings["train"]["logger"] == "wandb":
        from lightning.pytorch.loggers import WandbLogger

        # A resumed run must find its own id again, and a new one must not.
        id_file = folder / "wandb_id"
        if not id_file.exists():
            id_file.write_text(secrets.token_hex(6))
        loggers.append(
            WandbLogger(name, folder, id=id_file.read_text(), project="se-core", config=settings)
        )
    return loggers


class Journal(lightning.Callback):
    """Its rows travel in the checkpoint, so a resumed run's CSV has each step exactly once."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.rows: list[tuple[int, dict[str, float]]] = []
        self.losses: list[SupportsFloat] = []  # read only for a row, as that waits for a GPU
        self.bar = Progress(
            TextColumn("Training"),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
        )
        self.task = self.bar.add_task("", total=1)
        self._line_at = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "losses": [float(loss) for loss in self.losses]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        if not trainer.is_global_zero:
            return
        if trainer.global_step:
            log.info("Resuming from step %d.", trainer.global_step)
            for step, row in self.rows:
                trainer.loggers[0].log_metrics(row, step)
        if self.bar.console.is_terminal:
            self.bar.start()

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, output: Any, *__: Any) -> None:
        self.losses.append(output["loss"])
        schedule = self.schedule
        if len(self.losses) < LOG_STEPS and schedule.progress < 1:
            return
        loss = sum(map(float, self.losses)) / len(self.losses)
        self.losses = []
        self._record(trainer, {"train/loss": loss, "train/rate": schedule.rate})

        left = timedelta(seconds=round(schedule.seconds * (1 / schedule.progress - 1)))
        status = f"step {trainer.global_step}, loss {loss:.3f}, {left} left"
        if speed := schedule.speed(trainer.world_size):
            status += f", {speed:,.0f} x real time"
        self.bar.update(self.task, completed=schedule.progress, description=status)
        line_is_due = schedule.seconds - self._line_at >= LINE_SECONDS
        if line_is_due and trainer.is_global_zero and not self.bar.console.is_terminal:
            self._line_at = schedule.seconds
            log.info("%3.0f%%  %s", 100 * schedule.progress, status)

    def on_validation_end(self, trainer: lightning.Trainer, module: Any) -> None:
        self._record(trainer, module.scores)
        if trainer.is_global_zero:
            shown = {name.removeprefix("valid/"): value for name, value in module.scores.items()}
            text = "  ".join(f"{name} {value:.4g}" for name, value in shown.items() if value)
            line = f"Validation at step {trainer.global_step}:  {text}"
            self.bar.console.print(line, soft_wrap=True, highlight=False)

    def on_train_end(self, trainer: lightning.Trainer, _: Any) -> None:
        self._close()
        if trainer.is_global_zero and (speed := self.schedule.speed(trainer.world_size)):
            log.info("Trained at %s times real time.", f"{speed:,.0f}")

    def on_exception(self, *_: Any) -> None:
        self._close()

    def _close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()

    def _record(self, trainer: lightning.Trainer, row: dict[str, float]) -> None:
        self.rows.append((trainer.global_step, row))
        for logger in trainer.loggers:
            logger.log_metrics(row, trainer.global_step)
            logger.save()
