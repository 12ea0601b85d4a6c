"""One held-out scene, from dry sounds to microphones. Without torch, its workers start fast."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.fft

from se_core.config import SceneConfig
from se_core.data.pair_folders import Pair, without_clipping
from se_core.data.scenes import shoebox
from se_core.data.scenes.bank import DIRECT, OTHERS, TARGET, rows_of
from se_core.data.scenes.conditions import DRY_SNR_DB, NOISE_DEGREES, Conditions
from se_core.data.scenes.layouts import Listener, layout_of, random_listener
from se_core.data.scenes.shoebox import Floats, Pose, Room, unit_vectors
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

STEP = RATE // 8  # samples between the poses of a scene that moves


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
    talkers: Samples | None = None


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

    def recorded(signals: Samples, responses: Samples) -> Floats:
        return np.asarray(gains * heard(_at_one_level(signals), responses))

    speech, noise = recorded(dry.target, paths.target), recorded(dry.noises, paths.noises)
    clean = recorded(dry.target, paths.direct) if layout.wants_direct else speech
    clean = clean[layout.references]

    def below_clean(sound: Floats, decibels: tuple[float, float]) -> Floats:
        wanted = clean.std() / _gain(rng.uniform(*decibels))
        return sound * float(wanted / sound[layout.references].std())

    if conditions.has_loudspeakers:
        noisy = speech + noise / _gain(DRY_SNR_DB[number % 3])
    else:
        noisy = speech + below_clean(noise, conditions.snr_db)
    if paths.talkers is not None:
        noisy += below_clean(recorded(dry.talkers, paths.talkers), scene.sir_db)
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
    listener = random_listener(scene, rng)
    if conditions.has_loudspeakers:
        loudspeaker = scene.target_distance[0] * unit_vectors([NOISE_DEGREES[number % 2]])
        room, pose, target = shoebox.place_target(scene, rng, loudspeaker)
        noises = pose.to_room(loudspeaker)
    else:
        room, pose, target = shoebox.place_target(scene, rng, layout_of(scene).outline)
        nearest = shoebox.NEAREST_SOURCE
        noises = shoebox.place_others(room, pose, target, nearest, len(dry.noises), scene, rng)
    nearest = scene.talker_distance
    talkers = shoebox.place_others(room, pose, target, nearest, len(dry.talkers), scene, rng)

    seconds = np.arange(math.ceil(dry.target.shape[-1] / STEP) + 1) * STEP / RATE
    turns = _angles(conditions.listener_turns, seconds, rng)
    poses = [Pose(pose.centre, pose.heading + turn) for turn in turns]
    targets = _track(room, pose, target[None], _angles(conditions.target_turns, seconds, rng))
    noises = _track(room, pose, noises, _angles(conditions.noise_turns, seconds, rng))
    return Paths(
        _responses(listener, replace(room, order=0, rt60=None), poses, targets, rng),
        _responses(listener, room, poses, targets, rng),
        _responses(listener, room, poses, noises, rng),
        _responses(listener, room, poses, talkers[None], rng) if len(talkers) else None,
    )


def _responses(
    listener: Listener, room: Room, poses: list[Pose], track: Floats, rng: np.random.Generator
) -> Samples:
    """What has one pose, or one step in its track (steps, sources, 3), stands still."""
    early = [
        listener.responses(room, poses[step % len(poses)], track[step % len(track)])
        for step in range(max(len(poses), len(track)))
    ]
    length = max(one.shape[-1] for one in early)
    tails = shoebox.late_tails(room, listener.diffuse_field(), track.shape[1], rng)
    return shoebox.added(np.array([shoebox.cut_or_padded(one, length) for one in early]), tails)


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
    return Paths(room[None, [DIRECT]], room[None, [TARGET]], np.array([turned]))


def _at_one_level(signals: Samples) -> Samples:
    centred = signals - signals.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (centred.std(axis=-1, keepdims=True) + 1e-9))


def _gain(decibels: float | Floats) -> Floats:
    return np.asarray(10 ** (decibels / 20))
