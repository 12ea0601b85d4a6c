"""QuantizeLinear and DequantizeLinear, and finding the integers behind a product's factors.

Both operators give floats, so any other can follow them. A product looks back past those floats
to the integers, and formulas that nothing else uses are then never computed.
"""

from dataclasses import dataclass

import numpy as np

from se_core.compiler.graph import ZERO, Formula, Graph, Tensor, is_variable
from se_core.compiler.operators.call import Call, Operator, UnsupportedForm

INTEGER_TYPES = (np.uint8, np.int8, np.uint16, np.int16)
GRID_TOLERANCE = 3e-7  # relative; a few roundings of float32

# Our integers have the zero point taken off, so that padding is zero for them too.
# The operands are the value, 1 / step, and the lowest and highest value that do not saturate.
TO_INTEGER = Formula("v_integer(v_min(v_max({0}, {2}), {3}) * {1})")
ADD_ZERO_POINT = Formula("v_float({0}) + {1}")
TIMES_STEP = Formula("v_float({0}) * {1}")


def scale_and_zero_point(call: Call) -> tuple[Tensor, Tensor]:
    """Shaped to broadcast against the input."""
    call.require_default("block_size", 0)
    call.require_default("output_dtype", 0)
    step = call.constant(1)
    zero_point = call.constant(2) if 2 in call.inputs else np.zeros(1, np.uint8)
    if zero_point.dtype not in INTEGER_TYPES:
        raise UnsupportedForm(f"the type {zero_point.dtype}")
    return along_axis(call, step), along_axis(call, zero_point)


def along_axis(call: Call, parameter: Tensor) -> Tensor:
    """One number for the whole input, or one for each index along the node's `axis`."""
    if parameter.size == 1:
        return parameter.reshape(())
    shape = [1] * call.inputs[0].ndim
    shape[call.attribute("axis", 1) % len(shape)] = -1
    return parameter.reshape(shape)


def quantise(call: Call) -> Tensor:
    step, zero_point = scale_and_zero_point(call)
    if not (step > 0).all():
        raise UnsupportedForm("a scale that is not positive")
    limits = np.iinfo(zero_point.dtype)
    low = (limits.min - zero_point.astype(int)) * step
    high = (limits.max - zero_point.astype(int)) * step
    integers = call.graph.compute(TO_INTEGER, call.inputs[0], 1 / step.astype(float), low, high)
    return call.graph.compute(ADD_ZERO_POINT, integers, zero_point)


def dequantise(call: Call) -> Tensor:
    graph = call.graph
    step, zero_point = scale_and_zero_point(call)
    if quantised := graph.operands_of(call.inputs[0], ADD_ZERO_POINT):
        integers, added = quantised
        if (added == zero_point).all():  # what was just added would be taken off again
            return graph.compute(TIMES_STEP, integers, step)
    return graph.compute("({0} - {2}) * {1}", call.inputs[0], step, zero_point)


@dataclass(frozen=True)
class Codes:
    """A tensor (..., terms) as integers times a step."""

    values: Tensor  # (..., terms): the ids of integers, or int8 constants
    step: Tensor  # broadcasts to (...)
    largest: int = 128  # magnitude that a value can have


def activation_codes(graph: Graph, x: Tensor) -> Codes | None:
    """None unless `x`, apart from padding, was quantised and dequantised with one step."""
    is_real = x != ZERO
    dequantised = graph.operands_of(x[is_real], TIMES_STEP)
    if not dequantised:
        return None
    integers, steps = dequantised
    quantised = graph.operands_of(integers, TO_INTEGER)
    if not quantised or np.ptp(steps) > 0:
        return None
    _, inverse_step, low, high = quantised
    values = x.copy()
    values[is_real] = integers
    largest = (np.maximum(-low, high) * inverse_step).max()
    return Codes(values, steps[0], round(float(largest)))


def weight_codes(weights: Tensor) -> Codes | None:
    """None unless every row of `weights` is a step of its own times signed bytes.

    This goes by the values, so it does not matter how the file stores or rearranges them.
    """
    if is_variable(weights) or not weights.size or not np.isfinite(weights).all():
        return None
    rows = weights.reshape(-1, weights.shape[-1]).astype(float)
    steps = []
    for row in rows:
        if (step := byte_step(row)) is None:
            return None
        steps.append(step)
    step_of_row = np.reshape(steps, weights.shape[:-1])
    return Codes(np.round(weights / step_of_row[..., None]).astype(np.int8), step_of_row)


def byte_step(row: Tensor) -> float | None:
    """The step of which all of `row` are multiples that fit a signed byte, if there is one."""
    peak = float(np.abs(row).max()) or 1.0
    # The largest weight usually has the code 127. Only if not is every other code tried.
    for peak_codes in (np.array([127]), np.arange(128, 0, -1)):
        codes = np.outer(peak_codes, row / peak)  # (candidates, terms)
        whole = codes.round()
        is_whole = abs(codes - whole) <= GRID_TOLERANCE * abs(whole)
        fits = (is_whole & (whole <= 127)).all(axis=1)
        if fits.any():
            return peak / int(peak_codes[fits][0])
    return None


OPERATORS: dict[str, Operator] = {"DequantizeLinear": dequantise, "QuantizeLinear": quantise}
