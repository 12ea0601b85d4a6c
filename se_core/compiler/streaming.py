"""Compiling streaming graphs, of which a model file is one.

The first input and the first output carry the signal. Every other output but a model file's
`sent` is a state, and feeds the input that is equally far from the end of the list.
"""

import json
from collections.abc import Iterable, Mapping

import onnx
from google.protobuf.message import DecodeError

from se_core.compiler.errors import NativeUnavailable, TooLarge
from se_core.compiler.program import Program, arithmetic_source, compile_graph, render
from se_core.compiler.signature import Signature, check_signature
from se_core.compiler.tables import string_literal
from se_core.compiler.tensor_types import declared_shape
from se_core.model_file import SENT, ModelInfo

MOST_MACS = 27_000_000  # a hop; a larger model would run into limits.py, but only later
INVALID = (DecodeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError)


def read_graph(data: bytes, source: str) -> onnx.ModelProto:
    """Parse and check any ONNX file. `source` names it in errors."""
    try:
        model = onnx.load_from_string(data)
        onnx.checker.check_model(model, full_check=True)
    except INVALID as error:
        raise NativeUnavailable(
            f"{source} is not a readable ONNX file ({' '.join(str(error).split())}). "
            "Use the model.onnx of an experiment, or a name from `se models`."
        ) from error
    return model


def signature(values: Iterable[onnx.ValueInfoProto]) -> Signature:
    return [(value.name, declared_shape(value)) for value in values]


def run_time_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Some exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def read_model(data: bytes, source: str) -> tuple[onnx.ModelProto, ModelInfo]:
    model = read_graph(data, source)
    info = ModelInfo.from_metadata(
        {entry.key: entry.value for entry in model.metadata_props}, source
    )
    check_signature(info, signature(run_time_inputs(model)), signature(model.graph.output), source)
    return model, info


def check_tiny(info: ModelInfo) -> None:
    if info.macs_per_hop > MOST_MACS:
        raise TooLarge(
            f"{info.name} has {info.macs_per_hop:,} multiply-adds a hop, and the compiler takes "
            f"up to {MOST_MACS:,}. Run it on ONNX Runtime."
        )


def compile_streaming(model: onnx.ModelProto, lanes: int) -> Program:
    updates = [value.name for value in model.graph.output[1:] if value.name != SENT]
    inputs = [value.name for value in run_time_inputs(model)[1:]]
    states = dict(zip(reversed(inputs), reversed(updates), strict=False))
    return compile_graph(model, states, lanes)


def library_source(program: Program, metadata: dict[str, str]) -> str:
    """The C of a shared library that describes itself, so that loading it needs no ONNX."""
    description = {
        "memory": program.memory,
        "inputs": {name: [span.start, span.stop] for name, span in program.inputs.items()},
        "outputs": {name: [span.start, span.stop] for name, span in program.outputs.items()},
        "metadata": metadata,
    }
    return render(
        "library.c",
        lanes=program.lanes,
        vector_header=arithmetic_source(),
        weights=string_literal(program.weights.tobytes()),
        weight_count=program.weights.size,
        bytes=string_literal(program.bytes.tobytes()),
        byte_count=program.bytes.size,
        program=program.source,
        memory=program.memory,
        description=string_literal(json.dumps(description).encode()),
        inputs=spans(program.inputs),
        outputs=spans(program.outputs),
    )


def spans(places: Mapping[str, range]) -> str:
    return ", ".join(f"{{{span.start}, {len(span)}}}" for span in places.values())
