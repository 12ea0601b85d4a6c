"""What the compiler refuses, it refuses by name."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from se_core import UserError
from se_core.compiler import limits
from se_core.compiler.lowering import unsupported_nodes
from se_core.compiler.program import compile_graph
from tests.compiler.graphs import Builder


def test_a_supported_graph_has_no_refusals():
    b = Builder(0)
    b.output(b.node("Tanh", b.input([3])))
    assert unsupported_nodes(b.model()) == []


def test_every_unknown_operator_is_named_with_its_node():
    b = Builder(0)
    b.output(b.node("Sin", b.node("Tanh", b.node("Cos", b.input([3]), name="encoder/Cos_1"))))
    assert unsupported_nodes(b.model()) == ["Cos (node 'encoder/Cos_1')", "Sin (node 'Sin_2_0')"]
    with pytest.raises(UserError, match=r"does not support Cos \(node 'encoder/Cos_1'\), Sin"):
        compile_graph(b.model(), {}, lanes=4)


def test_an_unknown_operator_on_constants_is_no_obstacle():
    b = Builder(0)
    b.output(b.node("Add", b.input([3]), b.node("Cos", b.weights(3))))
    assert unsupported_nodes(b.model()) == []


def test_a_known_name_in_another_domain_is_not_taken_for_ours():
    b = Builder(0)
    b.output(b.node("Tanh", b.input([3])))
    model = b.model()
    model.graph.node[0].domain = "vendor"
    assert unsupported_nodes(model) == ["vendor.Tanh (node 'Tanh_0_0')"]


def gru(b, x, **attributes):
    return b.node("GRU", x, b.weights(1, 6, 4), b.weights(1, 6, 2), hidden_size=2, **attributes)


def seven_or_nine(b, x):
    return b.node("Where", b.node("Less", x, 0.0), 7, 9)


def as_float(b, x):
    return b.node("Cast", x, to=TensorProto.FLOAT)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (
            lambda b, x: b.node("Pow", x, x),
            "Pow (node 'Pow_0_0') with input 1 computed at run time",
        ),
        (lambda b, x: b.node("Pow", x, [1.0, 2, 3, 4]), "several different exponents"),
        (lambda b, x: b.node("Cast", x, to=TensorProto.INT64), "cast to INT64"),
        (lambda b, x: b.node("Conv", x, b.weights(1, 1, 2), auto_pad="SAME_UPPER"), "SAME_UPPER"),
        (lambda b, x: b.node("LayerNormalization", x, b.weights(4), outputs=2), "optional outputs"),
        (lambda b, x: gru(b, x, clip=1.0), "clip=1.0"),
        (lambda b, x: gru(b, x, activations=["Tanh", "Tanh"]), "activations"),
        (lambda b, x: b.node("Abs", b.input(["frames"])), "not float32 of a fixed shape"),
        (lambda b, x: b.node("Abs", b.input(None)), "not float32 of a fixed shape"),
        (lambda b, x: as_float(b, b.node("Div", seven_or_nine(b, x), 2)), "arithmetic in INT64"),
        (lambda b, x: b.node("Pad", x, [0, 0, -5, 0, 0, 6]), "more cropping"),
        (lambda b, x: b.node("Slice", x, [3], [2**63 - 1], [2], [-1]), "a negative step"),
        (lambda b, x: b.node("Slice", x, [0], [0]), "which is empty"),
        (lambda b, x: b.node("MatMul", x, b.weights(4, 0)), "an empty input"),
        (lambda b, x: b.node("Gather", x, [7]), "index 7 is out of bounds"),
        (lambda b, x: gru(b, b.input([2000, 1, 4])), "more than 10,000 formulas"),
        (lambda b, x: b.node("Add", b.input([5500, 1]), b.input([5500])), "values read in a hop"),
        # These would take terabytes if they were refused any later.
        (lambda b, x: b.node("Abs", b.input([10**6, 10**6])), "elements in a tensor"),
        (lambda b, x: b.node("Tile", x, [10**6, 10**6, 1]), "elements in a tensor"),
        (lambda b, x: b.node("Conv", b.input([1, 2, 2 * 10**6]), b.input([1, 2, 10**6])), "read"),
    ],
)
def test_unsupported_forms(build, reason):
    b = Builder(0)
    b.output(build(b, b.input([1, 1, 4])))
    [refusal] = unsupported_nodes(b.model())
    assert reason in refusal


def test_default_activations_may_be_spelt_out():
    b = Builder(0)
    b.output(gru(b, b.input([1, 1, 4]), activations=["Sigmoid", "Tanh"]))
    assert unsupported_nodes(b.model()) == []


def test_sparse_weights_are_refused():
    b = Builder(0)
    b.output(b.node("Add", b.input([3]), b.weights(3)))
    model = b.model()
    values, indices = model.graph.initializer.pop(), numpy_helper.from_array(np.arange(3))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    assert unsupported_nodes(model) == ["weights in ONNX's sparse format"]


def test_a_history_beyond_32_bit_addresses_is_refused():
    b = Builder(0)
    x, state = b.input([50_000]), b.input([50_000])
    b.output(state)
    # One element is remembered, but all of `x` would move through the memory with it.
    b.feed_back(state, b.node("Slice", b.node("Concat", state, x, axis=0), [1], [50_001]))
    with pytest.raises(UserError, match="floats of history"):
        compile_graph(b.model(), b.states, lanes=8)


def test_a_kernel_too_irregular_to_roll_into_loops_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "LINES", limits.Limit(200, limits.LINES.what))
    b = Builder(0)
    half_zeros = b.node("Pad", b.input([50]), [0, 50])
    shuffles = [b.node("Gather", half_zeros, b.random.permutation(100)) for _ in range(6)]
    b.output(b.node("Max", *shuffles))
    with pytest.raises(UserError, match="more than 200 lines of C"):
        compile_graph(b.model(), {}, lanes=1)
