"""Refusing settings that cannot work, before any stage spends time on them."""

from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import Any

from se_core import pretrained
from se_core.config import Config, DistillConfig, TrainConfig, parse_duration
from se_core.data import binaurec
from se_core.data.corpora import find_test_pairs
from se_core.errors import UserError
from se_core.scoring.metrics import choose_metrics
from se_core.stages.scene_checks import check_scene

CHOICES = {
    "launcher": ("local", "slurm"),
    "quantize.mode": ("none", "after", "weights", "w8a8"),
    "train.logger": ("csv", "wandb"),
    "train.accelerator": ("auto", "cpu", "gpu"),
    "train.precision": ("float32", "bf16"),
    "train.optimiser.name": ("muon", "adam"),
    "train.optimiser.decay_shape": ("linear", "cosine"),
    "train.monitor": ("valid/pesq", "valid/stoi", "valid/si_sdr", "valid/loss"),
}
RANGES = {
    "data.seed": (0, 2**30),
    "data.held_out_share": (0, 0.3),
    "data.simulated_rooms": (0, 1_000_000),
    "data.fixed_mixtures": (0, 100_000_000),
    "data.fixed_seconds": (0.5, 120),
    "data.valid_clips": (1, 100_000),
    "data.test_clips": (1, 100_000),
    "data.more_test_clips": (0, 100_000),
    "data.test_seconds": (0.5, 120),
    "data.shard_minutes": (0.01, 600),
    "data.tasks": (1, 100_000),
    "data.workers": (1, 1024),
    "train.optimiser.rate": (1e-9, 1e9),
    "train.optimiser.init_factor": (1e-6, 100),
    "train.optimiser.weight_decay": (0, 10),
    "train.optimiser.warmup": (0, 1),
    "train.optimiser.decay": (0, 1),
    "train.optimiser.lowest_rate": (0, 1),
    "train.optimiser.clip_norm": (1e-9, 1e9),
    "train.seed": (0, 2**30),
    "train.batch": (1, 65_536),
    "train.clip_seconds": (0.1, 120),
    "train.balance": (0, 1),
    "train.pool_hours": (0.001, 100_000),
    "train.window_steps": (1, 10**9),
    "train.devices": (1, 1024),
    "train.nodes": (1, 100_000),
    "train.workers": (0, 1024),
    "distill.teacher_share": (0, 1),
    "distill.rate": (1e-9, 1e9),
    "quantize.teacher_share": (0, 1),
    "quantize.rate": (1e-9, 1e9),
    "quantize.calibration_batches": (1, 100_000),
    "score.workers": (1, 1024),
    "slurm.cpus": (1, 1024),
    "slurm.prepare_tasks": (1, 100_000),
}


def check_settings(config: Config) -> None:
    for key, choices in _with_server(CHOICES).items():
        if (value := _get(config, key)) not in choices:
            raise UserError(f"{key} is {value}. Choose from {', '.join(choices)}.")

    ranges = {**RANGES, "data.task": (0, config.data.tasks - 1)}
    for section in ("data.mixing", "data.test_mixing"):
        for name, value in asdict(_get(config, section)).items():
            if name.endswith("_share"):
                ranges[f"{section}.{name}"] = (0, 1)
            elif not -200 <= value[0] <= value[1] <= 200:
                raise UserError(
                    f"{section}.{name} is {list(value)}. Write [lowest, highest] in dB."
                )
    for section in ("train", "distill", "quantize", *(["server"] if config.server.model else [])):
        ranges |= {f"{section}.steps": (1, 10**9), f"{section}.validations": (1, 100_000)}
        _check_end(section, _get(config, section))
    for key, (lowest, highest) in _with_server(ranges).items():
        value = _get(config, key)
        if value is not None and not lowest <= value <= highest:
            raise UserError(f"{key} is {value}. It must be from {lowest} to {highest}.")

    if config.data.fixed_mixtures and config.data.clean:
        raise UserError("data.clean gives ready-made pairs, so leave data.fixed_mixtures at 0.")
    check_scene(config.data)
    parse_duration(config.slurm.time)
    _check_what_later_stages_read(config)


def _with_server(rules: dict[str, Any]) -> dict[str, Any]:
    """A server is trained with the keys of `train`, so the same rules hold."""
    return rules | {key.replace("train.", "server."): rule for key, rule in rules.items()}


def _check_what_later_stages_read(config: Config) -> None:
    teachers = config.distill.teacher, config.quantize.teacher
    for weights in (config.train.init, config.server.init, *teachers):
        if weights not in (None, "float"):
            pretrained.locate(str(weights))
    if config.data.test and binaurec.is_binaurec(Path(config.data.test)):
        binaurec.list_mixtures(Path(config.data.test))
    elif config.data.test:
        find_test_pairs(Path(config.data.test))
    if config.score.metrics is not None:
        choose_metrics(config.score.metrics)


def _check_end(name: str, section: TrainConfig | DistillConfig) -> None:
    if section.max_time is not None:
        parse_duration(section.max_time)
    elif section.steps is None:
        raise UserError(f"Training has no end. Set {name}.steps, {name}.max_time or both.")


def _get(config: Config, key: str) -> Any:
    return reduce(getattr, key.split("."), config)
