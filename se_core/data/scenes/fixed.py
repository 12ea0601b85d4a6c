"""Drawing the sounds of held-out scenes, and rendering them on all cores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from se_core.config import DataConfig
from se_core.data.pair_folders import Pair
from se_core.data.pieces import FULL_SCALE
from se_core.data.pool import Pool
from se_core.data.scenes.conditions import Conditions, sets_for
from se_core.data.scenes.rendering import Dry, render, speech_shaped
from se_core.data.shards import Index, Store
from se_core.data.splits import SPLITS
from se_core.model_file import RATE

POOL_HOURS, CLIPS_IN_WINDOW = 0.5, 10
SPEECH_SHAPERS = 5  # talkers whose joint spectrum a speech-shaped noise has


@dataclass(frozen=True)
class HeldOutScenes:
    store: Store
    index: Index
    config: DataConfig

    def more_tests(self) -> list[str]:
        """The names of the sets beside "test". One in measured rooms needs such rooms."""
        has_rooms = bool(self.index.select("measured", "test"))
        sets = sets_for(self.config.scene).items()
        return [name for name, one in sets if name != "test" and (has_rooms or not one.is_measured)]

    def pairs(self, name: str, split: str, count: int) -> Iterator[Pair]:
        """Clean and noisy. Each depends only on its number, the corpus and the seed."""
        conditions = sets_for(self.config.scene)[name]
        speech, noise = (
            Pool(self.store, self.index.select(kind, split), POOL_HOURS, 1, self.config.seed)
            for kind in ("speech", "noise")
        )
        shards = self.index.select("measured", split) if conditions.is_measured else []
        rooms = [piece.samples for shard in shards for piece in self.store.read_shard(shard)]

        def job(number: int) -> object:
            seed = [self.config.seed, SPLITS.index(split), number, *name.encode()]
            rng = np.random.default_rng(seed)
            for pool in (speech, noise):
                pool.move_to(number // CLIPS_IN_WINDOW)
            dry = self._draw(conditions, number, speech, noise, rng)
            room = np.float32(1 / FULL_SCALE) * rooms[number % len(rooms)] if rooms else None
            return delayed(render)(conditions, number, dry, room, rng)

        parallel = Parallel(self.config.workers or -1, return_as="generator", max_nbytes=None)
        yield from parallel(map(job, range(count)))

    def _draw(
        self,
        conditions: Conditions,
        number: int,
        speech: Pool,
        noise: Pool,
        rng: np.random.Generator,
    ) -> Dry:
        scene, length = conditions.scene, round(self.config.test_seconds * RATE)
        talkers = int(rng.integers(*scene.talkers, endpoint=True))
        talkers *= rng.random() < scene.talkers_share
        voices = speech.excerpts(rng, 1 + talkers, length).numpy()
        if conditions.is_speech_shaped(number):
            shapers = speech.excerpts(rng, SPEECH_SHAPERS, length).numpy()
            noises = speech_shaped(shapers, rng)
        else:
            count = int(rng.integers(1, scene.most_noises, endpoint=True))
            noises = noise.excerpts(rng, count, length, loop=True).numpy()
        return Dry(voices[:1], noises, voices[1:])
