"""Pairs that are mixed once: the validation and test sets, and fixed training sets."""

import itertools
import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from se_core.config import DataConfig, MixingConfig, TrainConfig
from se_core.data.batches import Batches, Pools
from se_core.data.mixing import mix
from se_core.data.pair_folders import Pair, without_clipping, write_pair_folders
from se_core.data.pieces import FULL_SCALE, Piece
from se_core.data.scenes.fixed import CLIPS_IN_WINDOW, POOL_HOURS, HeldOutScenes
from se_core.data.sharding import Receipt, unless_done
from se_core.data.shards import Index, Shard, Store
from se_core.data.splits import SPLITS
from se_core.terminal import track


def mixtures(
    store: Store,
    index: Index,
    split: str,
    drawing: TrainConfig,
    mixing: MixingConfig,
    numbers: range,
) -> Iterator[Pair]:
    """Each pair depends only on its number and the settings."""
    batches = Batches(Pools(store, index, split, drawing))
    for number in numbers:
        clean, noisy = mix(batches[number], mixing)
        yield without_clipping(clean[0].numpy(), noisy[0].numpy())


def _drawing(split: str, seconds: float, seed: int, window: int) -> TrainConfig:
    """One clip at a time, from a small pool that moves on every `window` clips."""
    return TrainConfig(
        batch=1,
        clip_seconds=seconds,
        seed=len(SPLITS) * seed + SPLITS.index(split),
        balance=0 if split == "train" else 1,  # scores weigh all speakers and noises alike
        pool_hours=POOL_HOURS,
        window_steps=window,
    )


def write_training_pairs(store: Store, index: Index, config: DataConfig) -> Iterable[Shard]:
    """`data.fixed_mixtures` pairs, which training then takes in place of speech and noise."""
    per_shard = math.ceil(config.shard_minutes * 60 / config.fixed_seconds)
    drawing = _drawing("train", config.fixed_seconds, config.seed, per_shard)
    everything = range(config.fixed_mixtures)
    jobs = [
        delayed(_write_pairs)(store, index, drawing, config.mixing, everything[start:][:per_shard])
        for start in everything[::per_shard]
    ]
    shards = Parallel(config.workers or -1, return_as="generator")(jobs) if jobs else []
    return track(shards, "Mixing", len(jobs))


def _write_pairs(
    store: Store, index: Index, drawing: TrainConfig, mixing: MixingConfig, numbers: range
) -> Shard:
    def write() -> Receipt:
        pairs = zip(numbers, mixtures(store, index, "train", drawing, mixing, numbers), strict=True)
        pieces = (
            Piece.as_it_is(f"mixture-{number}", "mixed", np.stack(pair, axis=1))
            for number, pair in pairs
        )
        shard = store.write_shard("pair", "train", numbers[0] // drawing.window_steps, pieces)
        return Receipt(shard, sounds={}, skipped={})

    return unless_done(store, (index, drawing, mixing, numbers), write).shard


def held_out_pairs(store: Store, index: Index, split: str, config: DataConfig) -> Iterable[Pair]:
    """A paired corpus's own pairs, or else new mixtures."""
    count = config.valid_clips if split == "valid" else config.test_clips
    if config.scene.layout:
        return HeldOutScenes(store, index, config).pairs("test", split, count)
    if shards := index.select("pair", split):
        pieces = (piece for shard in shards for piece in store.read_shard(shard))
        stacked = (np.divide(piece.samples, FULL_SCALE, dtype=np.float32) for piece in pieces)
        pairs = ((both[:, 0], both[:, 1]) for both in stacked)
        return itertools.islice(pairs, count if split == "valid" else None)
    drawing = _drawing(split, config.test_seconds, config.seed, CLIPS_IN_WINDOW)
    return mixtures(store, index, split, drawing, config.test_mixing, range(count))


def write_held_out_sets(folder: Path, store: Store, index: Index, config: DataConfig) -> None:
    """Replace valid/, test/ and more_tests/ in `folder`."""
    for split in ("valid", "test"):
        write_pair_folders(folder / split, held_out_pairs(store, index, split, config))
    if (folder / "more_tests").exists():
        shutil.rmtree(folder / "more_tests")
    if config.scene.layout and config.more_test_clips:
        scenes = HeldOutScenes(store, index, config)
        for name in scenes.more_tests():
            pairs = scenes.pairs(name, "test", config.more_test_clips)
            write_pair_folders(folder / "more_tests" / name, pairs)
