"""Operators in which each output element depends on one element of each input."""

from functools import partial

import numpy as np

from se_core.compiler.graph import MULTIPLY, MULTIPLY_ADD, Tensor, is_variable
from se_core.compiler.operators.call import Call, Operator, UnsupportedForm

FORMULAS = {
    "Abs": "v_abs({0})",
    "Add": "{0} + {1}",
    "And": "{0} * {1}",
    "Div": "{0} / {1}",
    "Equal": "v_equal({0}, {1})",
    "Erf": "v_erf({0})",
    "Exp": "v_exp({0})",
    "Greater": "v_less({1}, {0})",
    "GreaterOrEqual": "v_less({1}, {0}) + v_equal({0}, {1})",
    "Less": "v_less({0}, {1})",
    "LessOrEqual": "v_less({0}, {1}) + v_equal({0}, {1})",
    "Log": "v_log({0})",
    "Max": "v_max({0}, {1})",
    "Min": "v_min({0}, {1})",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "Not": "splat(1.0f) - {0}",
    "Or": "v_max({0}, {1})",
    "PRelu": "v_prelu({0}, {1})",
    "Reciprocal": "splat(1.0f) / {0}",
    "Relu": "v_max(splat(0.0f), {0})",
    "Sigmoid": "v_sigmoid({0})",
    "Sign": "v_less(splat(0.0f), {0}) - v_less({0}, splat(0.0f))",
    "Softplus": "v_softplus({0})",
    "Sqrt": "v_sqrt({0})",
    "Sub": "{0} - {1}",
    "Tanh": "v_tanh({0})",
    "Where": "v_where({0}, {1}, {2})",
}
LARGEST_WHOLE_EXPONENT = 16


def apply(formula: str, call: Call) -> Tensor:
    return call.graph.compute(formula, *call.inputs.values())


def leaky_relu(call: Call) -> Tensor:
    return call.graph.compute("v_prelu({0}, {1})", call.inputs[0], call.attribute("alpha", 0.01))


def elu(call: Call) -> Tensor:
    return call.graph.compute("v_elu({0}, {1})", call.inputs[0], call.attribute("alpha", 1.0))


def gelu(call: Call) -> Tensor:
    if call.attribute("approximate", "none") == "tanh":
        step = "v_tanh({0} * (splat(0.797884561f) + 0.0356774081f * {0} * {0}))"
    else:
        step = "v_erf({0} * 0.707106781f)"
    return call.graph.compute(f"{{0}} * (0.5f + 0.5f * {step})", call.inputs[0])


def clip(call: Call) -> Tensor:
    low, high = call.inputs.get(1, -np.inf), call.inputs.get(2, np.inf)
    return call.graph.compute("v_min({2}, v_max({1}, {0}))", call.inputs[0], low, high)


def power(call: Call) -> Tensor:
    graph, base, exponents = call.graph, call.inputs[0], call.inputs[1]
    if not is_variable(base) and (base > 0).all():
        return graph.compute("v_exp({0} * {1})", exponents, np.log(base))
    if len(np.unique(call.constant(1))) != 1:
        raise UnsupportedForm("several different exponents")

    base = np.broadcast_arrays(base, exponents)[0]
    exponent = float(exponents.flat[0])
    if exponent == 0.5:
        return graph.compute("v_sqrt({0})", base)
    if not exponent.is_integer():
        return graph.compute("v_exp({1} * v_log({0}))", base, exponent)
    # A negative base has whole powers but no logarithm.
    if not 1 <= abs(exponent) <= LARGEST_WHOLE_EXPONENT:
        raise UnsupportedForm(f"the exponent {exponent:g}")
    product = graph.compute(MULTIPLY, *[base] * int(abs(exponent)))
    return product if exponent > 0 else graph.compute(FORMULAS["Reciprocal"], product)


def batch_norm(call: Call) -> Tensor:
    call.require_default("training_mode", 0)
    x = call.inputs[0]
    by_channel = (-1,) + (1,) * (x.ndim - 2)
    gain, bias, mean, variance = (call.constant(i).reshape(by_channel) for i in range(1, 5))
    scale = gain / np.sqrt(variance.astype(np.float64) + call.attribute("epsilon", 1e-5))
    return call.graph.compute(MULTIPLY_ADD, bias - mean * scale, x, scale)


OPERATORS: dict[str, Operator] = {
    **{name: partial(apply, formula) for name, formula in FORMULAS.items()},
    "BatchNormalization": batch_norm,
    "Clip": clip,
    "Elu": elu,
    "Gelu": gelu,
    "LeakyRelu": leaky_relu,
    "Pow": power,
}
