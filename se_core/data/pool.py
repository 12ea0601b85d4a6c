"""A bounded choice of shards in the training device's memory, and random excerpts from it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from se_core.data.pieces import FULL_SCALE, Piece
from se_core.data.shards import Shard, Store
from se_core.errors import UserError
from se_core.model_file import RATE

PAUSE = 0.2  # an excerpt with less than this share of its piece's RMS is drawn again
MOST_DRAWS = 8
PROBES = 127

Places = NDArray[np.int64]  # (clips,), in samples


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
        device: torch.device | str = "cpu",
    ) -> None:
        self.store, self.balance, self.seed, self.device = store, balance, seed, device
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
        self._hold([])

    def move_to(self, window: int) -> None:
        turn, position = divmod(window, self.windows_per_pass)
        order = np.random.default_rng([self.seed, turn]).permutation(len(self.shards))
        chosen = set(order[position :: self.windows_per_pass].tolist())
        if chosen != self.held:
            self._hold([])  # let go first, so that two windows are never in memory
            self._hold([self.shards[number] for number in sorted(chosen)])
            self.held = chosen

    def _hold(self, shards: Sequence[Shard]) -> None:
        """Lay the shards' pieces end to end in one array, which goes to the device."""
        room = sum(round(shard.seconds * RATE) for shard in shards)
        self.joined = np.empty(0, np.int16)
        self.pieces: list[Piece] = []
        end = 0
        for shard in shards:
            for piece in self.store.read_shard(shard)[self.own_pieces]:
                if not self.pieces:
                    self.joined = np.empty((room, *piece.samples.shape[1:]), np.int16)
                start, end = end, end + len(piece.samples)
                self.joined[start:end] = piece.samples
                self.pieces.append(replace(piece, samples=self.joined[start:end]))
        self.on_device = torch.from_numpy(self.joined[:end]).to(self.device)

        self.lengths = np.array([len(piece.samples) for piece in self.pieces])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.levels = np.array([piece.rms for piece in self.pieces])
        _, groups = np.unique([piece.group for piece in self.pieces], return_inverse=True)
        totals = np.bincount(groups, self.lengths)
        self.cumulative_weights = np.cumsum(self.lengths / totals[groups] ** self.balance)

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[np.intp]:
        """Positions in `pieces`."""
        points = rng.uniform(0, self.cumulative_weights[-1], count)
        return self.cumulative_weights.searchsorted(points)

    def excerpts(
        self, rng: np.random.Generator, count: int, length: int, loop: bool = False
    ) -> Tensor:
        """(count, length, ...) on the device, none just a pause. Short ones loop or are padded."""
        starts, lengths = np.zeros((2, count), np.int64)
        undecided = np.arange(count)
        for _ in range(MOST_DRAWS):
            drawn = self.draw(rng, len(undecided))
            spare = np.maximum(self.lengths[drawn] - length, 0)
            starts[undecided] = self.starts[drawn] + rng.integers(spare + 1)
            lengths[undecided] = self.lengths[drawn] - spare
            level = self._level(starts[undecided], lengths[undecided])
            undecided = undecided[(level < PAUSE * self.levels[drawn]) & (spare > 0)]
            if len(undecided) == 0:
                break
        cut = _sliced if self.on_device.is_cpu else _gathered
        return cut(self.on_device, starts, lengths, length, loop) / FULL_SCALE

    def _level(self, starts: Places, lengths: Places) -> NDArray[np.float64]:
        """The RMS of each stretch, judged from a few of its samples."""
        probes = self.joined[starts[:, None] + lengths[:, None] * np.arange(PROBES) // PROBES]
        return np.asarray(probes.reshape(len(starts), -1).std(axis=1))


def _sliced(audio: Tensor, starts: Places, lengths: Places, length: int, loop: bool) -> Tensor:
    """(clips, length, ...) from (samples, ...), a clip at a time, which is fastest on a CPU."""
    spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
    return torch.stack([_lengthened(audio[start:end], length, loop) for start, end in spans])


def _gathered(audio: Tensor, starts: Places, lengths: Places, length: int, loop: bool) -> Tensor:
    """The same in a few operations, as each costs a GPU a launch."""
    spans = torch.from_numpy(np.stack([starts, lengths])).to(audio.device, non_blocking=True)
    first, available = spans[..., None]
    time = torch.arange(length, device=audio.device)
    clips = audio[first + time % available]
    if not loop:
        is_inside = time < available
        clips *= is_inside.view(is_inside.shape + (1,) * (audio.ndim - 1))
    return clips


def _lengthened(clip: Tensor, length: int, loop: bool) -> Tensor:
    if len(clip) == length:
        return clip
    if loop:
        return clip.expand(math.ceil(length / len(clip)), *clip.shape).flatten(0, 1)[:length]
    return F.pad(clip, (0, 0) * (clip.ndim - 1) + (0, length - len(clip)))
