"""Stage 1: shards of speech, noise and rooms with a head in them, and fixed test scenes."""

from pathlib import Path

from se_core.config import Config
from se_core.data.prepare import prepare_data
from se_core.stages import stage
from se_core.stages.rehearsal import rehearse


@stage(
    settings=["data", "-data.test"],
    sources=["data.speech", "data.noise", "data.scene.sofa"],
    writes=["data"],
)
def main(config: Config, exp: Path) -> None:
    """Write data/shards, data/index.json, data/valid, data/test and data/more_tests."""
    rehearse(config)
    prepare_data(config.data, exp / "data")


if __name__ == "__main__":
    main()
