"""Pairs that are mixed once: the validation and test sets, and fixed training sets."""

import itertools
import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from se_core.config import DataConfig, MixingConfig, TrainConfig
from se_core.data.batches import Batches
from se_core.data.mixing import mix
from se_core.data.pieces import FULL_SCALE, Piece
from se_core.data.shards import Index, Shard, Store
from se_core.data.splits import SPLITS
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

SIDES = ("clean", "noisy")
LARGEST_PEAK = 0.99  # the pairs are stored in 16 bits


def mixtures(
    store: Store, index: Index, split: str, seconds: float, mixing: MixingConfig, seed: int
) -> Iterator[Samples]:
    """An endless, repeatable run of (samples, 2) pairs, clean then noisy."""
    config = TrainConfig(batch=1, clip_seconds=seconds, seed=3 * seed + SPLITS.index(split))
    if split != "train":
        # Few clips, with the same weight for every speaker and kind of noise, from all shards.
        config = replace(config, balance=1, pool_hours=0.5, window_steps=10)
    batches = Batches(store, index, split, config)
    for number in itertools.count():
        clean, noisy = mix(batches[number], mixing)
        pair = np.stack([clean[0].numpy(), noisy[0].numpy()], axis=1)
        yield pair / max(np.abs(pair).max() / LARGEST_PEAK, 1)


def write_training_pairs(store: Store, index: Index, config: DataConfig) -> Iterator[Shard]:
    """`data.fixed_mixtures` pairs, which training then takes in place of speech and noise."""
    pairs = mixtures(store, index, "train", config.fixed_seconds, config.mixing, config.seed)
    pieces = (
        Piece.as_it_is(f"mixture-{number}", "mixed", pair)
        for number, pair in zip(range(config.fixed_mixtures), pairs, strict=False)
    )
    per_shard = math.ceil(config.shard_minutes * 60 / config.fixed_seconds)
    for number in range(math.ceil(config.fixed_mixtures / per_shard)):
        yield store.write_shard("pair", "train", number, itertools.islice(pieces, per_shard))


def held_out_pairs(store: Store, index: Index, split: str, config: DataConfig) -> Iterable[Samples]:
    """A paired corpus's own pairs, or else new mixtures."""
    count = config.valid_clips if split == "valid" else config.test_clips
    if shards := index.select("pair", split):
        pieces = (piece for shard in shards for piece in store.read_shard(shard))
        pairs = (piece.samples.astype(np.float32) / FULL_SCALE for piece in pieces)
        return itertools.islice(pairs, count if split == "valid" else None)
    mixed = mixtures(store, index, split, config.test_seconds, config.test_mixing, config.seed)
    return itertools.islice(mixed, count)


def write_pair_folders(folder: Path, pairs: Iterable[Samples]) -> None:
    """Replace `folder` by one with clean/ and noisy/ WAV files."""
    if folder.exists():
        shutil.rmtree(folder)
    for side in SIDES:
        (folder / side).mkdir(parents=True)
    for number, pair in enumerate(pairs):
        for side, samples in zip(SIDES, pair.T, strict=True):
            soundfile.write(folder / side / f"{number:04d}.wav", samples, RATE)
