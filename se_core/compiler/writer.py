"""Writing kernels as C functions of the memory `m`, the float weights `w` and the bytes `b`.

Only numbers and the compiler's own formulas are written, never a name from the model file.
"""

import numpy as np

from se_core.compiler.constants import ZERO_VECTOR, Constants, find_palette
from se_core.compiler.fusion import Kernel, Value
from se_core.compiler.graph import Formula, Tensor, is_variable
from se_core.compiler.layout import Layout
from se_core.compiler.loops import loop_nests
from se_core.compiler.tables import Tables, indexed
from se_core.compiler.vectors import Access, accesses

INDENT = "    "
FEWEST_TERMS_IN_LOOP = 8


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
        self.saves_flash = self.lanes == 1 and layout.graph.products.in_integers > 0
        self.palette = None
        if self.saves_flash:
            grid = self.vectors.grid
            self.palette = find_palette([x.reshape(grid) for x in self.sources.values()])

    def largest_tile(self) -> int:
        """Long sums gain the most from a tile. Elsewhere it mainly adds code to be fetched."""
        if self.lanes == 1:
            return 1  # processors without vectors are short of flash, not of parallel work
        sums = [x for x in self.kernel.values if x.formula and x.formula.adds_product]
        terms = [len(value.operands) // 2 for value in sums if len(value.operands) > 3]
        if sum(terms) < 16:
            return 2
        return 8 if len(terms) == 1 else 4  # several sums need the registers

    def function(self, name: str) -> str:
        kinds = np.array([*self.kinds.values()]).reshape(-1, len(self.destinations))
        nests = loop_nests(self.vectors.grid, kinds, [*self.sources.values()], self.largest_tile())
        lines = [line for nest in nests for line in LoopWriter(self, nest).lines()]
        return "\n".join([f"KERNEL({name})", *block("", lines)])


def block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(INDENT + line for line in lines), "}"]


