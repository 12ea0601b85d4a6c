"""Losses that go wrong on purpose, for configs to name."""

import os
import signal
from pathlib import Path

import torch

from se_core.training.losses import HybridLoss


class Failing(HybridLoss):
    """Fails at one training step. With `marker`, only the first run that gets there does."""

    def __init__(self, step, how, marker=None, rank="0"):
        super().__init__()
        self.steps_left, self.how, self.marker, self.rank = step, how, marker, rank

    def forward(self, comparison):
        loss = super().forward(comparison)
        self.steps_left -= loss.requires_grad
        if self.steps_left != -1 or os.environ.get("LOCAL_RANK", "0") != str(self.rank):
            return loss
        if self.how == "nan":
            return loss * torch.nan
        if self.how == "nan_gradient":
            return loss + (0 * loss).sqrt()
        if not Path(self.marker).exists():
            Path(self.marker).touch()
            os.kill(os.getpid(), getattr(signal, self.how))
        return loss
