"""Stage 2: train the model. A run that was stopped resumes from its last checkpoint."""

from pathlib import Path

import torch

from se_core.config import Config
from se_core.data.module import DataModule
from se_core.models import Model
from se_core.plugins import build
from se_core.stages import stage
from se_core.training.fit import fit


@stage(
    settings=["train", "data.mixing"],
    sources=["train.init"],
    reads=["data/index.json", "data/valid"],
    writes=["train/best.safetensors"],
    local_code=True,
    keeps="train",
)
def main(config: Config, exp: Path) -> None:
    """Write train/best.safetensors, train/last.ckpt and train/logs/metrics.csv."""
    torch.manual_seed(config.train.seed)
    model = build(config.train.model, Model, "train.model")
    loss = build(config.train.loss, torch.nn.Module, "train.loss")
    data = DataModule(exp / "data", config.data, config.train)
    fit(model, loss, data, config, exp / "train")


if __name__ == "__main__":
    main()
