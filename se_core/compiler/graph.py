"""The compiler's view of a model: formulas over numbered elements.

Every number that is computed at run time has an id, and a variable tensor is a NumPy array of
ids. Reshaping, transposing, slicing, joining and padding such arrays is plain NumPy, happens once
at compile time, and leaves no trace in the C. Id 0 stands for the number zero, so padding is free.
Any array with another dtype than `ID` is a constant.
"""

import math
from bisect import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from se_core.compiler import limits

Tensor = NDArray[Any]

ID = np.uint32
ZERO = 0


def is_variable(tensor: Tensor) -> bool:
    return bool(tensor.dtype == ID)


def as_operand(value: Tensor | float) -> Tensor:
    """Ids as they are, and a constant as float32."""
    tensor = np.asarray(value)
    return tensor if is_variable(tensor) else tensor.astype(np.float32)


def distinct_owners(owners: Tensor) -> Tensor:
    """The indices of the nodes in a selection from `Graph.owners`."""
    # As np.unique without the -1 of ZERO, but counting is much quicker than sorting.
    return np.flatnonzero(np.bincount(owners.ravel() + 1)[1:])


@dataclass(frozen=True)
class Formula:
    """A C expression in {0}, {1} ..., built from arithmetic and the functions of c/*.h.

    Given more than `arity` operands it is folded over them, with the result so far as {0}.
    """

    text: str
    adds_product: bool = False  # of {1} and {2}, to {0}; so a term whose {1} is zero can be skipped

    @property
    def arity(self) -> int:
        return next(index for index in range(10) if f"{{{index}}}" not in self.text)


COPY = Formula("{0}")
ADD = Formula("{0} + {1}")
MULTIPLY = Formula("{0} * {1}")
MULTIPLY_ADD = Formula("{0} + {1} * {2}", adds_product=True)


@dataclass(eq=False)
class Node:
    """A run of consecutive ids. Each is `formula` of the operands' elements at its position."""

    first: int
    shape: tuple[int, ...]
    formula: Formula | None  # None for an input or a state
    operands: list[Tensor]  # each of shape `shape`

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ids(self) -> Tensor:
        return np.arange(self.first, self.first + self.size, dtype=ID).reshape(self.shape)


@dataclass
class Delays:
    """What the state holds: element `ids[i]` is what `origins[i]` was `ages[i]` hops ago."""

    ids: Tensor
    origins: Tensor
    ages: Tensor


@dataclass
class Products:
    """The multiplications by constant matrices and filters in a hop. Padding is not counted."""

    in_integers: int = 0
    floats_by_bytes: int = 0  # the weights are 8-bit, and yet the arithmetic is in floats
    in_floats: int = 0


class Graph:
    """Nodes in an order in which they can be computed."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes  # floats in a vector
        self.nodes: list[Node] = []
        self.size = ZERO + 1  # ids handed out so far
        self.reads = 0  # of operands, by all nodes
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self.kept_apart: list[Tensor] = []  # what an operator wants stored rather than merged
        self.delays = Delays(np.empty(0, ID), np.empty(0, ID), np.empty(0, int))
        self.products = Products()

    def add_node(
        self, shape: tuple[int, ...], formula: Formula | None, operands: list[Tensor]
    ) -> Node:
        node = Node(self.size, shape, formula, operands)
        self.nodes.append(node)
        self.size += node.size
        self.reads += node.size * len(operands)
        limits.FORMULAS.check(len(self.nodes))
        limits.READS.check(self.reads)
        return node

    def compute(self, formula: Formula | str, *operands: Tensor | float) -> Tensor:
        """Apply `formula` element by element, broadcasting the operands as NumPy does."""
        if isinstance(formula, str):
            formula = Formula(formula)
        return self.compute_as_given(formula, *map(as_operand, operands))

    def compute_as_given(self, formula: Formula, *operands: Tensor) -> Tensor:
        """Like `compute`, but constants keep their dtype, and are stored in it."""
        tensors = list(np.broadcast_arrays(*operands))
        return self.add_node(tensors[0].shape, formula, tensors).ids

    def operands_of(self, x: Tensor, formula: Formula) -> list[Tensor] | None:
        """If one use of `formula` computed all of `x`, its operands in the shape of `x`."""
        if not is_variable(x) or not x.size or x.min() == ZERO:
            return None
        owner_of_last_id = bisect(self.nodes, x.max(), key=lambda node: node.first) - 1
        node = self.nodes[owner_of_last_id]
        if node.formula != formula or x.min() < node.first:
            return None
        return [np.asarray(operand.flat[x - node.first]) for operand in node.operands]

    def variable(self, tensor: Tensor) -> Tensor:
        """Give a constant ids, so that it can be joined with variables."""
        if is_variable(tensor):
            return tensor
        return self.compute(COPY, tensor) if tensor.any() else np.full(tensor.shape, ZERO, ID)

    def feed_back(self, state: Tensor, next_state: Tensor) -> None:
        """Declare that each element of `state` is its partner in `next_state`, one hop later.

        Histories pass a value from state to state, so each is traced to where it was computed.
        """
        # Element i is what source[i] was age[i] hops ago. What is no state is its own source.
        source = np.arange(self.size, dtype=ID)
        source[state] = next_state
        age = np.zeros(self.size, int)
        age[state] = 1
        # Jumping to the source's source doubles the distance covered in each round.
        for _ in range(state.size.bit_length()):
            reached = source[state]
            age[state] += age[reached]
            source[state] = source[reached]
        # What still leads to a state goes round in a circle and keeps its first value, zero.
        is_circular = np.isin(source[state], state)
        origins = np.where(is_circular, ID(ZERO), source[state])
        self.delays = Delays(state, origins, age[state])

    def owners(self) -> Tensor:
        """For each id, the index in `nodes` of the node that it belongs to; -1 for `ZERO`."""
        sizes = [1] + [node.size for node in self.nodes]
        return np.repeat(np.arange(-1, len(self.nodes)), sizes)
