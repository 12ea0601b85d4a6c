"""Matrix products and convolutions. Each is rearranged until it is one call of `dot`."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from se_core.compiler import limits
from se_core.compiler.graph import ID, MULTIPLY, MULTIPLY_ADD, ZERO, Graph, Tensor, is_variable
from se_core.compiler.operators.call import Call, Operator
from se_core.compiler.operators.dot import dot

WHOLE = slice(None)


def matrix_product(graph: Graph, left: Tensor, right: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """(..., m, k) times (..., k, n)."""
    if not is_variable(left) and is_variable(right):
        # `dot` wants the weights second, so compute the transpose.
        return matrix_product(graph, right.mT, left.mT, np.atleast_2d(bias).mT).mT
    weights = right.mT if right.ndim == 2 else right.mT[..., None, :, :]
    return dot(graph, left[..., None, :], weights, bias)


def matmul(call: Call) -> Tensor:
    left, right = call.inputs[0], call.inputs[1]
    columns = right[:, None] if right.ndim == 1 else right
    product = matrix_product(call.graph, np.atleast_2d(left), columns)
    added_axes = [axis for axis, factor in ((-2, left), (-1, right)) if factor.ndim == 1]
    return product.squeeze(tuple(added_axes))


def gemm(call: Call) -> Tensor:
    left = call.inputs[0].T if call.attribute("transA") else call.inputs[0]
    right = call.inputs[1].T if call.attribute("transB") else call.inputs[1]
    bias = call.inputs.get(2, 0.0)
    alpha, beta = call.attribute("alpha", 1.0), call.attribute("beta", 1.0)
    if alpha == beta == 1:
        return matrix_product(call.graph, left, right, bias)
    product = call.graph.compute(MULTIPLY, matrix_product(call.graph, left, right), alpha)
    return call.graph.compute(MULTIPLY_ADD, product, bias, beta)


def convolve(call: Call, x: Tensor, weights: Tensor, strides: Tensor) -> Tensor:
    """Slide `weights` (out, in / groups, *kernel) over a padded `x` (batch, in, *positions)."""
    outputs, _, *kernel = weights.shape
    groups, dilations = call.attribute("group", 1), per_axis(call, "dilations", 1)
    # (batch, in, *positions, *span of the kernel), which strides and dilations then thin out.
    windows = sliding_window_view(x, reach(call) + 1, axis=tuple(range(2, x.ndim)))
    every_nth = [slice(None, None, n) for n in (*strides, *dilations)]
    windows = windows[WHOLE, WHOLE, *every_nth]
    limits.READS.check(windows.size * outputs // groups)  # so far they are only a view of `x`

    channel_axis = 1 + len(kernel)
    windows = np.moveaxis(windows, 1, channel_axis)  # (batch, *positions, in, *kernel)
    windows = windows.reshape(*windows.shape[:channel_axis], groups, -1)
    if groups > 1:
        windows = windows.repeat(outputs // groups, axis=-2)  # (batch, *positions, out, terms)
    result = dot(call.graph, windows, weights.reshape(outputs, -1), call.inputs.get(2, 0.0))
    return np.moveaxis(result, -1, 1)


def per_axis(call: Call, name: str, default: int) -> Tensor:
    return np.array(call.attribute(name, [default] * (call.inputs[0].ndim - 2)))


def reach(call: Call) -> Tensor:
    """The distance from the kernel's first tap to its last, for each axis."""
    distance: Tensor = (np.array(call.inputs[1].shape[2:]) - 1) * per_axis(call, "dilations", 1)
    return distance


def padding(call: Call) -> Tensor:
    """(2, axes): the amounts before and after."""
    call.require_default("auto_pad", "NOTSET")
    return np.reshape(call.attribute("pads", [0, 0] * (call.inputs[0].ndim - 2)), (2, -1))


def conv(call: Call) -> Tensor:
    x = np.pad(call.graph.variable(call.inputs[0]), [(0, 0), (0, 0), *padding(call).T])
    return convolve(call, x, call.inputs[1], per_axis(call, "strides", 1))


def conv_transpose(call: Call) -> Tensor:
    """A convolution with the mirrored kernel, over the input with zeros between its elements."""
    call.require_default("output_shape")
    x, weights = call.graph.variable(call.inputs[0]), call.inputs[1]
    strides, margin = per_axis(call, "strides", 1), reach(call)
    before, after = padding(call)

    span = (np.array(x.shape[2:]) - 1) * strides + 1
    size = span + 2 * margin + per_axis(call, "output_padding", 0)
    spread = np.full((*x.shape[:2], *size), ZERO, ID)
    spread[WHOLE, WHOLE, *map(slice, margin, margin + span, strides)] = x
    cropped = spread[WHOLE, WHOLE, *map(slice, before, size - after)]

    # (in, out / groups, *kernel) to a convolution's (out, in / groups, *kernel).
    inputs, outputs_per_group, *kernel = weights.shape
    groups = call.attribute("group", 1)
    weights = weights.reshape(groups, inputs // groups, outputs_per_group, *kernel).swapaxes(1, 2)
    weights = weights.reshape(-1, inputs // groups, *kernel)
    mirrored = np.flip(weights, tuple(range(2, weights.ndim)))
    return convolve(call, cropped, mirrored, np.ones_like(strides))


OPERATORS: dict[str, Operator] = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "MatMul": matmul,
}
