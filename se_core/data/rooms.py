"""Simulated room responses."""

import numpy as np

from se_core.data.pieces import Piece, from_direct_sound
from se_core.model_file import RATE

SMALLEST_ROOM = (3.0, 3.0, 2.4)  # metres
LARGEST_ROOM = (10.0, 8.0, 4.0)
RT60 = (0.15, 0.8)  # seconds
DISTANCE = (0.3, 3.0)  # metres from the talker to the microphone
WALL_CLEARANCE = 0.4
MOST_REFLECTIONS = 40  # the cost grows with the cube of this


def simulate_room(seed: tuple[int, ...]) -> Piece:
    """A random shoebox with one talker and one microphone, by the image method."""
    import pyroomacoustics

    rng = np.random.default_rng(seed)
    while True:
        size = rng.uniform(SMALLEST_ROOM, LARGEST_ROOM)
        talker, microphone = rng.uniform(WALL_CLEARANCE, size - WALL_CLEARANCE, (2, 3))
        if not DISTANCE[0] < np.linalg.norm(talker - microphone) < rng.uniform(*DISTANCE):
            continue
        try:
            absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(*RT60), size)
        except ValueError:  # no wall absorbs enough to make so large a room so dry
            continue
        break

    # With several threads, the order of the sums and so the last bits would vary.
    pyroomacoustics.constants.set("num_threads", 1)
    room = pyroomacoustics.ShoeBox(
        size,
        fs=RATE,
        materials=pyroomacoustics.Material(absorption),
        max_order=min(order, MOST_REFLECTIONS),
        air_absorption=True,
    )
    room.add_source(talker).add_microphone(microphone).compute_rir()
    response = from_direct_sound(room.rir[0][0].astype(np.float32))
    return Piece.at_full_scale("room-" + "-".join(map(str, seed)), "simulated", response)
