"""What the compiler refuses, it refuses by name."""

import pytest
from onnx import TensorProto

from se_core import UserError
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
        (lambda b, x: gru(b, b.input([2000, 1, 4])), "formulas (it takes up to 10,000)"),
        (lambda b, x: b.node("Add", b.input([5500, 1]), b.input([5500])), "values read in a hop"),
        (lambda b, x: b.node("Abs", b.input(["frames"])), "not float32 of a fixed shape"),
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
