"""Unmixed batches of scenes. Batch n depends only on the seed, the rank and n."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from se_core.config import SceneConfig
from se_core.data.batches import Pools
from se_core.data.effects import NOISE_SPEEDS, SPEECH_SPEEDS, length_needed
from se_core.data.pieces import FULL_SCALE
from se_core.data.scenes.bank import DIRECT, OTHERS, TARGET, rows_of
from se_core.data.scenes.layouts import layout_of
from se_core.model_file import RATE


class Group(NamedTuple):
    """Sources of one kind, with a place for each."""

    signals: Tensor  # (batch * places, samples), with room for a change of speed
    responses: Tensor  # (batch, places, microphones, samples)


class Scenes(NamedTuple):
    """The raw material of one batch."""

    seed: list[int]  # for the random choices of mixing
    length: int  # samples in a finished clip
    direct: Tensor  # (batch, 1, microphones, samples), the direct part of the target's response
    target: Group
    noises: Group
    talkers: Group


class SceneBatches(Dataset[Scenes]):
    def __init__(self, pools: Pools, scene: SceneConfig) -> None:
        self.pools, self.config, self.scene = pools, pools.config, scene
        self.layout, self.length = layout_of(scene), round(self.config.clip_seconds * RATE)
        # Turning each source on its own makes new places out of the stored ones.
        self.turns_apart = len(self.layout.symmetries) > 2 and not scene.apart_degrees
        places = scene.positions * (2 if self.turns_apart else 1)
        self.places = [1, min(scene.most_noises, places), min(scene.talkers[1], places)]

    def __getitem__(self, step: int) -> Scenes:
        rng, mixing_seed = self.pools.for_step(step)
        rooms, rows = self._rooms(rng), self._rows(rng)
        chosen = rooms.flatten(0, 1)[torch.from_numpy(rows).to(rooms.device, non_blocking=True)]
        direct, *responses = (chosen / FULL_SCALE).split([1, *self.places], dim=1)

        speech, noise = self.pools["speech"], self.pools["noise"]
        _, noises, talkers = (self.config.batch * places for places in self.places)
        signals = [
            speech.excerpts(rng, self.config.batch, length_needed(self.length, SPEECH_SPEEDS)),
            noise.excerpts(rng, noises, length_needed(self.length, NOISE_SPEEDS), loop=True),
            speech.excerpts(rng, talkers, self.length),
        ]
        return Scenes(mixing_seed, self.length, direct, *map(Group, signals, responses))

    def _rooms(self, rng: np.random.Generator) -> Tensor:
        """(batch, stored responses * microphones, samples), in 16 bits."""
        rows = rows_of(self.scene) * self.layout.microphones
        share = self.scene.measured_share if "scene" in self.pools else 1
        drawn = []
        for _ in range(self.config.batch):
            is_measured = "measured" in self.pools and rng.random() < share
            pool = self.pools["measured" if is_measured else "scene"]
            piece = rng.integers(len(pool.starts))
            drawn.append(pool.on_device[pool.starts[piece] :][: pool.lengths[piece]].view(rows, -1))
        rooms = drawn[0].new_zeros(len(drawn), rows, max(room.shape[-1] for room in drawn))
        for clip, room in enumerate(drawn):
            rooms[clip, :, : room.shape[-1]] = room
        return rooms

    def _rows(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """(batch, 1 + places, microphones): which of all the rooms' responses goes where."""
        batch, positions = self.config.batch, self.scene.positions
        stored = [np.tile([DIRECT, TARGET], (batch, 1))]
        for kind, places in enumerate(self.places[1:]):
            order = rng.permuted(np.tile(np.arange(positions), (batch, 1)), axis=1)
            order = np.tile(order, math.ceil(places / positions))[:, :places]
            stored.append(OTHERS + kind * positions + order)
        sources = np.hstack(stored) + rows_of(self.scene) * np.arange(batch)[:, None]

        turns = rng.integers(len(self.layout.symmetries), size=sources.shape)
        turns[:, : OTHERS if self.turns_apart else None] = turns[:, :1]
        microphones = np.array(self.layout.symmetries)[turns]
        return np.asarray(sources[..., None] * self.layout.microphones + microphones)
