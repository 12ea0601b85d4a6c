"""Stage 3: boosting. The edge and the server's adapter train against the frozen network."""

from pathlib import Path

from se_core.config import Config
from se_core.models.cloudboost import CloudBoost
from se_core.models.weights import load_weights
from se_core.stages import stage, steps


@stage(
    settings=["train", "data.mixing", "data.scene"],
    sources=["train.init"],
    reads=["server/best.safetensors", "data/index.json", "data/valid"],
    writes=["train/best.safetensors"],
    local_code=True,
    keeps="train",
)
def main(config: Config, exp: Path) -> None:
    """Write train/best.safetensors, with both sides, train/last.ckpt and train/logs/metrics.csv."""
    system, about = steps.start(config.train)
    teacher = None
    if isinstance(system, CloudBoost) and system.server:
        teacher = load_weights(system.server.network, exp / "server/best.safetensors")
    steps.learn(system, about, config.train, config, exp / "train", teacher)


if __name__ == "__main__":
    main()
