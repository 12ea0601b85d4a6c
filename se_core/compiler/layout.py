"""Where every stored element lives, in one array of floats that holds state and scratch alike.

A node whose past is state keeps its earlier results right behind the current one, in the same
arrangement. Updating the state is then one `memmove` for each such node. A recursion, whose
last result nobody needs once the new one is there, simply overwrites it.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from se_core.compiler import limits
from se_core.compiler.fusion import Kernel
from se_core.compiler.graph import ID, ZERO, Graph, Node, Tensor, distinct_owners, is_variable
from se_core.compiler.vectors import ZERO_ADDRESS, Access, Vectors, accesses, arrangements, flat

UNPLACED = -1
LARGEST_SAMPLE = 128  # vectors by which the cost of a kernel is judged


@dataclass(eq=False)
class Buffer:
    node: Node
    delayed: Tensor  # marks the entries of `graph.delays` that come from this node
    history: int  # earlier results that are kept
    in_place: bool  # the one earlier result is overwritten by the next
    vectors: Vectors
    start: int = UNPLACED

    @property
    def stride(self) -> int:
        """Floats in one result."""
        return self.vectors.positions.size

    @property
    def spacing(self) -> int:
        """Floats from a result to the one before."""
        return 0 if self.in_place else self.stride

    @property
    def end(self) -> int:
        return self.start + self.stride + self.spacing * self.history


class Layout:
    def __init__(self, graph: Graph, kernels: list[Kernel]) -> None:
        self.graph, self.kernels = graph, kernels
        self.addresses = np.full(graph.size, UNPLACED, np.int32)  # of each id
        self.addresses[ZERO] = ZERO_ADDRESS
        self.addresses[graph.delays.ids[graph.delays.origins == ZERO]] = ZERO_ADDRESS

        owners = graph.owners()
        owners[graph.delays.ids] = owners[graph.delays.origins]  # state lives with its origin
        self.loaded_ids = {kernel: loaded_ids(kernel) for kernel in kernels}
        self.readers: dict[Node, list[Kernel]] = defaultdict(list)
        for kernel, ids in self.loaded_ids.items():
            for index in distinct_owners(owners[ids]):
                self.readers[graph.nodes[index]].append(kernel)

        self.ports = {*graph.inputs.values(), *graph.outputs.values()}
        roots = [kernel.root for kernel in kernels]
        nodes = [*graph.inputs.values(), *roots]
        self.options = {node: self.options_for(node) for node in nodes}
        self.buffers = {node: self.buffer_for(node) for node in nodes}
        limits.HISTORY.check(sum(x.history * x.stride for x in self.buffers.values()))
        self.arrange()
        self.size = self.allocate()

    def span(self, port: Node) -> range:
        """Where an input or an output is in the memory."""
        start = self.buffers[port].start
        return range(start, start + port.size)

    def options_for(self, node: Node) -> list[Vectors]:
        if node in self.ports:
            return [flat(node.size, self.graph.lanes)]
        return arrangements(node.shape, self.graph.lanes)

    def buffer_for(self, node: Node) -> Buffer:
        delays = self.graph.delays
        delayed = (node.first <= delays.origins) & (delays.origins < node.first + node.size)
        history = int(delays.ages[delayed].max(initial=0))
        in_place = history == 1 and self.can_overwrite(node, delayed)
        return Buffer(node, delayed, history, in_place, self.options[node][0])

    def can_overwrite(self, node: Node, delayed: Tensor) -> bool:
        """Whether the last result is read only before the node's kernel, or there in its place."""
        if node.formula is None:
            return False  # an input, which is written before any kernel runs
        delays = self.graph.delays
        overwritten_by = np.full(self.graph.size, ZERO, ID)  # for each id; ZERO if by nothing
        overwritten_by[delays.ids[delayed]] = delays.origins[delayed]
        for reader in self.readers[node]:
            if reader.root.first < node.first:
                continue  # it runs earlier
            writers = overwritten_by[self.loaded_ids[reader]]
            is_too_late = writers != ZERO
            if reader.root is node:  # each element may read the one that it replaces
                is_too_late &= writers != node.ids.ravel()
            if is_too_late.any():
                return False
        return True

    def place(self, buffer: Buffer, start: int) -> None:
        """Give addresses to the node's elements, and to the state that remembers them."""
        buffer.start = start
        vectors, delays, delayed = buffer.vectors, self.graph.delays, buffer.delayed
        ids = buffer.node.first + vectors.positions[vectors.live]
        self.addresses[ids] = start + np.flatnonzero(vectors.live)
        self.addresses[delays.ids[delayed]] = (
            self.addresses[delays.origins[delayed]] + delays.ages[delayed] * buffer.spacing
        )

    def arrange(self) -> None:
        """Choose each kernel's vectors, in running order, at addresses that are only for now."""
        kernel_of = {kernel.root: kernel for kernel in self.kernels}
        start = self.graph.lanes
        for node, buffer in self.buffers.items():
            if len(options := self.options[node]) > 1:
                costs = [self.try_out(kernel_of[node], option, start) for option in options]
                buffer.vectors = options[np.argmin(costs)]
            self.place(buffer, start)
            start = buffer.end + self.graph.lanes

    def try_out(self, kernel: Kernel, vectors: Vectors, start: int) -> float:
        """The kernel's own cost plus the least that its readers would then have to pay."""
        buffer = self.buffers[kernel.root]
        buffer.vectors = vectors
        self.place(buffer, start)
        total = self.cost(kernel, vectors)
        for reader in self.readers[kernel.root]:
            if reader is kernel:
                continue
            theirs = self.buffers[reader.root]
            options = self.options[reader.root] if theirs.start == UNPLACED else [theirs.vectors]
            total += min(self.cost(reader, option) for option in options)
        return total

    def cost(self, kernel: Kernel, vectors: Vectors) -> float:
        """Roughly, instructions. What is not placed yet counts as a broadcast."""
        count = len(vectors.positions)
        sample = sample_of(count)
        ids = self.loaded_ids[kernel][:, vectors.positions[sample]]  # (loads, vectors, lanes)
        live = vectors.live[sample]
        kinds = accesses(self.addresses[ids], live)
        gathered_lanes = ((kinds == Access.GATHER) * live.sum(-1)).sum()
        skipped_terms = (kinds == Access.ZERO).sum()
        # Gathering a lane takes two instructions, and a term that is zero saves two.
        extra = 2 * (gathered_lanes - skipped_terms) * count / len(sample)
        return float(len(kernel.values) * count + extra)

    def allocate(self) -> int:
        """Give the final addresses, reusing scratch that is read no more. Return the size."""
        lasting = {node for node, buffer in self.buffers.items() if buffer.history} | self.ports
        in_use: list[Buffer] = []
        for node, buffer in self.buffers.items():
            if node in lasting:
                self.place_in_first_gap(buffer, in_use)
        waiting = {node: set(readers) for node, readers in self.readers.items()}
        for kernel in self.kernels:
            if kernel.root not in lasting:
                self.place_in_first_gap(self.buffers[kernel.root], in_use)
            for buffer in [buffer for buffer in in_use if buffer.node not in lasting]:
                readers = waiting.get(buffer.node, set())
                readers.discard(kernel)
                if not readers:
                    in_use.remove(buffer)
        # A load may run up to a vector past the end of a buffer.
        return max(buffer.end for buffer in self.buffers.values()) + self.graph.lanes

    def place_in_first_gap(self, buffer: Buffer, in_use: list[Buffer]) -> None:
        start, size = ZERO_ADDRESS + self.graph.lanes, buffer.end - buffer.start
        for other in sorted(in_use, key=lambda other: other.start):
            if start + size <= other.start:
                break
            start = other.end
        self.place(buffer, start)
        in_use.append(buffer)


@cache
def sample_of(count: int) -> Tensor:
    """At random, since an even spacing could fall in step with a tensor's rows."""
    return np.random.default_rng(0).permutation(count)[:LARGEST_SAMPLE]


def loaded_ids(kernel: Kernel) -> Tensor:
    """(variables that the kernel loads, elements of its root)."""
    rows = [load.elements for load in kernel.loads if is_variable(load.elements)]
    return np.array(rows, ID).reshape(len(rows), kernel.root.size)
