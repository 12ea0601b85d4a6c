"""From an ONNX model to a graph of formulas, or to the list of nodes that stand in the way."""

import math
import re
from collections.abc import Mapping

import numpy as np
import onnx

from se_core.compiler.errors import Unsupported
from se_core.compiler.graph import COPY, ID, Graph, Tensor, is_variable
from se_core.compiler.operators import OPERATORS, views
from se_core.compiler.operators.call import Call, UnsupportedForm
from se_core.compiler.tensor_types import check_sizes, infer_values, input_shape, other_types

OLDEST_OPSET = 11
STANDARD_DOMAINS = ("", "ai.onnx")
# Other operators are computed at compile time if their inputs are constants. These must not be.
NEVER_CONSTANT = re.compile("Random.*|Bernoulli|Multinomial|Dropout|If|Loop|Scan|.*Sequence.*")
# Before these opsets, ONNX's reference gets some uses wrong. Constants then take our operators too.
REFERENCE_IS_RIGHT_FROM = {
    **dict.fromkeys(["Hardmax", "LogSoftmax", "Softmax", "Squeeze", "Unsqueeze"], 13),
    "BatchNormalization": 14,
    **dict.fromkeys(["ConvTranspose", "Pad", "Slice"], math.inf),
}
# At run time every number is a float32, which neither wraps nor truncates as an integer does.
# So only these may give other types, such as the integers of a quantised tensor.
FOR_ANY_TYPE = {*views.OPERATORS, "Clip", "Max", "Min", "QuantizeLinear", "Where"}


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
    values = infer_values(model)
    check_sizes(values)
    types = other_types(values)

    graph = Graph(lanes)
    tensors = read_constants(model.graph)
    for value in model.graph.input:
        if value.name not in tensors:
            source = graph.add_node(input_shape(value), None, [])
            tensors[value.name] = source.ids
            if value.name not in states:
                graph.inputs[value.name] = source

    refusals = []
    for node in model.graph.node:
        try:
            tensors.update(lower_node(graph, node, opset, tensors, types))
        except UnsupportedForm as form:
            refusals.append(f"{describe(node)} with {form}")
        except NotImplementedError:
            refusals.append(describe(node))
    if refusals:
        raise Unsupported(refusals)

    for value in model.graph.output:
        if value.name not in states.values():
            add_output(graph, value.name, tensors[value.name])
    if states:
        connect_states(graph, states, tensors)
    return graph


def lower_node(
    graph: Graph,
    node: onnx.NodeProto,
    opset: int,
    tensors: Mapping[str, Tensor],
    types: Mapping[str, str],
) -> dict[str, Tensor]:
    """The node's outputs by name; none if an input is missing because its node was refused."""
    operator = node.op_type
    if node.domain not in STANDARD_DOMAINS or NEVER_CONSTANT.fullmatch(operator):
        raise NotImplementedError
    inputs = {i: tensors[name] for i, name in enumerate(node.input) if name in tensors}
    is_complete = all(name in tensors for name in node.input if name)
    is_constant = is_complete and not any(map(is_variable, inputs.values()))
    call = Call(graph, node, opset, inputs)

    if is_constant and opset >= REFERENCE_IS_RIGHT_FROM.get(operator, OLDEST_OPSET):
        results = [as_constant(result) for result in call.evaluate()]
    elif operator not in OPERATORS:
        raise NotImplementedError
    elif not is_complete:
        return {}
    elif node.output[0] in types and operator not in FOR_ANY_TYPE:
        raise UnsupportedForm(f"run-time arithmetic in {types[node.output[0]]}")
    else:
        result = OPERATORS[operator](call)
        results = result if isinstance(result, list) else [result]
    if any(node.output[len(results) :]):
        raise UnsupportedForm("optional outputs")
    return {name: result for name, result in zip(node.output, results, strict=False) if name}


def add_output(graph: Graph, name: str, tensor: Tensor) -> None:
    """As a copy, since the caller wants it in one piece and in row-major order."""
    if not tensor.size:
        raise Unsupported([f"the output {name!r}, which is empty"])
    graph.compute(COPY, tensor)
    graph.outputs[name] = graph.nodes[-1]


def connect_states(graph: Graph, states: Mapping[str, str], tensors: Mapping[str, Tensor]) -> None:
    now = [tensors[name].ravel() for name in states]
    later = [graph.variable(tensors[name]).ravel() for name in states.values()]
    if [x.size for x in now] != [x.size for x in later]:
        raise Unsupported(["a state whose size changes from hop to hop"])
    graph.feed_back(np.concatenate(now), np.concatenate(later))


def describe(node: onnx.NodeProto) -> str:
    operator = node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
    return f"{operator} (node {node.name or node.output[0]!r})"


def standard_opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    opset: int = max(versions, default=0)
    if opset < OLDEST_OPSET:
        raise Unsupported([f"opset {opset} (it needs {OLDEST_OPSET} or later)"])
    return opset


def read_constants(graph: onnx.GraphProto) -> dict[str, Tensor]:
    if graph.sparse_initializer:
        raise Unsupported(["weights in ONNX's sparse format"])
    constants = {}
    for tensor in graph.initializer:
        if onnx.external_data_helper.uses_external_data(tensor):
            raise Unsupported([f"the weights {tensor.name!r}, which are kept in another file"])
        constants[tensor.name] = as_constant(onnx.numpy_helper.to_array(tensor))
    return constants


def as_constant(values: Tensor) -> Tensor:
    """Keep numbers that happen to have the dtype of ids from being taken for ids."""
    return values.astype(np.int64) if values.dtype == ID else values
