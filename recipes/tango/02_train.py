"""Stage 2: train the model. A run that was stopped resumes from its last checkpoint."""

from pathlib import Path

from se_core.config import Config
from se_core.stages import stage, steps
from se_core.stages.rehearsal import rehearse


@stage(
    settings=["train", "data.mixing", "data.scene"],
    sources=["train.init"],
    reads=["data/index.json", "data/valid"],
    writes=["train/best.safetensors"],
    local_code=True,
    keeps="train",
)
def main(config: Config, exp: Path) -> None:
    """Write train/best.safetensors, train/last.ckpt and train/logs/metrics.csv."""
    rehearse(config)
    model, about = steps.start(config.train)
    steps.learn(model, about, config.train, config, exp / "train")


if __name__ == "__main__":
    main()
