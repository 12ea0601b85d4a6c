"""Sums and extremes along axes, and the normalisations that are made of them."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from se_core.compiler.graph import ADD, MULTIPLY, MULTIPLY_ADD, Formula, Graph, Tensor
from se_core.compiler.operators.call import Call, Operator, UnsupportedForm

MAXIMUM = Formula("v_max({0}, {1})")
MINIMUM = Formula("v_min({0}, {1})")

MOST_TERMS = 16  # in one formula; a longer reduction goes through partial results
PARTIAL_RESULTS = 8  # come in multiples of this, which fills whole vectors


def reduce_last_axis(graph: Graph, formula: Formula, x: Tensor) -> Tensor:
    """(..., n) to (...)."""
    while (length := x.shape[-1]) > MOST_TERMS:
        partials = PARTIAL_RESULTS * max(1, length // (PARTIAL_RESULTS * MOST_TERMS))
        rows = length // partials
        # Rows of `partials` elements are folded into one. The leftover waits for the next round.
        *terms, leftover = np.split(x, partials * np.arange(1, rows + 1), axis=-1)
        x = np.concatenate([graph.compute(formula, *terms), leftover], axis=-1)
    return graph.compute(formula, *np.moveaxis(x, -1, 0))


def reduce(graph: Graph, formula: Formula, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Leave `axes` with length 1. The longest goes first, as the rest can fill the vectors."""
    if x.size == 0:
        raise UnsupportedForm("an empty input")
    for axis in sorted(axes, key=lambda axis: -x.shape[axis]):
        if x.shape[axis] > 1:
            x = np.expand_dims(reduce_last_axis(graph, formula, np.moveaxis(x, axis, -1)), axis)
    return x


def mean(graph: Graph, x: Tensor, axes: Sequence[int]) -> Tensor:
    total = reduce(graph, ADD, x, axes)
    return graph.compute(MULTIPLY, total, 1 / math.prod(x.shape[axis] for axis in axes))


def reduction(formula: Formula | None, call: Call) -> Tensor:
    """ReduceSum and its kin. Without a formula, the mean."""
    x = call.inputs[0]
    axes = tuple(dict.fromkeys(axis % x.ndim for axis in call.axes()))  # each only once
    if not axes and not call.attribute("noop_with_empty_axes", 0):
        axes = tuple(range(x.ndim))
    result = reduce(call.graph, formula, x, axes) if formula else mean(call.graph, x, axes)
    return result if call.attribute("keepdims", 1) else result.squeeze(axes)


def layer_norm(call: Call) -> Tensor:
    graph, x = call.graph, call.inputs[0]
    axes = range(call.attribute("axis", -1) % x.ndim, x.ndim)
    centred = graph.compute("{0} - {1}", x, mean(graph, x, axes))
    variance = mean(graph, graph.compute("{0} * {0}", centred), axes)
    epsilon = call.attribute("epsilon", 1e-5)
    scale = graph.compute("splat(1.0f) / v_sqrt({0} + {1})", variance, epsilon)
    normalised = graph.compute(MULTIPLY, centred, scale)
    return graph.compute(MULTIPLY_ADD, call.inputs.get(2, 0.0), normalised, call.inputs[1])


def softmax(call: Call) -> Tensor:
    graph, x = call.graph, call.inputs[0]
    if call.opset >= 13:
        axes = [call.attribute("axis", -1)]
    else:
        axes = list(range(call.attribute("axis", 1) % x.ndim, x.ndim))
    weights = graph.compute("v_exp({0} - {1})", x, reduce(graph, MAXIMUM, x, axes))
    return graph.compute("{0} / {1}", weights, reduce(graph, ADD, weights, axes))


OPERATORS: dict[str, Operator] = {
    "LayerNormalization": layer_norm,
    "ReduceMax": partial(reduction, MAXIMUM),
    "ReduceMean": partial(reduction, None),
    "ReduceMin": partial(reduction, MINIMUM),
    "ReduceSum": partial(reduction, ADD),
    "Softmax": softmax,
}
