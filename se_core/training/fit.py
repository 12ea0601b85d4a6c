"""One training run, from its first step or from its last checkpoint."""

import logging
import shutil
import sys
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.utilities.warnings import disable_possible_user_warnings
from lightning.pytorch.utilities.exceptions import SIGTERMException

from se_core.config import Config
from se_core.errors import INTERRUPTED_STATUS
from se_core.training.checkpoints import LAST, Checkpoints, describe
from se_core.training.cluster import placement
from se_core.training.fused import fuse
from se_core.training.journal import Journal, make_loggers
from se_core.training.module import Supervised
from se_core.training.schedule import Schedule


def fit(
    module: Supervised,
    data: lightning.LightningDataModule,
    config: Config,
    folder: Path,
    earlier: dict[str, Any],
    teacher: dict[str, Any] | None = None,
) -> None:
    """Train, and leave best.safetensors, last.ckpt and logs/metrics.csv in `folder`.

    `earlier` is the description of the weights that the model starts from, or empty, and
    `teacher` that of the weights it learns from.
    """
    train = module.config
    folder.mkdir(parents=True, exist_ok=True)
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    disable_possible_user_warnings()  # hints about loader workers, which mixing does not use

    warnings.filterwarnings("ignore", ".*LeafSpec")  # from Lightning to itself, on every run

    schedule = Schedule(train)
    trainer = lightning.Trainer(
        **placement(train),
        callbacks=[
            schedule,
            Journal(schedule),
            Checkpoints(folder, schedule, describe(config, train, earlier, teacher)),
        ],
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
    _tune(module.train(), trainer.strategy.root_device)
    last = folder / LAST if (folder / LAST).exists() else None
    if trainer.is_global_zero and (folder / "logs").exists():
        shutil.rmtree(folder / "logs")  # the journal writes it again from the checkpoint
    torch.set_flush_denormal(True)  # saturated gates reach them, and they are very slow on a CPU
    try:
        if earlier and not last:
            # So the best weights are never worse than those that training began with.
            trainer.validate(module, datamodule=data, verbose=False)
        trainer.fit(module, datamodule=data, ckpt_path=last, weights_only=True)
    except SIGTERMException:  # left alone, it would exit with 0 as if training had finished
        sys.exit(INTERRUPTED_STATUS)
    finally:
        torch.set_flush_denormal(False)


def _tune(module: Supervised, device: torch.device) -> None:
    """Choose the kernels that are fastest on this device."""
    if device.type == "cpu":
        fuse(module)
    elif _runs_triton(device):
        from se_core.training.gpu import ON_GPU

        fuse(module, ON_GPU)
        torch.set_float32_matmul_precision("high")
        if module.config.compile:
            module.compile_training(mode="reduce-overhead")  # which replays CUDA graphs


def _runs_triton(device: torch.device) -> bool:
    """Our kernels are built for NVIDIA's compute capability 8 and up: Ampere or later."""
    if device.type != "cuda" or torch.version.hip or find_spec("triton") is None:
        return False
    return torch.cuda.get_device_capability(device)[0] >= 8
