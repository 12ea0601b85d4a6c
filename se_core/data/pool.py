"""A bounded choice of shards in memory, and random excerpts from it."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from se_core.data.pieces import FULL_SCALE, Piece
from se_core.data.shards import Shard, Store
from se_core.errors import UserError
from se_core.runtime.engine import Samples

PAUSE = 0.2  # an excerpt with less than this share of its piece's RMS is drawn again
MOST_DRAWS = 8


class Pool:
    """One process's shards of one kind. Window w holds a seeded choice of at most `hours` of them.

    Consecutive windows go through all the shards before any comes again. Processes with
    different `rank` share no piece.
    """

    def __init__(
        self,
        store: Store,
        shards: Sequence[Shard],
        hours: float,
        balance: float,
        seed: int,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self.store, self.balance, self.seed = store, balance, seed
        # With few shards, whole ones would give the ranks very unequal shares.
        if len(shards) >= 4 * ranks:
            self.shards, self.own_pieces = shards[rank::ranks], slice(None)
        else:
            self.shards, self.own_pieces = shards, slice(rank, None, ranks)
            if max(shard.pieces for shard in shards) < ranks:
                raise UserError(f"There is too little audio for {ranks} processes. Use fewer.")
        self.shards = [shard for shard in self.shards if range(shard.pieces)[self.own_pieces]]
        seconds = sum(shard.seconds for shard in self.shards)
        self.windows_per_pass = min(math.ceil(seconds / (hours * 3600)), len(self.shards))
        self.held: set[int] = set()
        self.pieces: list[Piece] = []
        self.cumulative_weights = np.empty(0)

    def move_to(self, window: int) -> None:
        turn, position = divmod(window, self.windows_per_pass)
        order = np.random.default_rng([self.seed, turn]).permutation(len(self.shards))
        chosen = set(order[position :: self.windows_per_pass].tolist())
        if chosen == self.held:
            return
        self.held, self.pieces = set(), []  # let go first, so that two windows are never in memory
        for number in sorted(chosen):
            self.pieces += self.store.read_shard(self.shards[number])[self.own_pieces]
        self.held = chosen

        totals: Counter[str] = Counter()
        for piece in self.pieces:
            totals[piece.group] += len(piece.samples)
        weights = [
            len(piece.samples) / totals[piece.group] ** self.balance for piece in self.pieces
        ]
        self.cumulative_weights = np.cumsum(weights)

    def draw(self, rng: np.random.Generator) -> Piece:
        point = rng.uniform(0, self.cumulative_weights[-1])
        return self.pieces[int(self.cumulative_weights.searchsorted(point))]

    def excerpt(self, rng: np.random.Generator, length: int, loop: bool = False) -> Samples:
        """`length` samples that are not just a pause. A short piece is looped or padded."""
        for _ in range(MOST_DRAWS):
            piece = self.draw(rng)
            start = rng.integers(max(len(piece.samples) - length, 0) + 1)
            samples = piece.samples[start : start + length].astype(np.float32)
            if samples.std() >= PAUSE * piece.rms:
                break
        samples /= FULL_SCALE
        return np.resize(samples, length) if loop else padded(samples, length)


def padded(samples: Samples, length: int) -> Samples:
    result = np.zeros((length, *samples.shape[1:]), np.float32)
    result[: len(samples)] = samples
    return result
