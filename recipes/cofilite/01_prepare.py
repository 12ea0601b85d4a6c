"""Stage 1: folders of audio become shards, and fixed validation and test pairs."""

from pathlib import Path

from se_core.config import Config
from se_core.data.prepare import prepare_data
from se_core.stages import stage
from se_core.stages.rehearsal import rehearse


@stage(
    settings=["data", "-data.test"],
    sources=["data.speech", "data.noise", "data.responses", "data.clean", "data.noisy"],
    writes=["data"],
)
def main(config: Config, exp: Path) -> None:
    """Write data/shards, data/index.json, data/valid and data/test."""
    rehearse(config)
    prepare_data(config.data, exp / "data")


if __name__ == "__main__":
    main()
