"""Stage 2: train the model. A run that was stopped resumes from its last checkpoint."""

from pathlib import Path

import torch

from se_core.config import Config
from se_core.data.module import DataModule
from se_core.export.preflight import warn_if_not_compilable
from se_core.models import Model
from se_core.models.weights import load_weights
from se_core.plugins import build
from se_core.stages import stage
from se_core.stages.rehearsal import rehearse
from se_core.training.fit import fit
from se_core.training.module import Supervised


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
    train = config.train
    rehearse(config)
    torch.manual_seed(train.seed)
    model = build(train.model, Model, "train.model")
    warn_if_not_compilable(model)
    earlier = load_weights(model, train.init) if train.init else {}

    module = Supervised(model, build(train.loss, torch.nn.Module, "train.loss"), train)
    fit(module, DataModule(exp / "data", config.data, train), config, exp / "train", earlier)


if __name__ == "__main__":
    main()
