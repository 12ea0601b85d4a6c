"""Measured array responses: which files belong to one room, and which rooms are held out."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePath

import numpy as np

from se_core.config import SceneConfig
from se_core.data.corpora import Recording
from se_core.data.pieces import read_channels
from se_core.data.scenes.layouts import layout_of
from se_core.errors import UserError
from se_core.model_file import RATE
from se_core.runtime.audio import open_audio
from se_core.runtime.engine import Samples

ROOM_IN_NAME = re.compile(r"(.+)_(?:near|far)_|(.+)_", re.IGNORECASE)

log = logging.getLogger(__name__)


def by_room(recordings: Sequence[Recording], config: SceneConfig) -> list[list[Recording]]:
    """The responses with a channel for each microphone, each with its room and split."""
    microphones = layout_of(config).microphones
    rooms = defaultdict(list)
    for recording in recordings:
        with open_audio(recording.paths[0]) as source:
            if source.channels == microphones:
                room = _room_of(PurePath(recording.name))
                rooms[room].append(replace(recording, kind="measured", unit=room, group=room))
    if others := len(recordings) - sum(map(len, rooms.values())):
        log.warning(
            "%d of %d files in data.responses are not used: they do not have %d channels.",
            *(others, len(recordings), microphones),
        )
    return [_with_split(members, config) for members in rooms.values()]


def read_response(path: Path) -> Samples:
    """(microphones, samples). Collections of responses often hold noise recordings too."""
    response = read_channels(path)
    energy = np.cumsum((response**2).sum(axis=0), dtype=np.float64)
    first, last = energy.searchsorted(energy[-1] * np.array([0.05, 0.7]))
    if last - first > RATE // 2:
        raise UserError(f"{path} does not die away as an impulse response does. Remove it.")
    return response


def _room_of(name: PurePath) -> str:
    """The name without the source's position. Where that is all of it, the folder is the room."""
    if match := ROOM_IN_NAME.match(name.stem):
        return (name.parent / (match[1] or match[2])).as_posix()
    return name.parent.as_posix() if name.parent.name else name.stem


def _with_split(room: list[Recording], config: SceneConfig) -> list[Recording]:
    """One held-out file holds out its whole room."""
    names = {
        part.lower()
        for recording in room
        for part in (*PurePath(recording.name).parts, *recording.paths[0].parts[-2:])
    }
    is_named = any(fnmatch(name, wanted.lower()) for name in names for wanted in config.test_rooms)
    is_in_folder = any(recording.split in ("valid", "test") for recording in room)
    return [replace(one, split="test" if is_named or is_in_folder else "train") for one in room]
