"""One training run, from its first step or from its last checkpoint."""

import logging
from dataclasses import asdict
from pathlib import Path

import lightning
import torch
from lightning.fabric.utilities.warnings import disable_possible_user_warnings
from torch import nn

from se_core.config import Config, portable
from se_core.models import Model
from se_core.models.weights import load_weights
from se_core.training.checkpoints import LAST, Checkpoints
from se_core.training.fused import fuse
from se_core.training.journal import Journal, make_loggers
from se_core.training.module import Supervised
from se_core.training.schedule import Schedule


def fit(
    model: Model, loss: nn.Module, data: lightning.LightningDataModule, config: Config, folder: Path
) -> None:
    """Train, and leave best.safetensors, last.ckpt and logs/metrics.csv in `folder`."""
    train = config.train
    folder.mkdir(parents=True, exist_ok=True)
    earlier = load_weights(model, train.init) if train.init else {}
    about = {
        "model": train.model,
        "config": portable(config),
        "hours_seen": earlier.get("hours_seen", 0),
    }
    fuse(model)
    torch.set_flush_denormal(True)  # saturated gates reach them, and they are very slow on a CPU
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    disable_possible_user_warnings()  # hints about loader workers, which mixing does not use

    schedule = Schedule(train)
    trainer = lightning.Trainer(
        accelerator=train.accelerator,
        devices=train.devices,
        num_nodes=train.nodes,
        callbacks=[schedule, Journal(schedule), Checkpoints(folder, schedule, about)],
        logger=make_loggers(folder, config.name, asdict(config)),
        default_root_dir=folder,
        # The schedule decides when to validate and when to stop.
        max_epochs=-1,
        val_check_interval=1,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = Supervised(model, loss, train)
    last = folder / LAST
    if trainer.is_global_zero:
        (folder / "logs" / "metrics.csv").unlink(missing_ok=True)  # the journal writes it again
    if train.init and not last.exists():
        # Fine-tuning then never ends with weights that are worse than those it began with.
        trainer.validate(module, datamodule=data, verbose=False)
    trainer.fit(
        module, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True
    )
