"""A box-shaped room: where things stand in it, its reflections and its late tail."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from se_core.config import SceneConfig
from se_core.errors import UserError
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complex64]

SPEED_OF_SOUND = 343.0
ORDER = 6  # reflections that the image method follows
LONGEST_RESPONSE = 12_000  # samples
LEAD_IN = 40  # samples by which every response is late, to leave room for fractional delays
WALL_CLEARANCE = 0.3
NEAREST_SOURCE = 0.5
SIXTY_DB = 6 * math.log(10)  # as an exponent of energy
TAIL_BINS = 256
TAIL_HERTZ = (np.arange(TAIL_BINS) + 0.5) * (RATE / 2 / TAIL_BINS)
TAIL_BANDS = (250, 1500, 7000)  # centres of the bands that decay at a rate of their own


@dataclass(frozen=True)
class Room:
    size: Floats
    absorption: float
    order: int = ORDER
    rt60: float | None = None  # only rooms with a late tail have one

    def with_sources(self, sources: Floats) -> Any:
        """This room in pyroomacoustics."""
        import pyroomacoustics

        # With several threads, the order of the sums and so the last bits would vary.
        pyroomacoustics.constants.set("num_threads", 1)
        walls = pyroomacoustics.Material(self.absorption)
        room = pyroomacoustics.ShoeBox(self.size, fs=RATE, materials=walls, max_order=self.order)
        for source in sources:
            room.add_source(source)
        return room

    def holds(self, points: Floats) -> bool:
        return bool(((points > WALL_CLEARANCE) & (points < self.size - WALL_CLEARANCE)).all())


@dataclass(frozen=True)
class Pose:
    """Where the middle of the microphones is, and which way they face, in radians."""

    centre: Floats
    heading: float

    def to_room(self, points: Floats) -> Floats:
        return self.centre + turned(points, self.heading)

    def from_room(self, points: Floats) -> Floats:
        return turned(points - self.centre, -self.heading)


def turned(points: Floats, angle: float) -> Floats:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.asarray(points @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def unit_vectors(azimuths: Any, elevations: Any = 0) -> Floats:
    """(..., 3) from angles in degrees."""
    azimuths, elevations = np.broadcast_arrays(np.radians(azimuths), np.radians(elevations))
    flat = np.cos(elevations)
    return np.stack([flat * np.cos(azimuths), flat * np.sin(azimuths), np.sin(elevations)], -1)


def all_around(count: int) -> Floats:
    """(count, 3) directions spread evenly over the sphere, on a Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    golden_angle = 180 * (3 - math.sqrt(5))
    return unit_vectors(golden_angle * steps, np.degrees(np.arcsin(1 - 2 * steps / count)))


def random_room(config: SceneConfig, rng: np.random.Generator) -> Room:
    size = rng.uniform(config.smallest_room, config.largest_room)
    if rng.random() < config.anechoic_share:
        return Room(size, absorption=1.0, order=0)
    if rng.random() >= config.tail_share:
        return Room(size, rng.uniform(*config.absorption))
    rt60 = math.exp(rng.uniform(*np.log(config.rt60)))
    reflections = rt60 * SPEED_OF_SOUND * (1 / size).sum() / 2  # Eyring's formula
    return Room(size, 1 - math.exp(-SIXTY_DB / reflections), rt60=rt60)


def random_points(room: Room, config: SceneConfig, rng: np.random.Generator, count: int) -> Floats:
    lowest, highest = np.full(3, WALL_CLEARANCE), room.size - WALL_CLEARANCE
    lowest[2], highest[2] = np.clip(config.heights, lowest[2], highest[2])
    return rng.uniform(lowest, highest, (count, 3))


def place_target(
    config: SceneConfig, rng: np.random.Generator, around: Floats
) -> tuple[Room, Pose, Floats]:
    """A room, a pose and the target's position. The points `around` the pose fit in as well."""
    for _ in range(200):
        room = random_room(config, rng)
        # Spread evenly through space, as in the papers' rooms, a target is seldom near. In a
        # realistic room every distance is equally likely.
        power = 1 if room.rt60 else 3
        distance = rng.uniform(*np.power(config.target_distance, power)) ** (1 / power)
        for _ in range(50):
            centre, other = random_points(room, config, rng, 2)
            pose = Pose(centre, rng.uniform(0, 2 * math.pi))
            rise = np.clip((other[2] - centre[2]) / distance, -0.7, 0.7)
            azimuth = rng.uniform(-config.target_degrees, config.target_degrees)
            target = pose.to_room(distance * unit_vectors(azimuth, np.degrees(np.arcsin(rise))))
            if room.holds(target) and room.holds(pose.to_room(around)):
                return room, pose, target
    raise UserError(
        f"The microphones and a target {list(config.target_distance)} m away do not fit in rooms "
        f"of up to {list(config.largest_room)} m. Change these settings of data.scene."
    )


