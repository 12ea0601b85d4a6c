"""Planning which recordings go into which shard, and writing the shards in parallel.

The plan depends only on the files and the seed. So any process can write any shard, and one that
is already there is not written again.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from se_core.config import SceneConfig
from se_core.data.corpora import Recording
from se_core.data.pieces import hash_of_sound, read_pieces
from se_core.data.rooms import simulate_room
from se_core.data.scenes import bank, measured
from se_core.data.scenes.conditions import sets_for
from se_core.data.shards import FORMAT_VERSION, Shard, Store
from se_core.data.splits import SPLITS, shuffle_key
from se_core.errors import UserError

ROOMS_PER_SHARD = 25


@dataclass(frozen=True)
class Job:
    """What goes into one shard."""

    kind: str
    split: str
    number: int
    recordings: list[Recording] = field(default_factory=list)
    room_seeds: list[tuple[int, ...]] = field(default_factory=list)
    scene: SceneConfig | None = None  # for rooms with several microphones

    def identity(self) -> object:
        """It changes whenever the shard would."""
        paths = [path for recording in self.recordings for path in recording.paths]
        if self.scene and self.scene.sofa:
            paths.append(Path(self.scene.sofa))
        files = [path.stat() for path in paths]
        return self, [(file.st_size, file.st_mtime_ns) for file in files]


@dataclass(frozen=True)
class Receipt:
    """What came of a job."""

    shard: Shard
    sounds: dict[str, str]  # a hash of the audio for each recording's name
    skipped: dict[str, str]  # the reason for each recording that was left out


def plan_recordings(recordings: Sequence[Recording], minutes: float, seed: int) -> Iterator[Job]:
    """Shuffle recordings of one kind, so that every shard has a mix of speakers."""
    shuffled = sorted(recordings, key=lambda recording: shuffle_key(seed, recording.name))
    for split in SPLITS:
        shards: list[list[Recording]] = []
        seconds_left = 0.0
        for recording in shuffled:
            if recording.split != split:
                continue
            if recording.seconds > seconds_left or not shards:
                shards.append([])
                seconds_left = minutes * 60
            shards[-1].append(recording)
            seconds_left -= recording.seconds
        for number, members in enumerate(shards):
            yield Job(members[0].kind, split, number, recordings=members)


def plan_rooms(count: int, seed: int) -> Iterator[Job]:
    """`count` rooms to train in, and a tenth as many for each of the other splits."""
    for position, split in enumerate(SPLITS):
        rooms = count if split == "train" else -(-count // 10)
        seeds: list[tuple[int, ...]] = [(seed, position, room) for room in range(rooms)]
        for number, start in enumerate(range(0, rooms, ROOMS_PER_SHARD)):
            yield Job("response", split, number, room_seeds=seeds[start : start + ROOMS_PER_SHARD])


def plan_scenes(
    scene: SceneConfig, count: int, responses: Sequence[Recording], seed: int
) -> Iterator[Job]:
    """`count` simulated rooms to train in, and a shard for each measured room."""
    bank.simulate_scene(scene, (seed,))  # a bad SOFA file or too small a room shows at once
    for job in plan_rooms(count, seed):
        if job.split == "train":  # held-out clips each get a new room
            yield replace(job, kind="scene", scene=scene)
    for number, room in enumerate(measured.by_room(responses, scene)):
        split = str(room[0].split)
        stored_as = scene if split == "train" else sets_for(scene)["measured"].scene
        yield Job("measured", split, number, recordings=room, scene=stored_as)


def unless_done(store: Store, identity: object, write: Callable[[], Receipt]) -> Receipt:
    """Call `write`, unless the store has the shard of a job with this identity."""
    key = hashlib.sha256(ascii((FORMAT_VERSION, identity)).encode()).hexdigest()[:24]
    name = f"receipts/{key}.json"
    if store.has(name):
        stored = json.loads(store.get(name))
        receipt = Receipt(Shard(**stored.pop("shard")), **stored)
        if store.has(receipt.shard.file):
            return receipt
    receipt = write()
    store.put(name, json.dumps(asdict(receipt)).encode())
    return receipt


def run_job(store: Store, job: Job) -> Receipt:
    write = _write_scenes if job.scene else _write
    return unless_done(store, job.identity(), lambda: write(store, job))


def _write_scenes(store: Store, job: Job) -> Receipt:
    assert job.scene is not None
    pieces = [bank.simulate_scene(job.scene, seed) for seed in job.room_seeds]
    responses, skipped = {}, {}
    for recording in job.recordings:
        try:
            responses[recording.name] = measured.read_response(recording.paths[0])
        except UserError as error:
            skipped[recording.name] = str(error)
    if responses:
        pieces += bank.measured_scenes(job.scene, job.recordings[0].group, responses)
    sounds = {name: hash_of_sound([response]) for name, response in responses.items()}
    return Receipt(store.write_shard(job.kind, job.split, job.number, pieces), sounds, skipped)


def _write(store: Store, job: Job) -> Receipt:
    pieces = [simulate_room(seed) for seed in job.room_seeds]
    sounds, skipped = {}, {}
    for recording in job.recordings:
        try:
            found, sounds[recording.name] = read_pieces(recording)
            pieces += found
        except UserError as error:
            skipped[recording.name] = str(error)
    return Receipt(store.write_shard(job.kind, job.split, job.number, pieces), sounds, skipped)
