"""The rooms that training draws from, simulated or measured, as pieces for shards.

A room is (2 + 2 * positions, microphones, samples): the target's direct path, the whole target,
the noises, the other talkers. Its piece has those responses one after the other.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from se_core.config import SceneConfig
from se_core.data.pieces import Piece
from se_core.data.scenes import shoebox
from se_core.data.scenes.layouts import layout_of, random_listener
from se_core.data.scenes.shoebox import LEAD_IN, LONGEST_RESPONSE, added, cut_or_padded
from se_core.runtime.engine import Samples

DIRECT, TARGET, OTHERS = 0, 1, 2
MOST_DIRECTIVITY_DB = 8
ONSET = 0.3  # of the peak, which in a measured room may be a reflection


def rows_of(config: SceneConfig) -> int:
    return OTHERS + 2 * config.positions


def simulate_scene(config: SceneConfig, seed: tuple[int, ...]) -> Piece:
    rng = np.random.default_rng(seed)
    listener = random_listener(config, rng)
    room, pose, target = shoebox.place_target(config, rng, layout_of(config).outline)
    others = [
        shoebox.place_others(room, pose, target, distance, config.positions, config, rng)
        for distance in (shoebox.NEAREST_SOURCE, config.talker_distance)
    ]
    sources = np.vstack([target, *others])
    tails = shoebox.late_tails(room, listener.diffuse_field(), len(sources), rng)
    responses = added(listener.responses(room, pose, sources), tails)
    direct = listener.responses(replace(room, order=0), pose, target[None])
    direct = cut_or_padded(direct, responses.shape[-1])
    if room.rt60:
        # A real talker faces the listener, and so sends less sound to the walls.
        walls = 10 ** (-rng.uniform(0, MOST_DIRECTIVITY_DB) / 20)
        responses[:1] = direct + walls * (responses[:1] - direct)
    name = "scene-" + "-".join(map(str, seed))
    return _as_piece(name, "simulated", np.concatenate([direct, responses]))


def measured_scenes(
    config: SceneConfig, room: str, responses: dict[str, Samples]
) -> Sequence[Piece]:
    """One piece for each of a room's responses (microphones, samples), as the target."""
    aligned = np.array([_from_onset(response) for response in responses.values()])
    around_onset = np.abs(np.arange(LONGEST_RESPONSE) - LEAD_IN)
    direct_part = np.clip((LEAD_IN - around_onset) / 8, 0, 1).astype(np.float32)  # 2.5 ms each way
    pieces = []
    for number, name in enumerate(responses):
        target = aligned[number : number + 1]
        others = np.delete(aligned, number, axis=0) if len(aligned) > 1 else target
        others = others[(number + np.arange(2 * config.positions)) % len(others)]
        pieces.append(_as_piece(name, room, np.concatenate([target * direct_part, target, others])))
    return pieces


def _from_onset(response: Samples) -> Samples:
    """Cut all microphones alike, so that the sound arrives as it does in simulated rooms."""
    envelope = np.abs(response).max(axis=0)
    onset = int((envelope >= ONSET * envelope.max()).argmax())
    return cut_or_padded(np.pad(response, [(0, 0), (LEAD_IN, 0)])[:, onset:], LONGEST_RESPONSE)


def _as_piece(name: str, group: str, room: Samples) -> Piece:
    """Mixing sets every level anew, so each source may use all 16 bits."""
    room = room[..., :LONGEST_RESPONSE]
    peaks = np.abs(room).max(axis=(1, 2), keepdims=True)
    peaks[[DIRECT, TARGET]] = peaks[:OTHERS].max()
    return Piece.as_it_is(name, group, (room / peaks).ravel())
