"""Stage 3: go on training with a teacher. Without `distill.teacher`, the weights pass through."""

from pathlib import Path

from se_core.config import Config
from se_core.models.weights import load_model, save_weights
from se_core.stages import stage, steps


@stage(
    settings=["distill", "train", "data.mixing", "data.scene"],
    sources=["distill.teacher"],
    reads=["train/best.safetensors", "data/index.json", "data/valid"],
    writes=["distill/best.safetensors"],
    local_code=True,
    keeps="distill",
)
def main(config: Config, exp: Path) -> None:
    """Write distill/best.safetensors, the final float weights."""
    settings, folder = config.distill, exp / "distill"
    model, about = load_model(exp / "train/best.safetensors")
    if settings.teacher is None:
        save_weights(folder / "best.safetensors", model, about)
    else:
        steps.learn_from_teacher(model, about, settings.teacher, settings, config, folder)


if __name__ == "__main__":
    main()
