"""A GRU that runs a whole sequence in one compiled call.

torch.nn.GRU launches a dozen small operations for each frame, forwards and backwards, and for
tiny cells the launches cost far more than the arithmetic. Here a step is one matrix product and
a few loops.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from se_core.layers import GRU, State
from se_core.layers.quantised import QuantisedGRU
from se_core.layers.quantisers import UnitQuantiser
from se_core.training.fused.common import Array, applies, arrays, f32, kernel, run


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Within 1e-6 of libm's, which does not vectorise: a Pade form of x / 4, doubled twice."""
    x = min(max(x, f32(-9)), f32(9)) * f32(0.25)
    square = x * x
    sinh = x * (f32(945) + square * (f32(105) + square))
    cosh = f32(945) + square * (f32(420) + square * f32(15))
    for _ in range(2):
        sinh, cosh = f32(2) * sinh * cosh, sinh * sinh + cosh * cosh
    return sinh / cosh


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    return f32(0.5) + f32(0.5) * f32(_tanh(f32(0.5) * x))


@kernel
def _open_gates(gates: Array, before: Array, after: Array) -> None:
    """Turn one step's sums (4, size) into its gates in place, and write the new hidden state."""
    reset, update, candidate, recurrent = gates[0], gates[1], gates[2], gates[3]
    for i in range(len(before)):
        reset[i] = _sigmoid(reset[i])
    for i in range(len(before)):
        update[i] = _sigmoid(update[i])
    for i in range(len(before)):
        candidate[i] = _tanh(candidate[i] + reset[i] * recurrent[i])
    for i in range(len(before)):
        after[i] = candidate[i] + update[i] * (before[i] - candidate[i])


@kernel
def _forward(weight: Array, states: Array, steps: Array, gates: Array, resolution: f32) -> None:
    """Fill in `states` from the first on, and the hidden rows of `steps`, and keep the gates."""
    for t in range(len(gates)):
        before, seen = states[t].ravel(), steps[t].ravel()
        for i in range(len(before)):
            seen[i] = np.rint(before[i] / resolution) * resolution if resolution else before[i]
        np.dot(weight, steps[t], gates[t])
        _open_gates(gates[t].reshape(4, -1), before, states[t + 1].ravel())


@kernel
def _gate_gradients(gates: Array, before: Array, after_grad: Array, sums_grad: Array) -> None:
    """The gradient of one step's four sums, (4, size)."""
    reset, update, candidate, recurrent = gates[0], gates[1], gates[2], gates[3]
    one = f32(1)
    for i in range(len(before)):
        sums_grad[2, i] = after_grad[i] * (one - update[i]) * (one - candidate[i] * candidate[i])
    for i in range(len(before)):
        sums_grad[3, i] = sums_grad[2, i] * reset[i]
    for i in range(len(before)):
        sums_grad[0, i] = sums_grad[3, i] * recurrent[i] * (one - reset[i])
    for i in range(len(before)):
        sums_grad[1, i] = after_grad[i] * (before[i] - candidate[i]) * update[i] * (one - update[i])


@kernel
def _backward(weight: Array, states: Array, steps: Array, gates: Array, steps_grad: Array) -> Array:
    """Carry `steps_grad` back through time in place, and return the gradient of `weight`."""
    hidden = len(weight) // 4
    weight_grad = np.zeros_like(weight)
    sums_grad = np.empty_like(gates[0])
    for t in range(len(gates) - 1, -1, -1):
        step_gates = gates[t].reshape(4, -1)
        before, after_grad = states[t].ravel(), steps_grad[t + 1, :hidden].ravel()
        _gate_gradients(step_gates, before, after_grad, sums_grad.reshape(4, -1))
        weight_grad += np.dot(sums_grad, steps[t].T)

        step_grad, through_sums = steps_grad[t].ravel(), np.dot(weight.T, sums_grad).ravel()
        for i in range(len(step_grad)):
            step_grad[i] += through_sums[i]
        for i in range(len(after_grad)):
            step_grad[i] += after_grad[i] * step_gates[1, i]
    return weight_grad


class _Recurrence(torch.autograd.Function):
    """x (frames, inputs, batch) and the first state (hidden, batch) to all the later states.

    If `resolution` is not 0, the product sees the state rounded to multiples of it.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, first: Tensor, resolution: float) -> Tensor:
        frames, _, batch = x.shape
        hidden = len(first)
        states = x.new_empty(frames + 1, hidden, batch)
        states[0] = first
        # Each step stacks a hidden state, the next input and a 1 for the biases.
        steps = x.new_empty(frames, weight.shape[1], batch)
        steps[:, hidden:-1] = x
        steps[:, -1] = 1
        gates = x.new_empty(frames, 4 * hidden, batch)
        _forward(*arrays(weight, states, steps, gates), f32(resolution))
        ctx.save_for_backward(weight, states, steps, gates)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weight, *_ = saved = ctx.saved_tensors
        frames, hidden, batch = grad.shape
        steps_grad = grad.new_zeros(frames + 1, weight.shape[1], batch)
        steps_grad[1:, :hidden] = grad
        weight_grad = torch.from_numpy(_backward(*arrays(*saved, steps_grad)))
        return weight_grad, steps_grad[:-1, hidden:-1], steps_grad[0, :hidden], None


def _joined(weights: Iterable[Tensor]) -> Tensor:
    """One matrix from [hidden, input, 1] to the reset, update, candidate and recurrent sums."""
    input_weight, hidden_weight, input_bias, hidden_bias = weights
    direct = torch.cat([torch.zeros_like(hidden_weight), input_weight, input_bias[:, None]], 1)
    recurrent = torch.cat([hidden_weight, torch.zeros_like(input_weight), hidden_bias[:, None]], 1)
    gates = 2 * hidden_weight.shape[1]
    return torch.cat([direct[:gates] + recurrent[:gates], direct[gates:], recurrent[gates:]])


def _recur(layer: nn.Module, weight: Tensor, x: Tensor, state: State, resolution: float) -> Tensor:
    first = state.read(layer, (1, len(x), len(weight) // 4), like=x)
    y = run(_Recurrence, weight, x.permute(1, 2, 0), first[0].T, resolution).permute(2, 0, 1)
    state.write(layer, y[None, :, -1])
    return y


class FusedGRU(GRU):
    def forward(self, x: Tensor, state: State) -> Tensor:
        if not applies(x):
            return super().forward(x, state)
        return _recur(self, _joined(self.cell.parameters()), x, state, resolution=0)


class FusedQuantisedGRU(QuantisedGRU):
    def forward(self, x: Tensor, state: State) -> Tensor:
        if not applies(x):
            return super().forward(x, state)
        resolution = UnitQuantiser.step if isinstance(self.quantise_state, UnitQuantiser) else 0
        return _recur(self, _joined(self.weights()), self.quantise_input(x), state, resolution)
