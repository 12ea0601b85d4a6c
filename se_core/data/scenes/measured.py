"""Measured array responses: which files belong to one room, and which rooms are held out."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import PurePath

from se_core.config import SceneConfig
from se_core.data.corpora import Recording
from se_core.data.scenes.layouts import layout_of
from se_core.runtime.audio import open_audio

log = logging.getLogger(__name__)


def by_room(recordings: Sequence[Recording], config: SceneConfig) -> list[list[Recording]]:
    """The responses with a channel for each microphone, each with its room and split."""
    microphones = layout_of(config).microphones
    rooms = defaultdict(list)
    for recording in recordings:
        with open_audio(recording.paths[0]) as source:
            if source.channels == microphones:
                name = PurePath(recording.name)
                room = name.with_name(name.stem.partition("_")[0] or name.stem).as_posix()
                rooms[room].append(replace(recording, kind="measured", unit=room, group=room))
    if others := len(recordings) - sum(map(len, rooms.values())):
        log.warning(
            "%d of %d files in data.responses are not used: they do not have %d channels.",
            *(others, len(recordings), microphones),
        )
    return [_with_split(members, config) for members in rooms.values()]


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
