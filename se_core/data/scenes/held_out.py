"""Validation and test scenes. Their conditions are fixed here, so that scores can be compared.

Every clip gets a room of its own. Only the array's geometry or the head's table comes from the
settings.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.fft

from se_core.config import SceneConfig
from se_core.data.pair_folders import Pair, without_clipping
from se_core.data.scenes import shoebox
from se_core.data.scenes.bank import DIRECT, OTHERS, TARGET, rows_of
from se_core.data.scenes.layouts import layout_of, random_listener
from se_core.data.scenes.shoebox import Floats, Pose, Room, unit_vectors
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

STEP = RATE // 8  # samples between the poses of a scene that moves
SPEECH_SHAPERS = 5  # talkers whose joint spectrum a speech-shaped noise has
NOISE_DEGREES, DRY_SNR_DB = (-45, -90), (-5, 0, 5)


@dataclass(frozen=True)
class Conditions:
    scene: SceneConfig
    snr_db: tuple[float, float] = (-5, 10)
    level_db: tuple[float, float] = (-35, -20)
    # One noise, as far away as the target, goes through NOISE_DEGREES and DRY_SNR_DB in turn.
    has_loudspeakers: bool = False
    is_measured: bool = False
    # The fastest turning in degrees a second: of the microphones, and of sources round them.
    listener_turns: float = 0
    target_turns: float = 0
    noise_turns: float = 0


_ARRAY = SceneConfig(
    layout="array",
    position_error=0,
    tail_share=0,
    anechoic_share=0,
    gain_error_db=0,
    sensor_noise_db=(-200, -200),
)
_FEW_NOISES = replace(_ARRAY, most_noises=3, talkers_share=0, sensor_noise_db=(-50, -50))
_HEAD = SceneConfig(
    layout="head",
    head_size=(0.9, 1.1),
    smallest_room=(3, 3, 2.5),
    largest_room=(8, 5, 3),
    tail_share=1,
    rt60=(0.15, 0.4),
    anechoic_share=0,
    heights=(1.4, 1.4),
    target_distance=(1.5, 1.5),
    target_degrees=0,
    most_noises=1,
    talkers_share=0,
    gain_error_db=1,
    sensor_noise_db=(-50, -50),
)
_PARTY = replace(
    _HEAD,
    rt60=(0.3, 0.6),
    heights=(1.2, 1.7),
    target_distance=(1, 1.5),
    target_degrees=10,
    apart_degrees=40,
    talker_distance=1,
    talkers_share=1,
    talkers=(2, 4),
    sir_db=(0, 5),
)
# "test" also makes the validation set. The others go to more_tests/.
SETS = {
    "array": {
        "test": Conditions(_ARRAY, level_db=(-60, -20)),
        "challenging": Conditions(_ARRAY, snr_db=(-10, -5), level_db=(-60, -20)),
        "moving": Conditions(_FEW_NOISES, listener_turns=30, target_turns=15),
        "measured": Conditions(_FEW_NOISES, is_measured=True),
    },
    "head": {
        "test": Conditions(_HEAD, has_loudspeakers=True),
        "hard": Conditions(_PARTY, snr_db=(0, 5), noise_turns=40),
    },
}


class Dry(NamedTuple):
    """Each (sources, samples)."""

    target: Samples
    noises: Samples
    talkers: Samples


class Paths(NamedTuple):
    """Responses, each (poses, sources, microphones, samples)."""

    direct: Samples
    target: Samples
    noises: Samples
    talkers: Samples


def sets_for(own: SceneConfig) -> dict[str, Conditions]:
    kept = {name: getattr(own, name) for name in ("microphones", "sofa", "sofa_receivers")}
    if own.layout == "array":
        kept["positions"] = own.positions  # as measured rooms are stored
    elif own.sofa:
        kept |= {"head_size": (1, 1), "head_variation": 0}
    sets = SETS[str(own.layout)]
    return {name: replace(one, scene=replace(one.scene, **kept)) for name, one in sets.items()}


def is_speech_shaped(conditions: Conditions, number: int) -> bool:
    return conditions.has_loudspeakers and number // 6 % 2 == 1


def speech_shaped(voices: Samples, rng: np.random.Generator) -> Samples:
    """(1, samples) of steady noise with the joint spectrum of (talkers, samples)."""
    magnitudes = np.linalg.norm(scipy.fft.rfft(_at_one_level(voices)), axis=0, keepdims=True)
    phases = np.exp(2j * math.pi * rng.random(magnitudes.shape))
    return np.asarray(scipy.fft.irfft(magnitudes * phases, voices.shape[-1]), np.float32)


def render(
    conditions: Conditions, number: int, dry: Dry, room: Samples | None, rng: np.random.Generator
) -> Pair:
    """Clean (samples, references) and noisy (samples, microphones). `room` is a measured one."""
    scene, layout = conditions.scene, layout_of(conditions.scene)
    if room is None:
        paths = _simulated(conditions, number, dry, rng)
    else:
        paths = _measured(scene, room, len(dry.noises), rng)
    gains = _gain(rng.uniform(-1, 1, (layout.microphones, 1)) * scene.gain_error_db)
    direct, speech, noise, talkers = (
        gains * heard(_at_one_level(signals), responses)
        for signals, responses in zip((dry.target, *dry), paths, strict=True)
    )
    clean = (direct if layout.wants_direct else speech)[layout.references]

    def below_clean(sound: Floats, decibels: tuple[float, float]) -> Floats:
        return sound * (
            clean.std() / sound[layout.references].std() / _gain(rng.uniform(*decibels))
        )

    if conditions.has_loudspeakers:
        noisy = speech + noise / _gain(DRY_SNR_DB[number % 3])
    else:
        noisy = speech + below_clean(noise, conditions.snr_db)
    if len(dry.talkers):
        noisy += below_clean(talkers, scene.sir_db)
    noisy += rng.normal(0, noisy.std() * _gain(rng.uniform(*scene.sensor_noise_db)), noisy.shape)
    gain = _gain(rng.uniform(*conditions.level_db)) / noisy[layout.references].std()
    return without_clipping(
        (gain * clean.T).astype(np.float32), (gain * noisy.T).astype(np.float32)
    )


def heard(signals: Samples, responses: Samples) -> Floats:
    """(microphones, samples). With several poses, each STEP of sound fades into the next pose."""
    poses, _, microphones, taps = responses.shape
    length = signals.shape[-1]
    result = np.zeros((microphones, length))
    step = STEP if poses > 1 else length
    for pose, paths in enumerate(responses):
        start, end = max((pose - 1) * step, 0), min((pose + 1) * step, length)
        fade = 1 - np.abs(np.arange(start, end, dtype=np.float32) / step - pose) * (poses > 1)
        size = scipy.fft.next_fast_len(end - start + taps, real=True)
        spectra = scipy.fft.rfft(signals[:, None, start:end] * fade, size)
        sound = scipy.fft.irfft((spectra * scipy.fft.rfft(paths, size)).sum(axis=0), size)
        result[:, start : start + size] += sound[:, : length - start]
    return result


def _simulated(conditions: Conditions, number: int, dry: Dry, rng: np.random.Generator) -> Paths:
    scene = conditions.scene
    listener, outline = random_listener(scene, rng), layout_of(scene).outline
    loudspeaker = scene.target_distance[0] * unit_vectors([NOISE_DEGREES[number % 2]])
    around = loudspeaker if conditions.has_loudspeakers else outline
    room, pose, target = shoebox.place_target(scene, rng, around)
    noises, talkers = (
        shoebox.place_others(room, pose, target, distance, len(signals), scene, rng)
        for distance, signals in [
            (shoebox.NEAREST_SOURCE, dry.noises),
            (scene.talker_distance, dry.talkers),
        ]
    )
    if conditions.has_loudspeakers:
        noises = pose.to_room(loudspeaker)

    seconds = np.arange(math.ceil(dry.target.shape[-1] / STEP) + 1) * STEP / RATE
    headings = _angles(conditions.listener_turns, seconds, rng)

    def responses(room: Room, track: Floats) -> Samples:
        """Along a track (poses or 1, sources, 3). The late tail does not move."""
        if track.size == 0:
            return np.zeros((1, 0, len(listener.diffuse_field()[0]), 1), np.float32)
        turns = np.broadcast_to(headings, max(len(headings), len(track)))
        early = [
            listener.responses(room, replace(pose, heading=pose.heading + turn), sources)
            for turn, sources in zip(
                turns, np.resize(track, (len(turns), *track.shape[1:])), strict=True
            )
        ]
        length = max(one.shape[-1] for one in early)
        tails = shoebox.late_tails(room, listener.diffuse_field(), track.shape[1], rng)
        return shoebox.added(np.array([shoebox.cut_or_padded(one, length) for one in early]), tails)

    targets = _track(room, pose, target[None], _angles(conditions.target_turns, seconds, rng))
    return Paths(
        responses(replace(room, order=0, rt60=None), targets),
        responses(room, targets),
        responses(room, _track(room, pose, noises, _angles(conditions.noise_turns, seconds, rng))),
        responses(room, talkers[None]),
    )


def _angles(fastest: float, seconds: Floats, rng: np.random.Generator) -> Floats:
    """Radians at these times, turning either way at half to all of `fastest` degrees a second."""
    speed = fastest * rng.uniform(0.5, 1) * rng.choice([-1, 1])
    return np.asarray(np.radians(speed * seconds)) if fastest else np.zeros(1)


def _track(room: Room, pose: Pose, sources: Floats, angles: Floats) -> Floats:
    """(poses, sources, 3): round the microphones, and along a wall where one is in the way."""
    circling = [pose.centre + shoebox.turned(sources - pose.centre, angle) for angle in angles]
    return np.clip(circling, shoebox.WALL_CLEARANCE, room.size - shoebox.WALL_CLEARANCE)


def _measured(scene: SceneConfig, room: Samples, noises: int, rng: np.random.Generator) -> Paths:
    """The noises come from the room's other measured positions, turned at random."""
    layout = layout_of(scene)
    room = room.reshape(rows_of(scene), layout.microphones, -1)
    others = rng.permutation(room[OTHERS:][:3])
    turned = [others[one % len(others)][rng.choice(layout.symmetries)] for one in range(noises)]
    return Paths(room[None, [DIRECT]], room[None, [TARGET]], np.array([turned]), room[None, :0])


def _at_one_level(signals: Samples) -> Samples:
    centred = signals - signals.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (centred.std(axis=-1, keepdims=True) + 1e-9))


def _gain(decibels: float | Floats) -> Floats:
    return np.asarray(10 ** (decibels / 20))
