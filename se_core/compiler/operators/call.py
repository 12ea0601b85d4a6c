"""What an operator is given: one ONNX node with its input tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from se_core.compiler.graph import Graph, Tensor, is_variable

# The reference has these only from opset 19, which means the same by whatever was valid before.
FIRST_OPSET_IN_REFERENCE = {"DequantizeLinear": 19, "QuantizeLinear": 19}
REFERENCE_FAILURES = (LookupError, RuntimeError, TypeError, ValueError)


class UnsupportedForm(Exception):
    """A known operator is used in a way that the compiler lacks. The message says how."""


@dataclass
class Call:
    graph: Graph
    node: onnx.NodeProto
    opset: int
    inputs: dict[int, Tensor]  # by position; an optional input that was left out is absent

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                return value.decode(errors="replace") if isinstance(value, bytes) else value
        return default

    def require_default(self, name: str, default: Any = None) -> None:
        if self.attribute(name, default) != default:
            raise UnsupportedForm(f"{name}={self.attribute(name)!r}")

    def constant(self, position: int) -> Tensor:
        if is_variable(self.inputs[position]):
            raise UnsupportedForm(f"input {position} computed at run time")
        return self.inputs[position]

    def axes(self) -> tuple[int, ...]:
        """They are an attribute in older opsets, and the second input in newer ones."""
        if 1 in self.inputs:
            return tuple(self.constant(1).ravel().tolist())
        return tuple(self.attribute("axes", ()))

    def evaluate(self) -> list[Tensor]:
        """Run the node now, with ONNX's reference implementation."""
        # Inputs are named by position: a node may name one tensor twice, and we may change either.
        feeds = {f"input {position}": x for position, x in self.inputs.items()}
        node = onnx.NodeProto(op_type=self.node.op_type, attribute=self.node.attribute)
        node.input.extend(name and f"input {i}" for i, name in enumerate(self.node.input))
        node.output.extend(name and f"output {i}" for i, name in enumerate(self.node.output))
        # Given a bare node instead of a graph, the evaluator would assume the latest opset.
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        graph = onnx.GraphProto(node=[node], output=outputs)
        opset = max(self.opset, FIRST_OPSET_IN_REFERENCE.get(self.node.op_type, 0))
        try:
            with np.errstate(all="ignore"):  # infinity and NaN are results like any other
                results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
        except REFERENCE_FAILURES as error:
            reason = str(error).partition("\n")[0][:100]
            raise UnsupportedForm(f"inputs on which ONNX's reference fails ({reason})") from error
        return [np.asarray(result) for result in results]


Operator = Callable[[Call], Tensor | list[Tensor]]
