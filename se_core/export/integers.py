"""Simulated rounding becomes what a model file holds: QuantizeLinear and DequantizeLinear."""

import copy

import torch
from torch import Tensor, nn

from se_core.layers.quantisers import ActivationQuantiser, WeightQuantiser
from se_core.models import Model

OPSET = 21  # the first with 16-bit integers


def _node(operator: str, inputs: list[Tensor], dtype: torch.dtype, **attributes: int) -> Tensor:
    """An ONNX operator in the trace. Outside a trace it gives zeros of the right shape."""
    return torch.onnx.ops.symbolic(
        operator, inputs, dict(attributes), dtype=dtype, shape=inputs[0].shape, version=OPSET
    )


class StoredWeight(nn.Module):
    def __init__(self, quantiser: WeightQuantiser, weight: Tensor) -> None:
        super().__init__()
        step = quantiser.step(weight)
        self.axis = quantiser.axis
        self.codes = nn.Buffer((weight.detach() / step).round().to(torch.int8))
        self.step = nn.Buffer(step.flatten())

    def forward(self, _: Tensor) -> Tensor:
        return _node("DequantizeLinear", [self.codes, self.step], torch.float32, axis=self.axis)


class RoundTrip(nn.Module):
    def __init__(self, quantiser: ActivationQuantiser) -> None:
        super().__init__()
        step, zero = (value.detach().clone() for value in quantiser.grid())
        self.step = nn.Buffer(step)
        self.zero = nn.Buffer(zero.round().to(torch.uint8 if quantiser.bits == 8 else torch.uint16))

    def forward(self, x: Tensor) -> Tensor:
        codes = _node("QuantizeLinear", [x, self.step, self.zero], self.zero.dtype)
        return _node("DequantizeLinear", [codes, self.step, self.zero], torch.float32)


def with_integer_nodes(model: Model) -> Model:
    """A copy for tracing only, in evaluation mode."""
    model = copy.deepcopy(model).eval()
    weights: dict[nn.Module, Tensor] = {}  # a dry run shows which weight each quantiser rounds
    for layer in model.modules():
        if isinstance(layer, WeightQuantiser):
            layer.register_forward_pre_hook(lambda layer, x: weights.update({layer: x[0]}))
    with torch.no_grad():
        model.enhance(torch.zeros(1, len(model.inputs), model.framing.hop))

    for name, layer in list(model.named_modules()):
        if isinstance(layer, WeightQuantiser) and layer in weights:
            model.set_submodule(name, StoredWeight(layer, weights[layer]))
        elif isinstance(layer, ActivationQuantiser):
            model.set_submodule(name, RoundTrip(layer))
    return model
