"""What an operator is given: one ONNX node with its input tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from se_core.compiler.graph import Graph, Tensor, is_variable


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

    def evaluate(self) -> list[Tensor]:
        """Run the node now, with ONNX's reference implementation."""
        feeds = {self.node.input[position]: x for position, x in self.inputs.items()}
        # Given a bare node instead of a graph, the evaluator would assume the latest opset.
        outputs = [onnx.ValueInfoProto(name=name) for name in self.node.output]
        graph = onnx.GraphProto(node=[self.node], output=outputs)
        evaluator = ReferenceEvaluator(graph, opsets={"": self.opset})
        return [np.asarray(output) for output in evaluator.run(None, feeds)]


Operator = Callable[[Call], Tensor | list[Tensor]]