class LoopWriter:
    """Writes one loop nest. Its counters are i0, i1 and so on."""

    def __init__(self, kernel: KernelWriter, nest: Tensor) -> None:
        self.kernel, self.tables = kernel, kernel.tables
        self.counts = nest.shape[:-1]
        self.tile = list(np.moveaxis(nest, -1, 0))  # for each place in the tile, its vectors
        self.body: list[str] = []
        self.names: dict[str, str] = {}  # of the expressions computed so far
        self.results: dict[Value, list[str]] = {}
        self.pointers: dict[str, str] = {}
        self.bases: dict[str, int] = {}
        self.constants = Constants(kernel.tables, kernel.palette)

    def lines(self) -> list[str]:
        results = self.evaluate(self.kernel.kernel.result)
        for vectors, result in zip(self.tile, results, strict=True):
            self.body.append(f"store({self.address(self.kernel.destinations[vectors])}, {result});")

        lines = [f"float *{name} = {start};" for start, name in self.pointers.items()]
        lines += self.constants.declarations()
        lines += self.body
        for axis, count in reversed(list(enumerate(self.counts))):
            lines = block(f"for (int i{axis} = 0; i{axis} < {count}; i{axis}++)", lines)
        return lines if self.counts else block("", lines)

    def name(self, expression: str) -> str:
        """A C variable that holds `expression`, which is computed only once."""
        if expression not in self.names:
            self.names[expression] = f"v{len(self.names)}"
            self.body.append(f"vec {self.names[expression]} = {expression};")
        return self.names[expression]

    def evaluate(self, value: Value) -> list[str]:
        """The names of `value` for each place in the tile."""
        if value not in self.results:
            if value.formula is None:
                self.results[value] = [self.name(self.load(value, v)) for v in self.tile]
            else:
                self.results[value] = self.apply_formula(value)
        return self.results[value]

    def apply_formula(self, value: Value) -> list[str]:
        assert value.formula is not None
        formula, (first, *rest) = value.formula, value.operands
        if formula.arity == 1:
            return [self.name(formula.text.format(x)) for x in self.evaluate(first)]
        results = self.evaluate(first)
        if self.kernel.saves_flash and (total := self.sum_in_loop(formula, results[0], rest)):
            return [total]
        for start in range(0, len(rest), formula.arity - 1):
            operands = rest[start : start + formula.arity - 1]
            if formula.adds_product and self.is_zero(operands[0]):
                continue
            places = zip(results, *map(self.evaluate, operands), strict=True)
            results = [self.name(formula.text.format(*names)) for names in places]
        return results

    def sum_in_loop(self, formula: Formula, start: str, factors: list[Value]) -> str | None:
        """The name of a long sum of stored values times constants, or None for anything else."""
        if not formula.adds_product or any(factor.formula for factor in factors):
            return None
        pairs = zip(factors[::2], factors[1::2], strict=True)
        terms = [(x, w) for x, w in pairs if not self.is_zero(x)]
        kinds = self.kernel.kinds
        if len(terms) < FEWEST_TERMS_IN_LOOP or any(x not in kinds or w in kinds for x, w in terms):
            return None
        sources, [vectors] = self.kernel.sources, self.tile
        addresses = np.concatenate([sources[x][vectors] for x, _ in terms], -1)  # (*counts, terms)
        weights = np.concatenate([sources[w][vectors] for _, w in terms], -1)
        distances = (addresses - addresses[..., :1]).reshape(-1, len(terms))
        if (distances != distances[0]).any():
            return None

        step = distances[0, 1]
        distance = f"{step} * t"
        if (np.diff(distances[0]) != step).any():
            distance = f"offsets[{self.tables.offsets.add(distances[0])} + t]"
        x = f"load({self.address(addresses[..., 0])} + {distance})"
        total = f"sum{len(self.body)}"
        update = formula.text.format(total, x, self.constants.load_term(weights))
        self.body.append(f"vec {total} = {start};")
        self.body += block(f"for (int t = 0; t < {len(terms)}; t++)", [f"{total} = {update};"])
        return total

    def kind(self, load: Value) -> Access:
        return Access(self.kernel.kinds[load][self.tile[0].flat[0]])

    def is_zero(self, value: Value) -> bool:
        return value in self.kernel.kinds and self.kind(value) == Access.ZERO

    def load(self, load: Value, vectors: Tensor) -> str:
        source = self.kernel.sources[load][vectors]  # (*counts, lanes)
        if not is_variable(load.elements):
            return self.constants.load(source)
        match self.kind(load):
            case Access.ZERO:
                return ZERO_VECTOR
            case Access.CONTIGUOUS:
                return f"load({self.address(source[..., 0])})"
            case Access.BROADCAST:
                return f"splat(*({self.address(source[..., 0])}))"
            case Access.GATHER:
                lanes = [f"*({self.address(lane)})" for lane in np.moveaxis(source, -1, 0)]
                return f"(vec){{{', '.join(lanes)}}}"

    def address(self, addresses: Tensor) -> str:
        """A C expression for `addresses` (*counts): strides where they do, else a table."""
        first = int(addresses.flat[0])
        irregular, terms = addresses - first, ["m"]
        for axis in range(addresses.ndim):
            steps = np.diff(addresses, axis=axis)
            if (steps == steps.flat[0]).all():
                irregular = irregular.take([0], axis)
                terms += [f"{steps.flat[0]} * i{axis}"] if steps.flat[0] else []
        if irregular.size > 1:
            index = indexed(self.tables.offsets.add(irregular), irregular.shape, step=1)
            terms.append(f"offsets[{index}]")
        if len(terms) == 1:
            return f"m + {first}"
        # Addresses that move together share a pointer, which saves the C compiler much work.
        return self.shared_pointer(" + ".join(terms[1:]), first)

    def shared_pointer(self, movement: str, first: int) -> str:
        base = self.bases.setdefault(movement, first)
        name = self.pointers.setdefault(f"m + ({base} + {movement})", f"p{len(self.pointers)}")
        return f"{name} + {first - base}".replace("+ -", "- ")
