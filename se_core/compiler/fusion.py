"""Merging formulas into kernels, so that most values never leave the registers.

A kernel computes one node, its root, and stores it. Going backwards through the graph, every
other node is computed inside the kernels that use it, unless that would compute an element twice
or break up the node's rows and columns. Then it becomes a root itself.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from se_core.compiler.graph import Formula, Graph, Node, Tensor, distinct_owners, is_variable

MOST_PIECES = 32  # into which the code for a short formula may be copied
MOST_OPERANDS_OF_SHORT_FORMULA = 3
GREATEST_DEPTH = 100
LONGEST_STEP = 4  # elements; further apart, every operand of the formula would have to be gathered


@dataclass(eq=False)
class Value:
    """One value for each element of a kernel's root: computed if it has a formula, else loaded."""

    elements: Tensor  # ids or constants, flat
    root: Node
    depth: int  # formulas on the longest way from this value to the root
    formula: Formula | None = None
    operands: list["Value"] = field(default_factory=list)


@dataclass(eq=False)
class Kernel:
    root: Node
    result: Value
    values: list[Value]  # all that `result` is made of, itself included

    @property
    def loads(self) -> list[Value]:
        return [value for value in self.values if value.formula is None]


def fuse(graph: Graph) -> list[Kernel]:
    """The kernels, in the order in which they run."""
    return Fusion(graph).run()


class Fusion:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.owners = graph.owners()
        self.kernels: dict[Node, Kernel] = {}
        # For each node, the values that it could be computed as, by their kernel's root and ids.
        self.uses: dict[Node, dict[tuple[Node, bytes], Value]] = defaultdict(dict)
        self.outputs = set(graph.outputs.values())
        self.stored = self.outputs | self.nodes_of(graph.delays.origins)  # these must be roots
        for ids in graph.kept_apart:
            self.stored |= self.nodes_of(ids)

    def nodes_of(self, ids: Tensor) -> set[Node]:
        return {self.graph.nodes[index] for index in distinct_owners(self.owners[ids])}

    def run(self) -> list[Kernel]:
        for node in reversed(self.graph.nodes):
            if node.formula is None or node.size == 0:
                continue
            uses = list(self.uses[node].values())
            if node in self.stored or not can_inline(node, uses):
                result = Value(node.ids.ravel(), node, depth=0)
                self.kernels[node] = Kernel(node, result, [result])
                uses = [result]
            for value in uses:
                value.formula = node.formula
                positions = (value.elements - node.first).astype(np.intp)
                value.operands = [self.use(x.ravel()[positions], value) for x in node.operands]
        return list(reversed(self.kernels.values()))

    def use(self, elements: Tensor, user: Value) -> Value:
        """Note that `user` needs `elements`, and return the value that stands for them."""
        value = Value(elements, user.root, user.depth + 1)
        if is_variable(elements):
            owners = self.owners[elements]
            is_from_one_node = owners.min() == owners.max() and owners[0] >= 0
            # An output has a prescribed layout, which would slow whatever was merged into it.
            if is_from_one_node and user.root not in self.outputs:
                uses = self.uses[self.graph.nodes[owners[0]]]
                key = (user.root, elements.tobytes())
                if key in uses:
                    uses[key].depth = max(uses[key].depth, value.depth)
                    return uses[key]
                uses[key] = value
            else:
                self.stored |= self.nodes_of(elements)
        self.kernels[user.root].values.append(value)
        return value


def can_inline(node: Node, uses: list[Value]) -> bool:
    """True also for a node that nothing uses, which is then never computed."""
    if not uses:
        return True
    is_short = len(node.operands) <= MOST_OPERANDS_OF_SHORT_FORMULA
    if len(uses) > (MOST_PIECES if is_short else 1):
        return False
    elements = np.concatenate([use.elements for use in uses])
    if np.bincount(elements - node.first).max() > 1:  # one would be computed twice
        return False
    return all(use.depth < GREATEST_DEPTH and keeps_axes(node, use) for use in uses)


def keeps_axes(node: Node, use: Value) -> bool:
    """Whether a step along any axis of the kernel is a short one along one axis of `node`."""
    positions = (use.elements - node.first).reshape(use.root.shape)
    coordinates = np.unravel_index(positions, node.shape or (1,))
    for axis in range(positions.ndim):
        steps = [np.abs(np.diff(x, axis=axis)).max(initial=0) for x in coordinates]
        if np.count_nonzero(steps) > 1 or max(steps) > LONGEST_STEP:
            return False
    return True
