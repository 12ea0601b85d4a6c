"""Unmixed batches. Batch n depends only on the seed, the rank and n, so resuming is exact."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from se_core.config import TrainConfig
from se_core.data.effects import NOISE_SPEEDS, SPEECH_SPEEDS, length_needed
from se_core.data.pieces import RESPONSE_SAMPLES
from se_core.data.pool import Pool
from se_core.data.shards import Index, Store
from se_core.model_file import RATE


class Sources(NamedTuple):
    """The raw material of one batch. Speech and noise have room for a change of speed."""

    seed: list[int]  # for the random choices of mixing
    length: int  # samples in a finished clip
    speech: Tensor  # (batch, samples)
    noises: Tensor  # (batch, 2, samples)
    response: Tensor  # (batch, samples)


class Pairs(NamedTuple):
    """A batch that was mixed beforehand."""

    seed: list[int]
    clean: Tensor  # (batch, samples)
    noisy: Tensor


class Pools(dict[str, Pool]):
    """A pool for each kind of audio that the split has.

    Rank and ranks are plain values, because a spawned loader worker cannot look them up.
    """

    def __init__(
        self,
        store: Store,
        index: Index,
        split: str,
        config: TrainConfig,
        rank: int = 0,
        ranks: int = 1,
        device: torch.device | str = "cpu",
    ) -> None:
        self.config, self.rank, self.device = config, rank, device
        kinds = dict.fromkeys(shard.kind for shard in index.shards if shard.split == split)
        for kind in ["pair"] if "pair" in kinds else kinds:
            # Ranks never share speech. They may share noises and rooms, which are far fewer.
            share = (rank, ranks) if kind in ("pair", "speech") else (0, 1)
            shards = index.select(kind, split)
            self[kind] = Pool(
                store, shards, config.pool_hours, config.balance, config.seed, *share, device
            )

    def for_step(self, step: int) -> tuple[np.random.Generator, list[int]]:
        """Move to the step's window. Return a generator to draw with, and a seed to mix with."""
        for pool in self.values():
            pool.move_to(step // self.config.window_steps)
        seed = [self.config.seed, self.rank, step]
        return np.random.default_rng(seed), [*seed, 1]


class Batches(Dataset[Sources | Pairs]):
    def __init__(self, pools: Pools) -> None:
        self.pools, self.config, self.device = pools, pools.config, pools.device
        self.length = round(self.config.clip_seconds * RATE)

    def __getitem__(self, step: int) -> Sources | Pairs:
        rng, mixing_seed = self.pools.for_step(step)
        if "pair" in self.pools:
            pairs = self._excerpts("pair", rng, self.length)
            return Pairs(mixing_seed, pairs[..., 0], pairs[..., 1])

        speech = self._excerpts("speech", rng, length_needed(self.length, SPEECH_SPEEDS))
        noise_length = length_needed(self.length, NOISE_SPEEDS)
        noises = torch.stack([self._excerpts("noise", rng, noise_length) for _ in range(2)], 1)
        return Sources(mixing_seed, self.length, speech, noises, self._responses(rng))

    def _excerpts(self, kind: str, rng: np.random.Generator, length: int) -> Tensor:
        return self.pools[kind].excerpts(rng, self.config.batch, length, loop=kind == "noise")

    def _responses(self, rng: np.random.Generator) -> Tensor:
        """Scaled so that the direct sound is 1. Without any rooms it is all there is."""
        if "response" not in self.pools:
            return torch.ones(self.config.batch, 1, device=self.device)
        responses = self._excerpts("response", rng, RESPONSE_SAMPLES)
        return responses / responses[:, :1]
