"""Giving every recording a split, and proving that nothing is in two."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from se_core.data.corpora import Recording
from se_core.errors import UserError

SPLITS = ("train", "valid", "test")
MOST_HELD_OUT_SECONDS = 3600


def shuffle_key(seed: int, name: str) -> bytes:
    """A seeded order in which adding or removing one name does not move the others."""
    return hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest()


def assign_splits(recordings: Sequence[Recording], share: float, seed: int) -> list[Recording]:
    """Keep the splits that folders name, and cut each missing one from train by whole units."""
    named = [replace(recording, split=recording.split or "train") for recording in recordings]
    check_disjoint(
        (f"The speaker or recording {item.unit}", str(item.split), item.name) for item in named
    )

    seconds: dict[str, float] = defaultdict(float)
    for recording in named:
        if recording.split == "train":
            seconds[recording.unit] += recording.seconds
    missing = [split for split in SPLITS[1:] if all(item.split != split for item in named)]
    if len(seconds) <= len(missing):
        if recordings[0].kind == "response":
            return named  # simulated rooms stand in
        raise UserError(
            f"The {recordings[0].kind} files have {len(seconds)} speakers or recordings to train "
            f"on, and {len(missing) + 1} are needed to hold out {' and '.join(missing) or 'none'}. "
            "Give each speaker a folder. To split one speaker's files, give that speaker's folder."
        )

    budget = min(share * sum(seconds.values()), MOST_HELD_OUT_SECONDS)
    moved = {}
    for split in missing:
        for unit in _hold_out(seconds, budget, seed):
            moved[unit] = split
            del seconds[unit]
    return [
        replace(item, split=moved[item.unit], was_cut=True) if item.unit in moved else item
        for item in named
    ]


def _hold_out(seconds: dict[str, float], budget: float, seed: int) -> list[str]:
    """A random choice of units that fit the budget together, or else the shortest."""
    chosen = []
    for unit in sorted(seconds, key=lambda unit: shuffle_key(seed, unit)):
        if seconds[unit] <= budget:
            chosen.append(unit)
            budget -= seconds[unit]
    return chosen or [min(seconds, key=seconds.__getitem__)]


def check_disjoint(members: Iterable[tuple[str, str, str]]) -> None:
    """Take (what, split, file name), and refuse anything that turns up in two splits."""
    first: dict[str, tuple[str, str]] = {}
    for what, split, name in members:
        first_split, first_name = first.setdefault(what, (split, name))
        if first_split != split:
            raise UserError(
                f"{what} is in both {first_split} ({first_name}) and {split} ({name}), which "
                "would flatter the scores. Remove it from one of them."
            )
