"""A GRU that runs a whole sequence in one compiled call.

torch.nn.GRU launches a dozen small operations for each frame, forwards and backwards, and for
tiny cells the launches cost far more than the arithmetic. Here a step is one matrix product and
a few loops.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from se_core.layers import GRU, State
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
    return f32(0.5) + f32(0.5) * _tanh(f32(0.5) * x)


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
def _forward(weight: Array, steps: Array, gates: Array) -> None:
    """Fill in the hidden rows of `steps` from its first step on, and keep the gates."""
    hidden = len(weight) // 4
    for t in range(len(gates)):
        np.dot(weight, steps[t], gates[t])
        before, after = steps[t, :hidden].ravel(), steps[t + 1, :hidden].ravel()
        _open_gates(gates[t].reshape(4, -1), before, after)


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
def _backward(weight: Array, steps: Array, gates: Array, steps_grad: Array) -> Array:
    """Carry `steps_grad` back through time in place, and return the gradient of `weight`."""
    hidden = len(weight) // 4
    weight_grad = np.zeros_like(weight)
    sums_grad = np.empty_like(gates[0])
    for t in range(len(gates) - 1, -1, -1):
        step_gates = gates[t].reshape(4, -1)
        before, after_grad = steps[t, :hidden].ravel(), steps_grad[t + 1, :hidden].ravel()
        _gate_gradients(step_gates, before, after_grad, sums_grad.reshape(4, -1))
        weight_grad += np.dot(sums_grad, steps[t].T)

        step_grad, through_sums = steps_grad[t].ravel(), np.dot(weight.T, sums_grad).ravel()
        for i in range(len(step_grad)):
            step_grad[i] += through_sums[i]
        for i in range(len(after_grad)):
            step_grad[i] += after_grad[i] * step_gates[1, i]
    return weight_grad


class _Recurrence(torch.autograd.Function):
    """x (frames, inputs, batch) and the first state (hidden, batch) to all the later states."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, first: Tensor) -> Tensor:
        frames, _, batch = x.shape
        hidden = len(first)
        # Each step stacks a hidden state, the next input and a 1 for the biases.
        steps = x.new_empty(frames + 1, weight.shape[1], batch)
        steps[0, :hidden] = first
        steps[:-1, hidden:-1] = x
        steps[:, -1] = 1
        gates = x.new_empty(frames, 4 * hidden, batch)
        _forward(*arrays(weight, steps, gates))
        ctx.save_for_backward(weight, steps, gates)
        return steps[1:, :hidden]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        weight, steps, gates = ctx.saved_tensors
        hidden = grad.shape[1]
        steps_grad = torch.zeros_like(steps)
        steps_grad[1:, :hidden] = grad
        weight_grad = torch.from_numpy(_backward(*arrays(weight, steps, gates, steps_grad)))
        return weight_grad, steps_grad[:-1, hidden:-1], steps_grad[0, :hidden]


class FusedGRU(GRU):
    def forward(self, x: Tensor, state: State) -> Tensor:
        if not applies(self, x):
            return super().forward(x, state)
        first = state.read(self, (1, x.shape[0], self.cell.hidden_size), like=x)
        states = run(_Recurrence, self._joined_weight(), x.permute(1, 2, 0), first[0].T)
        y = states.permute(2, 0, 1)
        state.write(self, y[None, :, -1])
        return y

    def _joined_weight(self) -> Tensor:
        """One matrix from [hidden, input, 1] to the reset, update, candidate and recurrent sums."""
        input_weight, hidden_weight, input_bias, hidden_bias = self.cell.parameters()
        direct = torch.cat([0 * hidden_weight, input_weight, input_bias[:, None]], 1)
        recurrent = torch.cat([hidden_weight, 0 * input_weight, hidden_bias[:, None]], 1)
        gates = 2 * self.cell.hidden_size
        return torch.cat([direct[:gates] + recurrent[:gates], direct[gates:], recurrent[gates:]])
