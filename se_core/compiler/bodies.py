"""The body of a loop: its statements, and the pointers through which they load and store."""

import numpy as np

from se_core.compiler.constants import ZERO_VECTOR, Constants
from se_core.compiler.graph import Tensor
from se_core.compiler.tables import Tables, indexed
from se_core.compiler.vectors import Access

INDENT = "    "


def block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(INDENT + line for line in lines), "}"]


def loop(axis: int, count: int, lines: list[str]) -> list[str]:
    return block(f"for (int i{axis} = 0; i{axis} < {count}; i{axis}++)", lines)


def moves_along(addresses: Tensor, axis: int) -> Tensor | None:
    """How far each value of one counter moves the address. None if that depends on the others."""
    moves = addresses - addresses.take([0], axis)
    rows = np.moveaxis(moves, axis, -1).reshape(-1, addresses.shape[axis])
    return rows[0] if (rows == rows[0]).all() else None


class Body:
    """Arrays of addresses and constants have an axis for each enclosing counter: i0, i1 and so on.

    The names of its variables begin with `letter`.
    """

    def __init__(self, tables: Tables, palette: Tensor | None, letter: str) -> None:
        self.tables, self.letter = tables, letter
        self.statements: list[str] = []
        self.names: dict[str, str] = {}  # of the expressions computed so far
        self.pointers: dict[str, str] = {}  # the name for each expression
        self.bases: dict[str, int] = {}  # for each way of moving, the address where it begins
        self.constants = Constants(tables, palette, f"{letter}c")

    def lines(self) -> list[str]:
        pointers = [f"float *{name} = {start};" for start, name in self.pointers.items()]
        return [*pointers, *self.constants.declarations(), *self.statements]

    def name(self, expression: str) -> str:
        """A C variable that holds `expression`, which is computed only once."""
        if expression not in self.names:
            self.names[expression] = f"{self.letter}{len(self.names)}"
            self.statements.append(f"vec {self.names[expression]} = {expression};")
        return self.names[expression]

    def load(self, source: Tensor, access: Access | None) -> str:
        """The name of `source` (*counts, lanes): addresses, or without an `access` constants."""
        match access:
            case None:
                return self.name(self.constants.load(source))
            case Access.ZERO:
                return self.name(ZERO_VECTOR)
            case Access.CONTIGUOUS:
                return self.name(f"load({self.address(source[..., 0])})")
            case Access.BROADCAST:
                return self.name(f"splat(*({self.address(source[..., 0])}))")
            case Access.GATHER:
                lanes = [f"*({self.address(lane)})" for lane in np.moveaxis(source, -1, 0)]
                return self.name(f"(vec){{{', '.join(lanes)}}}")

    def address(self, addresses: Tensor) -> str:
        """A C expression for `addresses` (*counts): strides where they do, else tables."""
        first = int(addresses.flat[0])
        rest = addresses - first  # what `terms` do not yet account for
        terms = []
        for axis, count in enumerate(addresses.shape):
            moves = moves_along(rest, axis)
            if moves is None:
                continue
            rest = rest.take([0], axis)
            stride = moves[1]
            if (moves != stride * np.arange(count)).any():
                terms.append(f"offsets[{self.tables.offsets.add(moves)} + i{axis}]")
            elif stride:
                terms.append(f"{stride} * i{axis}")
        if rest.size > 1:  # the remaining counters index one table together
            terms.append(f"offsets[{indexed(self.tables.offsets.add(rest), rest.shape, step=1)}]")
        return self.shared_pointer(" + ".join(terms), first) if terms else f"m + {first}"

    def shared_pointer(self, movement: str, first: int) -> str:
        """Addresses that move together share a pointer, which saves the C compiler much work."""
        base = self.bases.setdefault(movement, first)
        new_name = f"{self.letter}p{len(self.pointers)}"
        name = self.pointers.setdefault(f"m + ({base} + {movement})", new_name)
        return f"{name} + {first - base}".replace("+ -", "- ")
