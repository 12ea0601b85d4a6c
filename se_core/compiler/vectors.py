"""Cutting a tensor into vectors, and how each vector of an operand gets into a register."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from se_core.compiler.graph import Tensor

ZERO_ADDRESS = 0  # memory begins with a zero that is never overwritten


@dataclass(eq=False)
class Vectors:
    """An arrangement of a tensor in vectors, which is also its order in memory.

    Both arrays are (vectors, lanes). Lanes that are left over at the end of a row are not `live`:
    they are computed and stored like the others, but nothing depends on what they hold.
    """

    grid: tuple[int, ...]  # the vectors as an array; the last axis runs along a row
    positions: Tensor  # of each lane's element in the flattened tensor
    live: Tensor


def in_vectors(rows: Tensor, lanes: int) -> Vectors:
    """Cut the last axis of `rows`, an array of positions, into vectors."""
    length = rows.shape[-1]
    columns = np.arange(math.ceil(length / lanes) * lanes)
    positions = rows[..., np.minimum(columns, length - 1)]
    live = np.broadcast_to(columns < length, positions.shape)
    grid = (*rows.shape[:-1], len(columns) // lanes)
    return Vectors(grid, positions.reshape(-1, lanes), live.reshape(-1, lanes))


def flat(size: int, lanes: int) -> Vectors:
    return in_vectors(np.arange(size), lanes)


def arrangements(shape: tuple[int, ...], lanes: int) -> list[Vectors]:
    """With the vectors along each axis in turn."""
    size = math.prod(shape)
    positions = np.arange(size).reshape([length for length in shape if length > 1])
    if positions.ndim <= 1:
        return [flat(size, lanes)]
    axes = reversed(range(positions.ndim))
    options = [in_vectors(np.moveaxis(positions, axis, -1), lanes) for axis in axes]
    return options if lanes > 1 else options[:1]


class Access(IntEnum):
    ZERO = 0  # nothing to load
    CONTIGUOUS = 1  # one load
    BROADCAST = 2  # one load of a float that goes to every lane
    GATHER = 3  # one load for each lane


def accesses(addresses: Tensor, live: Tensor) -> Tensor:
    """The cheapest `Access` for each vector: (..., vectors, lanes) to (..., vectors)."""
    same, consecutive = np.ones((2, *addresses.shape[:-1]), bool)
    for lane in range(1, live.shape[-1]):  # NumPy is slow to reduce along so short an axis
        offsets = addresses[..., lane] - addresses[..., 0]
        same &= offsets == 0
        consecutive &= (offsets == lane) | ~live[:, lane]
    # A vector with one live lane is both. It shares a loop if it does what the others do.
    mostly_consecutive = consecutive.sum(-1, keepdims=True) >= same.sum(-1, keepdims=True)
    return np.select(
        [
            same & (addresses[..., 0] == ZERO_ADDRESS),
            consecutive & (mostly_consecutive | ~same),
            same,
        ],
        [Access.ZERO, Access.CONTIGUOUS, Access.BROADCAST],
        Access.GATHER,
    )
