"""The shapes and element types that an ONNX file declares, or that ONNX can infer."""

import math

import onnx

from se_core.compiler import limits
from se_core.compiler.errors import Unsupported

FLOAT, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.BOOL


def declared_shape(value: onnx.ValueInfoProto) -> list[int]:
    """A length that is not fixed is given as 0."""
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def input_shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    declared, shape = value.type.tensor_type, tuple(declared_shape(value))
    is_fixed = declared.HasField("shape") and all(length > 0 for length in shape)
    if declared.elem_type != FLOAT or not is_fixed:
        raise Unsupported([f"the input {value.name!r}, which is not float32 of a fixed shape"])
    return shape


def infer_values(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs and its nodes' results, as far as they are known."""
    try:
        graph = onnx.shape_inference.infer_shapes(model).graph
    except onnx.shape_inference.InferenceError:
        graph = model.graph  # it has a node of an unknown domain, which is then refused by name
    return [*graph.input, *graph.value_info, *graph.output]


def check_sizes(values: list[onnx.ValueInfoProto]) -> None:
    for value in values:
        limits.ELEMENTS.check(math.prod(declared_shape(value)))


def other_types(values: list[onnx.ValueInfoProto]) -> dict[str, str]:
    """For each tensor that is neither float32 nor bool, the name of its type."""
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return {
        name: onnx.TensorProto.DataType.Name(number)
        for name, number in types.items()
        if number not in (FLOAT, BOOL, onnx.TensorProto.UNDEFINED)
    }
