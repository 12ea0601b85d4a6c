"""Stage 1: folders of audio become shards, and fixed validation and test pairs."""

from pathlib import Path

from se_core.config import Config
from se_core.data import fixed, prepare
from se_core.data.shards import Index, open_store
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
    data, folder = config.data, exp / "data"
    store = open_store(data, folder)
    index = prepare.write_shards(data, store, folder / "skipped.txt")
    if data.tasks > 1:
        return  # a last run without data.tasks gathers every task's shards
    prepare.check_complete(index)

    for split in ("valid", "test"):
        fixed.write_pair_folders(folder / split, fixed.held_out_pairs(store, index, split, data))
    index = Index([*index.shards, *fixed.write_training_pairs(store, index, data)])
    prepare.finish(index, folder)


if __name__ == "__main__":
    main()
