"""From an ONNX model to a graph of formulas, or to the list of nodes that stand in the way."""

import re
from collections.abc import Mapping

import numpy as np
import onnx

from se_core.compiler.errors import Unsupported
from se_core.compiler.graph import COPY, ID, Graph, Tensor, is_variable
from se_core.compiler.operators import OPERATORS
from se_core.compiler.operators.call import Call, UnsupportedForm

OLDEST_OPSET = 11
MOST_FORMULAS = 10_000
MOST_READS = 60_000_000  # a multiply-add reads two values
STANDARD_DOMAINS = ("", "ai.onnx")
# Other operators are computed at compile time if their inputs are constants. These must not be.
NEVER_CONSTANT = re.compile("Random.*|Bernoulli|Multinomial|Dropout|If|Loop|Scan|.*Sequence.*")


def unsupported_nodes(model: onnx.ModelProto) -> list[str]:
    """What keeps `model` from being compiled, such as "Sin (node 'phase')". Empty if nothing."""
    try:
        lower(model, states={}, lanes=1)
    except Unsupported as error:
        return error.reasons
    return []


def lower(model: onnx.ModelProto, states: Mapping[str, str], lanes: int) -> Graph:
    """`states` maps the name of each state input to the output that feeds it on the next hop."""
    opset = standard_opset(model)
    graph = Graph(lanes)
    tensors = {tensor.name: read_constant(tensor) for tensor in model.graph.initializer}
    for value in model.graph.input:
        if value.name not in tensors:
            source = graph.add_node(input_shape(value), None, [])
            tensors[value.name] = source.ids
            if value.name not in states:
                graph.inputs[value.name] = source

    refusals = []
    for node in model.graph.node:
        try:
            tensors.update(lower_node(graph, node, opset, tensors))
        except UnsupportedForm as form:
            refusals.append(f"{describe(node)} with {form}")
        except NotImplementedError:
            refusals.append(describe(node))
    if refusals:
        raise Unsupported(refusals)
    check_size(graph)

    for value in model.graph.output:
        if value.name not in states.values():
            graph.compute(COPY, tensors[value.name])
            graph.outputs[value.name] = graph.nodes[-1]
    if states:
        pairs = [(tensors[now], graph.variable(tensors[later])) for now, later in states.items()]
        if any(now.size != later.size for now, later in pairs):
            raise Unsupported(["a state whose size changes from hop to hop"])
        graph.feed_back(*(np.concatenate(side, axis=None) for side in zip(*pairs, strict=True)))
    return graph


def lower_node(
    graph: Graph, node: onnx.NodeProto, opset: int, tensors: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The node's outputs by name; none if an input is missing because its node was refused."""
    if node.domain not in STANDARD_DOMAINS or NEVER_CONSTANT.fullmatch(node.op_type):
        raise NotImplementedError
    inputs = {i: tensors[name] for i, name in enumerate(node.input) if name in tensors}
    complete = len(inputs) == sum(map(bool, node.input))
    call = Call(graph, node, opset, inputs)
    if complete and not any(map(is_variable, inputs.values())):
        results = [as_constant(result) for result in call.evaluate()]
    elif node.op_type not in OPERATORS:
        raise NotImplementedError
    elif not complete:
        return {}
    else:
        result = OPERATORS[node.op_type](call)
        results = result if isinstance(result, list) else [result]
    if any(node.output[len(results) :]):
        raise UnsupportedForm("optional outputs")
    return {name: result for name, result in zip(node.output, results, strict=False) if name}


def check_size(graph: Graph) -> None:
    """Past these limits a build would take minutes."""
    if len(graph.nodes) > MOST_FORMULAS:
        raise Unsupported([f"{len(graph.nodes):,} formulas (it takes up to {MOST_FORMULAS:,})"])
    reads = sum(node.size * len(node.operands) for node in graph.nodes)
    if reads > MOST_READS:
        raise Unsupported([f"{reads:,} values read in a hop (it takes up to {MOST_READS:,})"])


def describe(node: onnx.NodeProto) -> str:
    operator = node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
    return f"{operator} (node {node.name or node.output[0]!r})"


def standard_opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    opset: int = max(versions, default=0)
    if opset < OLDEST_OPSET:
        raise Unsupported([f"opset {opset} (it needs {OLDEST_OPSET} or later)"])
    return opset


def declared_shape(value: onnx.ValueInfoProto) -> list[int]:
    """A length that is not fixed is given as 0."""
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def input_shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    shape = tuple(declared_shape(value))
    if value.type.tensor_type.elem_type != onnx.TensorProto.FLOAT or min(shape, default=1) < 1:
        raise Unsupported([f"the input {value.name!r}, which is not float32 of a fixed shape"])
    return shape


def read_constant(tensor: onnx.TensorProto) -> Tensor:
    if onnx.external_data_helper.uses_external_data(tensor):
        raise Unsupported([f"the weights {tensor.name!r}, which are kept in another file"])
    return as_constant(onnx.numpy_helper.to_array(tensor))


def as_constant(values: Tensor) -> Tensor:
    """Keep numbers that happen to have the dtype of ids from being taken for ids."""
    return values.astype(np.int64) if values.dtype == ID else values