def place_others(
    room: Room,
    pose: Pose,
    target: Floats,
    distance: float,
    count: int,
    config: SceneConfig,
    rng: np.random.Generator,
) -> Floats:
    """(count, 3) points beyond `distance` and apart from the target, or the nearest to that."""
    points = random_points(room, config, rng, 30 * count)
    seen, ahead = pose.from_room(points), pose.from_room(target)
    turn = np.arctan2(seen[:, 1], seen[:, 0]) - math.atan2(ahead[1], ahead[0])
    is_in_line = np.cos(turn) > math.cos(math.radians(config.apart_degrees))
    too_near = np.maximum(distance - np.linalg.norm(seen, axis=1), 0)
    return points[np.lexsort([too_near, is_in_line])[:count]]


def late_tails(room: Room, diffuse: Complexes, count: int, rng: np.random.Generator) -> Samples:
    """What the image method leaves out, as decaying noise that arrives from all around.

    `diffuse` is the microphones' covariance in such a field, (TAIL_BINS, microphones, microphones).
    """
    microphones = diffuse.shape[-1]
    if room.rt60 is None:
        return np.zeros((count, microphones, 0), np.float32)
    wanted = min(0.85 * room.rt60 * RATE, LONGEST_RESPONSE)  # until it has fallen by 50 dB
    per_bin = scipy.fft.next_fast_len(math.ceil(wanted / (2 * TAIL_BINS)))
    length = 2 * TAIL_BINS * per_bin

    shape = (count, TAIL_BINS, microphones, 2 * per_bin)
    white = rng.standard_normal(shape, np.float32).view(np.complex64) * math.sqrt(length / 2)
    loading = 1e-5 * np.abs(diffuse).max() * np.eye(microphones)
    spectra = np.linalg.cholesky(diffuse + loading).astype(np.complex64) @ white
    spectra = spectra.transpose(0, 2, 1, 3).reshape(count, microphones, -1)

    seconds = np.maximum(np.arange(length) - LEAD_IN, 0) / RATE
    energy = _missing_energy(room, seconds)
    octaves = np.log2(np.repeat(TAIL_HERTZ, per_bin))
    rt60s = room.rt60 * np.array([rng.uniform(0.8, 1.2), 1, rng.uniform(0.5, 1)])
    tails = np.zeros((count, microphones, length), np.float32)
    for corners, rt60 in zip(np.eye(len(TAIL_BANDS)), rt60s, strict=True):
        band = np.interp(octaves, np.log2(TAIL_BANDS), corners).astype(np.float32)
        envelope = np.sqrt(energy * np.exp(-SIXTY_DB * seconds / rt60)).astype(np.float32)
        tails += scipy.fft.irfft(spectra * band, length) * envelope
    return tails[..., : math.ceil(wanted)]


def _missing_energy(room: Room, seconds: Floats) -> Floats:
    """What the images past the room's order would add to each sample, if walls absorbed nothing."""
    walls_per_metre = np.abs(all_around(200)) @ (1 / room.size)
    missing_from = np.sort((room.order + 0.5) / (walls_per_metre * SPEED_OF_SOUND))
    share = missing_from.searchsorted(seconds) / len(missing_from)
    return np.asarray(share * 4 * math.pi * SPEED_OF_SOUND / (room.size.prod() * RATE))


def cut_or_padded(responses: Samples, length: int) -> Samples:
    result = np.zeros((*responses.shape[:-1], length), np.float32)
    result[..., : responses.shape[-1]] = responses[..., :length]
    return result


def added(first: Samples, second: Samples) -> Samples:
    length = max(first.shape[-1], second.shape[-1])
    return cut_or_padded(first, length) + cut_or_padded(second, length)
