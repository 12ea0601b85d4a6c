"""Operators that only move elements. They run at compile time, on the arrays of ids."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
import onnx

from se_core.compiler.graph import Tensor, is_variable
from se_core.compiler.operators.call import Call, Operator, UnsupportedForm

LARGEST_INDICES = (np.iinfo(np.int32).max, np.iinfo(np.int64).max)


def view(call: Call, data: Container[int] = (0,)) -> list[Tensor]:
    """`data` holds the positions of the inputs that are moved. The others steer the move."""
    if not any(map(is_variable, call.inputs.values())):
        return call.evaluate()
    inputs = {
        position: call.graph.variable(tensor) if position in data else call.constant(position)
        for position, tensor in call.inputs.items()
    }
    return replace(call, inputs=inputs).evaluate()


def concat(call: Call) -> list[Tensor]:
    return view(call, data=call.inputs.keys())


def scatter(call: Call) -> list[Tensor]:
    call.require_default("reduction", "none")
    return view(call, data=(0, 2))


def pad(call: Call) -> list[Tensor]:
    """ONNX's reference cannot crop, which is what a negative amount of padding asks for."""
    x, amounts = call.inputs[0], call.constant(1)
    axes = call.constant(3) if 3 in call.inputs else range(x.ndim)
    cuts_before, cuts_after = np.maximum(-amounts, 0).reshape(2, -1)
    for axis, before, after in zip(axes, cuts_before, cuts_after, strict=True):
        if before + after > x.shape[axis]:
            raise UnsupportedForm("more cropping than there are elements")
        x = x.take(np.arange(before, x.shape[axis] - after), axis)
    inputs = {**call.inputs, 0: x, 1: np.maximum(amounts, 0)}
    return view(replace(call, inputs=inputs), data=(0, 2))


def slicing(call: Call) -> list[Tensor]:
    """Going backwards from before the first element, ONNX takes that one. Its reference doesn't."""
    x, starts, ends = call.inputs[0], call.constant(1), call.constant(2)
    axes = call.constant(3) if 3 in call.inputs else range(len(starts))
    if 4 in call.inputs and np.isin(ends[call.constant(4) < 0], LARGEST_INDICES).any():
        # By the standard that gives nothing, whereas ONNX Runtime goes to the first element.
        raise UnsupportedForm("a negative step towards the largest integer")
    starts = np.maximum(starts, [-x.shape[axis] for axis in axes])
    return view(replace(call, inputs={**call.inputs, 1: starts}))


def squeeze(call: Call) -> Tensor:
    return call.inputs[0].squeeze(call.axes() or None)


def unsqueeze(call: Call) -> Tensor:
    return np.expand_dims(call.inputs[0], call.axes())


def cast(call: Call) -> Tensor:
    """A truth value is a float that is 0 or 1."""
    target = call.attribute("to")
    if target == onnx.TensorProto.FLOAT:
        return call.inputs[0]
    if target == onnx.TensorProto.BOOL:
        return call.graph.compute("splat(1.0f) - v_equal({0}, splat(0.0f))", call.inputs[0])
    raise UnsupportedForm(f"a run-time value cast to {onnx.TensorProto.DataType.Name(target)}")


PLAIN_VIEWS = "Expand Flatten Gather Identity Reshape Split Tile Transpose"

OPERATORS: dict[str, Operator] = {
    **dict.fromkeys(PLAIN_VIEWS.split(), view),
    "Cast": cast,
    "Concat": concat,
    "Pad": pad,
    "ScatterND": scatter,
    "Shape": Call.evaluate,
    "Slice": slicing,
    "Squeeze": squeeze,
    "Unsqueeze": unsqueeze,
}
