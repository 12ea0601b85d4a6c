"""Storing the constants of a loop nest in the order of use, and the C that loads them."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from se_core.compiler.graph import Tensor
from se_core.compiler.loops import varying_axes
from se_core.compiler.tables import Table, Tables, indexed

ZERO_VECTOR = "splat(0.0f)"
LOAD_SUFFIXES = {"int8": "_byte", "int16": "_byte_pair"}  # of the functions in c/integers.h
LEAST_SAVING = 1000  # bytes, for which a palette is worth its look-ups


@dataclass(frozen=True)
class Pack:
    """What the constants that are stored together have in common."""

    shape: tuple[int, ...]  # (*loop counts, lanes), with 1 where they repeat
    dtype: np.dtype[np.generic]


def without_repeats(values: Tensor) -> Tensor:
    """Cut each axis along which nothing changes to length 1."""
    return values[*(slice(None if varies else 1) for varies in varying_axes(values))]


def find_palette(constants: list[Tensor]) -> Tensor | None:
    """The distinct floats, if storing a byte for each use of one saves enough, as in a DFT."""
    floats = [without_repeats(x).ravel() for x in constants if x.dtype == np.float32]
    uses = np.concatenate([np.zeros(0, np.float32), *floats])
    palette = np.unique(uses)
    saving = uses.nbytes - (uses.size + palette.nbytes)
    return palette if len(palette) <= 256 and saving >= LEAST_SAVING else None


class Constants:
    """Each pack has a pointer, `name` and a number, and behind it a slot for each constant."""

    def __init__(self, tables: Tables, palette: Tensor | None, name: str) -> None:
        self.tables, self.palette, self.name = tables, palette, name
        self.slots: dict[Pack, dict[bytes, int]] = defaultdict(dict)  # by their contents

    def load(self, values: Tensor) -> str:
        """A C expression for `values` (*loop counts, lanes)."""
        values = without_repeats(values)
        if not values.any():
            return ZERO_VECTOR
        function = "splat" if values.shape[-1] == 1 else "load"
        if values.dtype != np.float32:
            return f"{function}{LOAD_SUFFIXES[values.dtype.name]}({self.address(values)})"
        if self.palette is not None:
            indices = np.searchsorted(self.palette, values).astype(np.uint8)
            start = self.tables.weights.add(self.palette)
            return f"splat((w + {start})[(uint8_t)*({self.address(indices)})])"
        address = self.address(values)
        return f"splat(*({address}))" if function == "splat" else f"load({address})"

    def address(self, values: Tensor) -> str:
        """Give `values` a slot, unless equal ones have it already."""
        pack = Pack(values.shape, values.dtype)
        slots = self.slots[pack]
        slot = slots.setdefault(values.tobytes(), len(slots))
        pointer = f"{self.name}{list(self.slots).index(pack)}"
        return f"{pointer} + {slot * as_stored(values).shape[-1]}"

    def declarations(self) -> list[str]:
        """Add the packs to the tables, and return the C that points to them."""
        lines = []
        for index, (pack, slots) in enumerate(self.slots.items()):
            constants = [np.frombuffer(data, pack.dtype).reshape(pack.shape) for data in slots]
            values = as_stored(np.stack(constants, axis=-2))
            name = f"{self.name}{index}"
            if pack.dtype == np.float32:
                lines.append(f"const float *{name} = w + {store(self.tables.weights, values)};")
            else:
                lines.append(f"const int8_t *{name} = b + {store(self.tables.bytes, values)};")
        return lines


def as_stored(values: Tensor) -> Tensor:
    """Floats as they are, and all else as bytes, of which a pair takes two."""
    return values if values.dtype == np.float32 else np.ascontiguousarray(values).view(np.int8)


def store(table: Table, values: Tensor) -> str:
    """Add `values` (*loop counts, slots, width), and return the loop counters' index to them."""
    *counts, slots, width = values.shape
    return indexed(table.add(values, alignment=width), tuple(counts), slots * width)
