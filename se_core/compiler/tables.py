"""The read-only arrays of the generated C."""

from dataclasses import dataclass, field

import numpy as np

from se_core.compiler.graph import Tensor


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


@dataclass
class Tables:
    weights: Table = field(default_factory=lambda: Table(np.float32))
    bytes: Table = field(default_factory=lambda: Table(np.int8))
    offsets: Table = field(default_factory=lambda: Table(np.int32))  # for irregular addresses


def indexed(start: int, shape: tuple[int, ...], step: int) -> str:
    """The loop counters' index into an array of `shape` that has `step` numbers in each cell."""
    terms = []
    for axis in reversed(range(len(shape))):
        if shape[axis] > 1:
            terms.append(f"{step} * i{axis}")
            step *= shape[axis]
    return " + ".join([str(start), *reversed(terms)])


def initialiser(values: Tensor) -> str:
    """The text between the braces of a C array."""
    spell, per_line = (float_literal, 8) if values.dtype.kind == "f" else (str, 24)
    words = [spell(value) for value in values.ravel().tolist()]
    lines = (words[i : i + per_line] for i in range(0, len(words), per_line))
    return ",\n".join("    " + ", ".join(line) for line in lines)


def string_literal(data: bytes) -> str:
    """With every byte as an octal escape."""
    escapes = np.array([f"\\{byte:03o}" for byte in range(256)], "S4")
    return f'"{escapes[np.frombuffer(data, np.uint8)].tobytes().decode()}"'


def float_literal(value: float) -> str:
    """Nine digits bring every float32 back exactly."""
    text = f"{value:#.9g}"
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(text, text + "f")
