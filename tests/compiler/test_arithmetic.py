"""The functions of vector.h against NumPy in double precision, over their whole range."""

import numpy as np
import pytest
from scipy.special import erf

from tests.compiler.graphs import Builder, compile_instance

SPECIAL = [0.0, np.inf, -np.inf, np.nan, -1.0, 3e38, -3e38]
SMALL = np.geomspace(1e-30, 1, 200)
WIDE = np.concatenate([np.linspace(-86, 88.7, 1500), SMALL, -SMALL, SPECIAL])
POSITIVE = np.concatenate([np.geomspace(2e-38, 3e38, 1500), np.linspace(0.5, 2, 400), SPECIAL])

# operator: reference, inputs, relative error, absolute error
FUNCTIONS = {
    "Exp": (np.exp, WIDE, 3e-7, 0),
    "Log": (np.log, POSITIVE, 4e-7, 0),
    "Sqrt": (np.sqrt, POSITIVE, 2e-7, 0),
    "Tanh": (np.tanh, WIDE, 5e-7, 0),
    "Erf": (erf, WIDE, 5e-7, 0),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), WIDE, 0, 3e-7),
    "Softplus": (lambda x: np.logaddexp(0, x), WIDE, 7e-7, 0),
    "Elu": (lambda x: np.where(x < 0, np.expm1(x), x), WIDE, 0, 2e-7),
    "Relu": (lambda x: np.maximum(x, 0), WIDE, 0, 0),
}


@pytest.mark.parametrize("lanes", [1, 4, 8])
def test_functions(lanes):
    b = Builder(0)
    for operator, (_, inputs, _, _) in FUNCTIONS.items():
        b.output(b.node(operator, b.input([len(inputs)])))
    instance = compile_instance(b.model(), {}, lanes, "-O2")
    for x, (_, inputs, _, _) in zip(instance.inputs.values(), FUNCTIONS.values(), strict=True):
        x[:] = inputs
    instance.step()

    results = zip(FUNCTIONS, instance.inputs.values(), instance.outputs.values(), strict=True)
    for operator, x, y in results:
        reference, _, relative, absolute = FUNCTIONS[operator]
        with np.errstate(all="ignore"):
            expected = reference(x.astype(np.float64))
        np.testing.assert_allclose(y, expected, relative, absolute, err_msg=operator)


@pytest.mark.parametrize("lanes", [1, 4, 8])
def test_where_removes_samples_that_are_not_finite(lanes):
    b = Builder(0)
    x = b.input([5])
    b.output(b.node("Where", b.node("Less", b.node("Abs", x), np.inf), x, 0.0))
    instance = compile_instance(b.model(), {}, lanes, "-O2")
    instance.inputs[x][:] = [np.nan, 0.5, np.inf, -np.inf, -2]
    instance.step()
    assert instance.outputs[b.outputs[0]].tolist() == [0, 0.5, 0, 0, -2]
