"""Stage 3: go on training with a teacher. Without `distill.teacher`, the weights pass through."""

from pathlib import Path

import torch

from se_core.config import Config
from se_core.data.module import DataModule
from se_core.models.weights import load_model, save_weights
from se_core.plugins import build
from se_core.stages import stage
from se_core.training.distillation import Distillation
from se_core.training.fit import fit


@stage(
    settings=["distill", "train", "data.mixing"],
    sources=["distill.teacher"],
    reads=["train/best.safetensors", "data/index.json", "data/valid"],
    writes=["distill/best.safetensors"],
    local_code=True,
    keeps="distill",
)
def main(config: Config, exp: Path) -> None:
    """Write distill/best.safetensors, the final float weights."""
    distill, folder = config.distill, exp / "distill"
    model, earlier = load_model(exp / "train/best.safetensors")
    if distill.teacher is None:
        save_weights(folder / "best.safetensors", model, earlier)
        return

    train = distill.applied_to(config.train)
    teacher, _ = load_model(distill.teacher)
    loss = build(train.loss, torch.nn.Module, "train.loss")
    module = Distillation(model, loss, train, teacher, distill.teacher_share)
    fit(module, DataModule(exp / "data", config.data, train), config, folder, earlier)


if __name__ == "__main__":
    main()
