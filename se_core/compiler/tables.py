"""The read-only arrays of the generated C."""

import numpy as np

from se_core.compiler.graph import Tensor

NUMBERS_PER_LINE = 8


class Table:
    """A growing array in which equal blocks are stored once."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self.dtype = dtype
        self.starts: dict[bytes, int] = {}
        self.blocks: list[Tensor] = [np.zeros(1, dtype)]  # C has no empty arrays
        self.size = 1

    def add(self, block: Tensor, alignment: int = 1) -> int:
        """Return the index at which the flattened `block` starts."""
        block = block.astype(self.dtype).ravel()
        key = block.tobytes()
        if key not in self.starts:
            gap = np.zeros(-self.size % alignment, self.dtype)
            self.starts[key] = self.size + len(gap)
            self.blocks += [gap, block]
            self.size += len(gap) + len(block)
        return self.starts[key]

    def values(self) -> Tensor:
        return np.concatenate(self.blocks)


def initialiser(values: Tensor) -> str:
    """The text between the braces of a C array."""
    spell = float_literal if values.dtype.kind == "f" else str
    words = [spell(value) for value in values.ravel().tolist()]
    lines = (words[i : i + NUMBERS_PER_LINE] for i in range(0, len(words), NUMBERS_PER_LINE))
    return ",\n".join("    " + ", ".join(line) for line in lines)


def float_literal(value: float) -> str:
    """Nine digits bring every float32 back exactly."""
    text = f"{value:#.9g}"
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(text, text + "f")
