"""QuantizeLinear and DequantizeLinear, computed in floats that hold whole numbers.

This gives an 8-bit model's results, with the size and the arithmetic of a float model.
"""

import numpy as np

from se_core.compiler.graph import Tensor
from se_core.compiler.operators.call import Call, Operator, UnsupportedForm

INTEGER_TYPES = (np.uint8, np.int8, np.uint16, np.int16)


def scale_and_zero_point(call: Call) -> list[Tensor]:
    """Shaped to broadcast against the input."""
    call.require_default("block_size", 0)
    call.require_default("output_dtype", 0)
    parameters = [call.constant(1), call.constant(2) if 2 in call.inputs else np.zeros(1, np.uint8)]
    if parameters[1].dtype not in INTEGER_TYPES:
        raise UnsupportedForm(f"the type {parameters[1].dtype}")
    rank = call.inputs[0].ndim
    along_axis = [-1 if axis == call.attribute("axis", 1) % rank else 1 for axis in range(rank)]
    return [x.reshape(along_axis if x.size > 1 else []) for x in parameters]


def quantise(call: Call) -> Tensor:
    scale, zero_point = scale_and_zero_point(call)
    limits = np.iinfo(zero_point.dtype)
    steps = call.graph.compute("v_round({0} / {1}) + {2}", call.inputs[0], scale, zero_point)
    return call.graph.compute("v_min({2}, v_max({1}, {0}))", steps, limits.min, limits.max)


def dequantise(call: Call) -> Tensor:
    return call.graph.compute("({0} - {2}) * {1}", call.inputs[0], *scale_and_zero_point(call))


OPERATORS: dict[str, Operator] = {"DequantizeLinear": dequantise, "QuantizeLinear": quantise}
