"""Stage 2: train the server's network. A run that was stopped resumes from its last checkpoint."""

from pathlib import Path

from se_core.config import Config
from se_core.stages import stage, steps
from se_core.stages.rehearsal import rehearse


@stage(
    settings=["server", "data.mixing", "data.scene"],
    sources=["server.init"],
    reads=["data/index.json", "data/valid"],
    writes=["server/best.safetensors"],
    local_code=True,
    keeps="server",
)
def main(config: Config, exp: Path) -> None:
    """Write server/best.safetensors, server/last.ckpt and server/logs/metrics.csv."""
    rehearse(config)
    network, about = steps.start(config.server, "server")
    steps.learn(network, about, config.server, config, exp / "server")


if __name__ == "__main__":
    main()
