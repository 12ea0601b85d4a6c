"""The Lightning DataModule of a prepared experiment."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from se_core.config import DataConfig, TrainConfig
from se_core.data.batches import Batches, Pairs, Pools, Sources
from se_core.data.mixing import mix
from se_core.data.pair_folders import SIDES
from se_core.data.scenes.batches import SceneBatches, Scenes
from se_core.data.scenes.mixing import SceneMixer
from se_core.data.shards import Index, open_store
from se_core.runtime.audio import read_audio


class _Steps:
    """Batch numbers from the trainer's step on. A loader's own count would run ahead of it."""

    def __init__(self, trainer: lightning.Trainer) -> None:
        self.trainer = trainer

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self.trainer.global_step)


class DataModule(lightning.LightningDataModule):
    """Gives (clean, noisy) batches, each (batch, channels, samples), from what stage 01 wrote."""

    def __init__(self, folder: Path, data: DataConfig, train: TrainConfig) -> None:
        super().__init__()
        self.folder, self.data, self.train = folder, data, train

    def noisy_clips(self, batches: int) -> Iterator[Tensor]:
        """The first training batches, without a trainer, for calibration."""
        source = self._batches(rank=0, ranks=1)
        for step in range(batches):
            _, noisy = self.on_after_batch_transfer(source[step], 0)
            yield noisy

    def _batches(
        self, rank: int, ranks: int, device: torch.device | str = "cpu"
    ) -> Batches | SceneBatches:
        store, index = open_store(self.data, self.folder), Index.read(self.folder / "index.json")
        pools = Pools(store, index, "train", self.train, rank, ranks, device)
        return SceneBatches(pools, self.data.scene) if self.data.scene.layout else Batches(pools)

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self._trainer()
        workers = self.train.workers
        device = "cpu" if workers else trainer.strategy.root_device  # workers cannot use a GPU
        batches = self._batches(trainer.global_rank, trainer.world_size, device)
        return DataLoader(batches, batch_size=None, sampler=_Steps(trainer), num_workers=workers)

    def val_dataloader(self) -> DataLoader[Any]:
        """This rank's validation pairs, one to a batch, since their lengths may differ."""
        trainer, folder = self._trainer(), self.folder / "valid"
        names = sorted(path.name for path in (folder / "clean").iterdir())
        # Lightning cannot leave a rank without validation, so with too few pairs some repeat.
        own = names[trainer.global_rank % len(names) :: trainer.world_size]
        clips: Any = [[_read(folder / side / name) for side in SIDES] for name in own]
        return DataLoader(clips)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Mix on the training device."""
        if isinstance(batch, Scenes):
            return SceneMixer(batch, self.data.mixing, self.data.scene).mix()
        if isinstance(batch, Pairs) and self.data.fixed_mixtures:
            return _as_batch(batch.clean, batch.noisy)
        if isinstance(batch, Sources | Pairs):
            return _as_batch(*mix(batch, self.data.mixing))
        return batch

    def _trainer(self) -> lightning.Trainer:
        assert self.trainer is not None
        return self.trainer


def _read(path: Path) -> Tensor:
    samples, _ = read_audio(path)
    return torch.from_numpy(samples).T


def _as_batch(clean: Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
    return clean[:, None], noisy[:, None]
