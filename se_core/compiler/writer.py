"""Writing kernels as C functions of the memory `m`, the float weights `w` and the bytes `b`.

Only numbers and the compiler's own formulas are written, never a name from the model file.
"""

from itertools import groupby

import numpy as np

from se_core.compiler import limits
from se_core.compiler.bodies import Body, block, loop
from se_core.compiler.constants import find_palette
from se_core.compiler.fusion import Kernel, Value
from se_core.compiler.graph import Formula, Tensor, is_variable
from se_core.compiler.layout import Layout
from se_core.compiler.loops import loop_nests
from se_core.compiler.tables import Tables
from se_core.compiler.vectors import Access, accesses

Term = tuple[Value, ...]  # the operands of one round of a folded formula

FEWEST_TERMS_IN_LOOP = 8
MANY_TERMS = 16  # for each element of a kernel, in all its sums together
MANY_PRODUCTS = 4000  # in a kernel; without vectors, fewer are not worth the flash for a tile


class KernelWriter:
    def __init__(self, kernel: Kernel, layout: Layout, tables: Tables) -> None:
        self.kernel, self.tables, self.lanes = kernel, tables, layout.graph.lanes
        buffer = layout.buffers[kernel.root]
        self.vectors = buffer.vectors
        self.destinations = buffer.start + self.lanes * np.arange(len(self.vectors.positions))
        self.sources: dict[Value, Tensor] = {}  # (vectors, lanes) of addresses or constants
        self.kinds: dict[Value, Tensor] = {}  # (vectors,) of `Access`, for variables
        for load in kernel.loads:
            self.sources[load] = load.elements[self.vectors.positions]
            if is_variable(load.elements):
                self.sources[load] = layout.addresses[self.sources[load]]
                self.kinds[load] = accesses(self.sources[load], self.vectors.live)
        # A quantised model on a processor without vectors is there for its size.
        self.palette = None
        if self.lanes == 1 and layout.graph.products.in_integers > 0:
            grid = self.vectors.grid
            self.palette = find_palette([x.reshape(grid) for x in self.sources.values()])

    def largest_tile(self) -> int:
        """Long sums gain the most from a tile. Elsewhere it mainly adds code to be fetched."""
        sums = [x for x in self.kernel.values if x.formula and x.formula.adds_product]
        lengths = [len(x.operands) // 2 for x in sums]  # after its start, two operands to a term
        lengths = [length for length in lengths if length > 1]
        terms = sum(lengths)
        if self.lanes == 1:
            is_heavy = terms >= MANY_TERMS and terms * self.kernel.root.size >= MANY_PRODUCTS
            return 4 if is_heavy else 1
        if terms < MANY_TERMS:
            return 2
        return 8 if len(lengths) == 1 else 4  # several sums need the registers

    def function(self, name: str) -> str:
        kinds = np.array([*self.kinds.values()]).reshape(-1, len(self.destinations))
        nests = loop_nests(self.vectors.grid, kinds, [*self.sources.values()], self.largest_tile())
        lines: list[str] = []
        for nest in nests:
            lines += LoopWriter(self, nest).lines()
            limits.LINES.check(len(lines))
        return "\n".join([f"KERNEL({name})", *block("", lines)])


class LoopWriter:
    """Writes one loop nest."""

    def __init__(self, parent: KernelWriter, nest: Tensor) -> None:
        """`nest` (*loop counts, tile) holds the numbers of the vectors to compute."""
        self.parent = parent
        self.counts = nest.shape[:-1]
        self.tile = list(np.moveaxis(nest, -1, 0))  # for each place in the tile, its vectors
        self.body = Body(parent.tables, parent.palette, "v")
        self.results: dict[Value, list[str]] = {}

    def lines(self) -> list[str]:
        results = self.evaluate(self.parent.kernel.result)
        for vectors, result in zip(self.tile, results, strict=True):
            address = self.body.address(self.parent.destinations[vectors])
            self.body.statements.append(f"store({address}, {result});")

        lines = self.body.lines()
        for axis, count in reversed(list(enumerate(self.counts))):
            lines = loop(axis, count, lines)
        return lines if self.counts else block("", lines)

    def evaluate(self, value: Value) -> list[str]:
        """The names of `value` for each place in the tile."""
        if value not in self.results:
            if value.formula is None:
                source, access = self.parent.sources[value], self.access(value)
                self.results[value] = [self.body.load(source[v], access) for v in self.tile]
            else:
                self.results[value] = self.apply_formula(value.formula, *value.operands)
        return self.results[value]

    def apply_formula(self, formula: Formula, first: Value, *rest: Value) -> list[str]:
        """Fold `formula` over its operands, for each place in the tile."""
        results = self.evaluate(first)
        if formula.arity == 1:
            return [self.body.name(formula.text.format(x)) for x in results]
        width = formula.arity - 1
        terms = [rest[start : start + width] for start in range(0, len(rest), width)]
        if formula.adds_product:
            terms = [term for term in terms if self.access(term[0]) != Access.ZERO]
        for _, alike in groupby(terms, self.ways_of_loading):
            run = list(alike)
            only_loads = all(x.formula is None for x in run[0])
            if only_loads and len(run) >= FEWEST_TERMS_IN_LOOP:
                results = self.fold_in_loop(formula, results, run)
                continue
            for term in run:
                places = zip(results, *map(self.evaluate, term), strict=True)
                results = [self.body.name(formula.text.format(*names)) for names in places]
        return results

    def fold_in_loop(self, formula: Formula, starts: list[str], terms: list[Term]) -> list[str]:
        """Unrolled, long sums would be most of the code, and slow both to build and to fetch."""
        outer = self.body.statements
        inner = Body(self.parent.tables, self.parent.palette, "t")
        totals = [f"sum{len(outer) + place}" for place in range(len(starts))]  # unique names
        outer += [f"vec {total} = {start};" for total, start in zip(totals, starts, strict=True)]
        # For each operand of a term: its sources (vectors, terms, lanes), and how they are loaded.
        columns = [
            (np.stack([self.parent.sources[x] for x in column], 1), self.access(column[0]))
            for column in zip(*terms, strict=True)
        ]
        for total, vectors in zip(totals, self.tile, strict=True):
            operands = [inner.load(source[vectors], access) for source, access in columns]
            inner.statements.append(f"{total} = {formula.text.format(total, *operands)};")
        outer += ["LONG_LOOP", *loop(len(self.counts), len(terms), inner.lines())]
        return totals

    def access(self, value: Value) -> Access | None:
        """None for what is constant or computed."""
        kinds = self.parent.kinds.get(value)
        return None if kinds is None else Access(kinds[self.tile[0].flat[0]])

    def ways_of_loading(self, term: Term) -> list[object]:
        return [(x.formula, self.access(x), x.elements.dtype) for x in term]
