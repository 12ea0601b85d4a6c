"""Every operator against ONNX Runtime, on random shapes."""

import zlib

import pytest

from se_core.compiler.operators import OPERATORS
from tests.compiler.cases import CASES, REDUCTIONS
from tests.compiler.graphs import Builder, assert_matches_onnx_runtime

LANES = [1, 4, 8]
ROUNDS = [0, *(pytest.param(index, marks=pytest.mark.slow) for index in range(1, 4))]


def random_uses(operator, *seed, opset=18):
    builder = Builder([zlib.crc32(operator.encode()), *seed], opset)
    for _ in range(2):
        builder.output(CASES[operator](builder))
    return builder


def test_every_operator_has_a_case():
    assert set(CASES) == set(OPERATORS)


@pytest.mark.parametrize("round", ROUNDS)
@pytest.mark.parametrize("lanes", LANES)
@pytest.mark.parametrize("operator", CASES)
def test_operator(operator, lanes, round):
    assert_matches_onnx_runtime(random_uses(operator, lanes, round), lanes)


@pytest.mark.parametrize("operator", [*REDUCTIONS, "Softmax", "Split", "Squeeze", "Unsqueeze"])
def test_operator_as_opset_11_defines_it(operator):
    assert_matches_onnx_runtime(random_uses(operator, opset=11), lanes=4)
