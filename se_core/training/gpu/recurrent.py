"""Recurrent layers on the Triton kernels. cuDNN launches several kernels for every frame."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor, nn

from se_core.layers import GRU, LSTM, State
from se_core.layers.quantised import QuantisedGRU, QuantisedLSTM, QuantisedRecurrence
from se_core.layers.quantisers import UnitQuantiser
from se_core.layers.recurrent import Grouped
from se_core.training.gpu import kernels

WIDEST = 64  # the weights of a wider layer do not fit on the chip


def _launch(kernel: Any, step: float, *tensors: Tensor) -> None:
    """kernels.py has the tensors' shapes."""
    direct, weight, *_ = tensors
    groups, sequences, frames, sums = direct.shape
    size = weight.shape[-1]
    width = max(triton.next_power_of_2(size), 16)
    grid = triton.cdiv(sequences, kernels.ROWS.value), groups
    constants = {"GATES": sums // size, "SIZE": size, "WIDTH": width, "STEP": step}
    contiguous = [tensor.contiguous() for tensor in tensors]
    kernel[grid](*contiguous, sequences, frames, **constants, num_warps=width // 8)


def _room_for_outputs(direct: Tensor, weight: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    size = weight.shape[-1]
    is_lstm = direct.shape[-1] == 4 * size
    outputs = direct.new_empty(*direct.shape[:-1], size)
    return outputs, direct.new_empty(outputs.shape if is_lstm else 1, dtype=torch.float32)


def _room_for_gradients(saved: list[Tensor], grad: Tensor, *_: object) -> list[Tensor]:
    direct = saved[0]
    return [direct.new_empty(like.shape) for like in (direct, direct, grad)]


@torch.library.custom_op("se_core::recurrence", mutates_args=())
def _recurrence(direct: Tensor, weight: Tensor, bias: Tensor, step: float) -> tuple[Tensor, Tensor]:
    results = _room_for_outputs(direct, weight)
    _launch(kernels.forward, step, direct, weight, bias, *results)
    return results


@torch.library.custom_op("se_core::recurrence_backwards", mutates_args=())
def _recurrence_backwards(saved: list[Tensor], grad: Tensor, step: float) -> list[Tensor]:
    results = _room_for_gradients(saved, grad)
    _launch(kernels.backward, step, *saved, grad, *results)
    return results


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.step = inputs
    ctx.save_for_backward(*tensors, *output)
    ctx.mark_non_differentiable(output[1])


def _gradients(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    direct_grad, recurrent_grad, seen = _recurrence_backwards([*ctx.saved_tensors], grad, ctx.step)
    # One product for each group: a batched one would not split its long sum over the chip.
    pairs = zip(recurrent_grad.flatten(1, 2), seen.flatten(1, 2), strict=True)
    weight_grad = torch.stack([sums.T @ inputs for sums, inputs in pairs])
    return direct_grad, weight_grad, recurrent_grad.sum((1, 2), dtype=torch.float32), None


_recurrence.register_fake(_room_for_outputs)
_recurrence_backwards.register_fake(_room_for_gradients)
_recurrence.register_autograd(_gradients, setup_context=_remember)


def _applies(layer: Any, state: State) -> bool:
    """Training starts every clip from silence. The kernels cannot go on from a state."""
    return layer.cell.hidden_size <= WIDEST and layer not in state.memories


def _run(layers: Sequence[Any], inputs: Sequence[Tensor], state: State) -> list[Tensor]:
    """Layers of one kind and size, side by side, each on its own (batch, frames, features)."""
    directs, weights, biases, step = [], [], [], 0.0
    for layer, x in zip(layers, inputs, strict=True):
        if isinstance(layer, QuantisedRecurrence):
            x, values = layer.quantise_input(x), layer.weights()
            step = UnitQuantiser.step if isinstance(layer.quantise_state, UnitQuantiser) else 0.0
        else:
            values = tuple(layer.cell.parameters())
        input_weight, hidden_weight, input_bias, hidden_bias = values
        directs.append(F.linear(x, input_weight, input_bias))
        weights.append(hidden_weight)
        biases.append(hidden_bias)

    direct = directs[0][None] if len(directs) == 1 else torch.stack(directs)
    weight, bias = torch.stack(weights).to(direct.dtype), torch.stack(biases)
    outputs, cells = _recurrence(direct, weight, bias, step)
    for group, layer in enumerate(layers):
        parts = [outputs, cells] if isinstance(layer.cell, nn.LSTM) else [outputs]
        state.write(layer, torch.stack([part[group, :, -1].float() for part in parts]))
    return list(outputs)


class _OnKernel(nn.Module):
    def forward(self, x: Tensor, state: State) -> Tensor:
        y: Tensor = (
            _run([self], [x], state)[0] if _applies(self, state) else super().forward(x, state)
        )
        return y


class GpuGRU(_OnKernel, GRU): ...


class GpuLSTM(_OnKernel, LSTM): ...


class GpuQuantisedGRU(_OnKernel, QuantisedGRU): ...


class GpuQuantisedLSTM(_OnKernel, QuantisedLSTM): ...


class GpuGrouped(Grouped):
    def forward(self, x: Tensor, state: State) -> Tensor:
        if not _applies(self.groups[0], state):
            return super().forward(x, state)
        return torch.cat(_run(list(self.groups), x.chunk(len(self.groups), -1), state), -1)
