"""Short training runs of a tiny model."""

import csv
import os
import subprocess
import sys

import torch

from tests.corpus import RECIPE, ROOT, TINY_MODEL

STEPS = 30
SETTINGS = [
    *TINY_MODEL,
    f"train.steps={STEPS}",
    "train.clip_seconds=0.3",
    "train.validations=2",
    "train.save_seconds=0",
    "data.test_seconds=1",
    # Several shards and windows, so that resuming has to find its place among them.
    "data.shard_minutes=0.05",
    "train.pool_hours=0.002",
    "train.window_steps=7",
]


def failing(**arguments):
    settings = {"type": "tests.training.losses.Failing", **arguments}
    return [f"train.loss.{name}={value}" for name, value in settings.items()]


def start(exp, settings, script=RECIPE / "02_train.py", launcher=()):
    """Stage 2 as a process of its own."""
    command = [sys.executable, *launcher, script, "--conf=smoke", f"--exp={exp}", *settings]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "SE_CORE_RUNNER": "1"}
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    """The exit status and the messages."""
    try:
        _, messages = process.communicate(timeout=400)
    finally:
        process.kill()
    return process.returncode, messages


def checkpoint(exp):
    return torch.load(exp / "train/last.ckpt", weights_only=True)


def log_rows(exp):
    with (exp / "train/logs/metrics.csv").open() as file:
        return list(csv.DictReader(file))


def assert_same_run(first, second):
    weights = [checkpoint(exp)["state_dict"] for exp in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert log_rows(first) == log_rows(second)
