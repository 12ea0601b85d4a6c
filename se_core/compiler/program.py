"""The compiler's passes, put together."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

import numpy as np
import onnx

from se_core.compiler.bodies import INDENT
from se_core.compiler.fusion import fuse
from se_core.compiler.graph import Products, Tensor
from se_core.compiler.histories import keep_histories_as_integers
from se_core.compiler.layout import Layout
from se_core.compiler.lowering import lower
from se_core.compiler.tables import Tables, initialiser
from se_core.compiler.writer import KernelWriter

TEMPLATES = Path(__file__).with_name("c")
WIDTHS = (1, 4, 8)  # floats in a vector, for which c/vector.h is written


@dataclass(frozen=True)
class Program:
    """C that follows `arithmetic_source` and defines `step(memory, weights, bytes)`, one hop.

    The memory starts as zeros. Inputs are written into it before a step and stay there;
    outputs are read from it afterwards. Both are in row-major order.
    """

    source: str
    weights: Tensor
    bytes: Tensor
    lanes: int
    memory: int  # floats
    inputs: dict[str, range]  # where each is in the memory
    outputs: dict[str, range]
    table_bytes: int  # of weights and offsets
    products: Products


def read_template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


def arithmetic_source() -> str:
    """What a program needs before it."""
    return read_template("vector.h") + "\n" + read_template("integers.h")


def render(template: str, **values: object) -> str:
    return Template(read_template(template)).substitute(values)


def compile_graph(model: onnx.ModelProto, states: Mapping[str, str], lanes: int) -> Program:
    """Compile for vectors of `lanes` floats. `states` is explained at `lower`."""
    if lanes not in WIDTHS:
        raise ValueError(f"A vector has one of {WIDTHS} lanes, not {lanes}.")
    graph = lower(model, states, lanes)
    keep_histories_as_integers(graph)
    kernels = fuse(graph)
    layout = Layout(graph, kernels)

    tables, functions, statements = Tables(), [], []
    for index, kernel in enumerate(kernels):
        functions.append(KernelWriter(kernel, layout, tables).function(f"kernel_{index}"))
        statements.append(f"kernel_{index}(m, w, b);")
    statements += history_shifts(layout)

    weights, codes = tables.weights.values(), tables.bytes.values()
    offsets = tables.offsets.values()
    if layout.size <= np.iinfo(np.int16).max:
        offsets = offsets.astype(np.int16)
    source = render(
        "step.c",
        offset_type=f"{offsets.dtype}_t",
        offsets=initialiser(offsets),
        kernels="\n\n".join(functions),
        statements="\n".join(INDENT + statement for statement in statements),
    )
    return Program(
        source=source,
        weights=weights,
        bytes=codes,
        lanes=lanes,
        memory=layout.size,
        inputs={name: layout.span(node) for name, node in graph.inputs.items()},
        outputs={name: layout.span(node) for name, node in graph.outputs.items()},
        table_bytes=weights.nbytes + codes.nbytes + offsets.nbytes,
        products=graph.products,
    )


def history_shifts(layout: Layout) -> list[str]:
    """The C that makes every remembered result one hop older."""
    statements = []
    for buffer in layout.buffers.values():
        if buffer.history and not buffer.in_place:
            now, before = buffer.start, buffer.start + buffer.stride
            size = buffer.history * buffer.stride
            statements.append(f"memmove(m + {before}, m + {now}, {size} * sizeof *m);")
    return statements
