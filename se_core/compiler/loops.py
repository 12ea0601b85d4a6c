"""Rolling a kernel's vectors into loops.

Vectors whose operands are loaded in the same ways can share code, so the edges of a padded
convolution get loops of their own. One pass of a loop computes a small tile of vectors: they share
loads, and the processor can work on one while another waits for a result.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from se_core.compiler.graph import Tensor

SHORTEST_RUN = 48  # on average; with shorter ones, a table of addresses is smaller than more loops


def loop_nests(
    grid: tuple[int, ...], kinds: Tensor, operands: list[Tensor], largest_tile: int
) -> Iterator[Tensor]:
    """Cover the `grid` of vectors with arrays (*loop counts, tile) of vector numbers.

    `kinds` (variables, vectors) holds the ways of loading, and each of `operands`
    (vectors, lanes) the addresses or constants that are loaded.
    """
    groups: dict[bytes, list[int]] = {}  # of vectors that load alike
    for vector, ways in enumerate(kinds.T):
        groups.setdefault(ways.tobytes(), []).append(vector)
    addresses = [operand[:, 0] for operand in operands if operand.dtype == np.int32]
    for members in groups.values():
        for box in in_runs(as_box(np.array(members), grid), addresses):
            varying = [varying_axes(operand[box])[:-1] for operand in operands]  # lanes aside
            yield from tiled(box, best_tile(box.shape, np.array(varying), largest_tile))


def in_runs(box: Tensor, addresses: list[Tensor]) -> list[Tensor]:
    """Cut a list of vectors where a stride changes, as at the seams of a concatenation."""
    if box.ndim > 1 or len(box) < SHORTEST_RUN:
        return [box]
    strides = np.diff([box, *(address[box] for address in addresses)]).T  # (steps, 1 + loads)
    starts = [0]
    for index in range(2, len(box)):
        step_to_here, first_step_of_run = strides[index - 1], strides[starts[-1]]
        if (step_to_here != first_step_of_run).any():
            starts.append(index)
    return np.split(box, starts[1:]) if len(box) >= SHORTEST_RUN * len(starts) else [box]


def as_box(members: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Give `members` the axes of the grid if they fill a box in it. If not, they stay a list."""
    shape = [len(np.unique(coordinate)) for coordinate in np.unravel_index(members, grid)]
    return members.reshape(shape) if math.prod(shape) == len(members) else members


def varying_axes(array: Tensor) -> list[bool]:
    return [bool((array != array.take([0], axis)).any()) for axis in range(array.ndim)]


def best_tile(shape: tuple[int, ...], varying: Tensor, largest: int) -> tuple[int, ...]:
    """The tile with the fewest loads. `varying` (operands, axes) tells which ones can be shared."""

    def cost(tile: tuple[int, ...]) -> float:
        passes = np.ceil(np.divide(shape, tile))  # along each axis
        # Along an axis where an operand stays the same, a tile loads it only once.
        loads = np.where(varying, shape, passes).prod(axis=1).sum()
        copies_of_code = np.prod(tile + np.remainder(shape, tile))  # remainders have their own
        return float(loads + len(varying) * (passes.prod() + copies_of_code))

    sides = [range(1, min(length, largest) + 1) for length in shape]
    tiles = [tile for tile in itertools.product(*sides) if math.prod(tile) <= largest]
    return min(tiles, key=cost)


def tiled(box: Tensor, tile: tuple[int, ...]) -> Iterator[Tensor]:
    """Split each axis into whole tiles and a remainder. Every combination is a loop nest."""
    parts_by_axis = []  # a part is (passes, side) of indices along its axis
    for length, side in zip(box.shape, tile, strict=True):
        whole, rest = np.split(np.arange(length), [length - length % side])
        parts_by_axis.append([whole.reshape(-1, side)] + ([rest[None]] if len(rest) else []))
    for parts in itertools.product(*parts_by_axis):
        vectors = box[np.ix_(*(part.ravel() for part in parts))]
        # (passes, side, passes, side ...) to (*passes, *sides)
        vectors = vectors.reshape([length for part in parts for length in part.shape])
        loops_first = vectors.transpose(*range(0, vectors.ndim, 2), *range(1, vectors.ndim, 2))
        loop_counts = [len(part) for part in parts if len(part) > 1]
        yield loops_first.reshape(*loop_counts, -1)
