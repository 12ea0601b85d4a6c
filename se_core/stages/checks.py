"""Refusing settings that cannot work, before any stage spends time on them."""

from dataclasses import asdict
from functools import reduce
from typing import Any

from se_core.config import Config, parse_duration
from se_core.errors import UserError

CHOICES = {
    "train.logger": ("csv", "wandb"),
    "train.accelerator": ("auto", "cpu", "gpu"),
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
    "train.steps": (1, 10**9),
    "train.seed": (0, 2**30),
    "train.batch": (1, 65_536),
    "train.clip_seconds": (0.1, 120),
    "train.balance": (0, 1),
    "train.pool_hours": (0.001, 100_000),
    "train.window_steps": (1, 10**9),
    "train.validations": (1, 100_000),
    "train.devices": (1, 1024),
    "train.nodes": (1, 100_000),
    "train.workers": (0, 1024),
    "score.workers": (1, 1024),
}


def check_settings(config: Config) -> None:
    for key, choices in CHOICES.items():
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
    for key, (lowest, highest) in ranges.items():
        value = _get(config, key)
        if value is not None and not lowest <= value <= highest:
            raise UserError(f"{key} is {value}. It must be from {lowest} to {highest}.")

    if config.train.max_time is not None:
        parse_duration(config.train.max_time)
    elif config.train.steps is None:
        raise UserError("Training has no end. Set train.steps, train.max_time or both.")
    if config.data.fixed_mixtures and config.data.clean:
        raise UserError("data.clean gives ready-made pairs, so leave data.fixed_mixtures at 0.")


def _get(config: Config, key: str) -> Any:
    return reduce(getattr, key.split("."), config)
