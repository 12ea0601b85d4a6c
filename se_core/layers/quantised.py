"""Turning a float model into an 8-bit one.

Every product with a learned weight takes integers on both sides and sums them exactly. Biases,
norms, gates, memories and the signal path stay float32.
"""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from se_core.layers.activations import APReLU
from se_core.layers.quantisers import (
    MaskQuantiser,
    OutputMask,
    RangeQuantiser,
    UnitQuantiser,
    WeightQuantiser,
)
from se_core.layers.recurrent import GRU, LSTM
from se_core.layers.state import State

Product = nn.Linear | nn.Conv1d | nn.Conv2d | nn.ConvTranspose1d | nn.ConvTranspose2d
# Their weights may have several axes, but act on one value each.
Elementwise = APReLU | nn.LayerNorm | nn.RMSNorm
Memory = tuple[Tensor, ...]


def _input_quantiser(bits: int | None) -> nn.Module:
    return RangeQuantiser(bits) if bits else nn.Identity()


class QuantisedProduct(nn.Module):
    """A linear layer or convolution with 8-bit weights. Without `bits`, its input stays float."""

    def __init__(self, layer: Product, bits: int | None) -> None:
        super().__init__()
        self.layer = layer
        self.quantise_input = _input_quantiser(bits)
        # A transposed convolution has its outputs on axis 1, unless each channel is a group.
        is_transposed = isinstance(layer, nn.ConvTranspose1d | nn.ConvTranspose2d)
        output_axis = int(is_transposed and layer.groups != layer.weight.shape[0])
        self.quantise_weight = WeightQuantiser(output_axis)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.quantise_weight(self.layer.weight)
        y: Tensor = functional_call(self.layer, {"weight": weight}, self.quantise_input(x))
        return y


class QuantisedRecurrence(nn.Module):
    """A recurrent layer whose output is rounded to 8 bits on its way into every step's product.

    What it remembers stays float: rounded, it could not change by less than a step.
    """

    remembered: int  # vectors in the state; the first is the output

    def __init__(self, layer: GRU | LSTM, bits: int | None) -> None:
        super().__init__()
        self.cell = layer.cell
        self.quantise_input = _input_quantiser(bits)
        self.quantise_state = UnitQuantiser() if bits else nn.Identity()
        self.quantise_input_weight = WeightQuantiser()
        self.quantise_hidden_weight = WeightQuantiser()

    def weights(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The input and recurrent weights, rounded, and their biases."""
        input_weight, hidden_weight, input_bias, hidden_bias = self.cell.parameters()
        input_weight = self.quantise_input_weight(input_weight)
        hidden_weight = self.quantise_hidden_weight(hidden_weight)
        return input_weight, hidden_weight, input_bias, hidden_bias

    def forward(self, x: Tensor, state: State) -> Tensor:
        input_weight, hidden_weight, input_bias, hidden_bias = self.weights()
        shape = (self.remembered, len(x), self.cell.hidden_size)
        memory = state.read(self, shape, like=x).unbind()
        outputs = []
        for direct in F.linear(self.quantise_input(x), input_weight, input_bias).unbind(1):
            recurrent = F.linear(self.quantise_state(memory[0]), hidden_weight, hidden_bias)
            memory = self.step(direct, recurrent, memory)
            outputs.append(memory[0])
        state.write(self, torch.stack(memory))
        return torch.stack(outputs, 1)

    def step(self, direct: Tensor, recurrent: Tensor, memory: Memory) -> Memory:
        """The next memory from the sums over the input and over the last output."""
        raise NotImplementedError


class QuantisedGRU(QuantisedRecurrence):
    remembered = 1

    def step(self, direct: Tensor, recurrent: Tensor, memory: Memory) -> Memory:
        gated = 2 * self.cell.hidden_size
        reset, update = torch.sigmoid(direct[:, :gated] + recurrent[:, :gated]).chunk(2, 1)
        candidate = torch.tanh(direct[:, gated:] + reset * recurrent[:, gated:])
        return (candidate + update * (memory[0] - candidate),)


class QuantisedLSTM(QuantisedRecurrence):
    remembered = 2

    def step(self, direct: Tensor, recurrent: Tensor, memory: Memory) -> Memory:
        admit, keep, candidate, show = (direct + recurrent).chunk(4, 1)
        cell = keep.sigmoid() * memory[1] + admit.sigmoid() * candidate.tanh()
        return show.sigmoid() * cell.tanh(), cell


def quantise_layers(model: nn.Module, activations: bool, wide: Collection[str] = ()) -> None:
    """Replace the layers of `model` in place. Those named in `wide` get 16-bit inputs.

    A part with `stays_float`, such as a server, is frozen instead.
    Raises ValueError, naming the layer, for weights that would be left in float unnoticed.
    """

    def visit(parent: nn.Module, path: str) -> None:
        own = parent.named_parameters(recurse=False)
        matrices = [name for name, value in own if value.squeeze().ndim > 1]
        if matrices and not isinstance(parent, Elementwise):
            raise ValueError(
                f"The layer {path.rstrip('.') or 'at the top'} ({type(parent).__name__}) cannot be "
                f"quantised, because of its weight {matrices[0]}. Build it from linear layers, "
                "convolutions, and the GRU and LSTM of se_core.layers."
            )
        for name, layer in parent.named_children():
            bits = (16 if path + name in wide else 8) if activations else None
            if getattr(layer, "stays_float", False):
                layer.requires_grad_(False)
            elif isinstance(layer, GRU):
                setattr(parent, name, QuantisedGRU(layer, bits))
            elif isinstance(layer, LSTM):
                setattr(parent, name, QuantisedLSTM(layer, bits))
            elif isinstance(layer, Product):
                setattr(parent, name, QuantisedProduct(layer, bits))
            elif isinstance(layer, OutputMask) and activations:
                setattr(parent, name, MaskQuantiser())
            else:
                visit(layer, f"{path}{name}.")

    visit(model, "")


def is_quantised(model: nn.Module) -> bool:
    return any(isinstance(layer, WeightQuantiser) for layer in model.modules())
