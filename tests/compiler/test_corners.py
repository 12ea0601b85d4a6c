"""Rare forms of operators, many of which ONNX's reference implementation gets wrong."""

import numpy as np
import pytest
from onnx import TensorProto

from se_core.compiler.program import compile_graph
from se_core.compiler.streaming import compile_streaming
from tests.compiler.cases import CASES
from tests.compiler.graphs import Builder, assert_matches_onnx_runtime


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_operators_on_constants(opset):
    b = Builder(0, opset)
    b.output(b.node("Abs", b.input([1])))
    b.input = lambda shape: b.weights(*shape)
    for operator in 3 * ["BatchNormalization", "ConvTranspose", "Pad", "Slice", "Softmax"]:
        b.output(CASES[operator](b))
    codes = b.node("QuantizeLinear", b.weights(5), 0.01, np.int8(3))
    b.output(b.node("DequantizeLinear", codes, 0.01, np.int8(3)))
    assert_matches_onnx_runtime(b, lanes=1)


def test_axes_in_any_order_in_opset_11():
    b = Builder(0, opset=11)
    for axes in ([2, 0], [3, 1], [-3, -1]):
        shape = np.expand_dims(np.zeros((3, 4)), axes).shape
        b.output(b.node("Add", b.node("Unsqueeze", b.input([3, 4]), axes=axes), b.weights(*shape)))
        b.output(b.node("Add", b.node("Squeeze", b.input(shape), axes=axes), b.weights(3, 4)))
    b.output(b.node("Softmax", b.node("Squeeze", b.input([1, 3, 4, 1]))))
    assert_matches_onnx_runtime(b, lanes=1)


def test_an_axis_that_is_named_twice_is_reduced_once():
    b = Builder(0)
    b.output(b.node("ReduceMean", b.input([3, 4]), [1, -1], keepdims=0))
    assert_matches_onnx_runtime(b, lanes=1)


def test_slicing_backwards_from_before_the_start():
    b = Builder(0)
    far_back = b.constant(np.int32([-9]))  # as both the start and the end
    b.output(b.node("Slice", b.input([5]), far_back, far_back, np.int32([0]), np.int32([-1])))
    assert_matches_onnx_runtime(b, lanes=1)


def test_quantised_integers_may_be_moved_clipped_and_cast():
    b = Builder(0)
    codes = b.node("Transpose", b.node("QuantizeLinear", b.input([4, 5]), 0.02, np.uint8(128)))
    clipped = b.node("Clip", codes, np.uint8(100), np.uint8(150))
    b.output(b.node("Cast", clipped, to=TensorProto.FLOAT))
    assert_matches_onnx_runtime(b, lanes=4)


def test_a_deep_chain_whose_every_link_is_also_used_at_its_end():
    b = Builder(0)
    links = [b.input([1])]
    for _ in range(520):
        links.append(b.node("Neg", links[-1]))
    b.output(b.node("Max", *reversed(links)))
    assert_matches_onnx_runtime(b, lanes=1)


def test_weights_that_are_listed_as_inputs_are_not_taken_for_state():
    b = Builder(0)
    x, state, weights = b.input([3]), b.input([3]), b.input([3])
    b.constant(np.ones(3))
    b.constants[-1].name = weights
    b.output(b.node("Mul", state, weights))
    b.feed_back(state, x)
    assert list(compile_streaming(b.model(), lanes=1).inputs) == [x]


def test_a_vector_width_without_arithmetic_is_an_error():
    b = Builder(0)
    b.output(b.input([3]))
    with pytest.raises(ValueError, match="not 16"):
        compile_graph(b.model(), {}, lanes=16)
