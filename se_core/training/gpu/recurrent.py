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
from se_core.training.gpu import recurrence_kernels as kernels
from se_core.training.gpu.tiles import padded

WIDEST = 64  # the weights of a wider layer fit on no chip


def shared_bytes(gates: int, size: int) -> int:
    """The most shared memory that Triton gives the backward kernel, as read from its builds.

    That holds the weights twice, and a few frames that are on their way in.
    """
    width = padded(size)
    return gates * width * (8 * width + 304)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _fits(gates: int, size: int) -> bool:
    """An H100 has 227 KB of shared memory for a program, an A100 163 KB and a GeForce 99 KB."""
    if size > WIDEST:
        return False
    if not torch.cuda.is_available():  # Triton's interpreter has no such limit
        return True
    gpu: Any = torch.cuda.get_device_properties()
    return bool(shared_bytes(gates, size) <= gpu.shared_memory_per_block_optin)


def _launch(kernel: Any, step: float, *tensors: Tensor) -> None:
    """recurrence_kernels.py has the tensors' shapes."""
    direct, weight, *_ = tensors
    groups, frames, sequences, sums = direct.shape
    size = weight.shape[-1]
    width = padded(size)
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
    gates = 4 if isinstance(layer.cell, nn.LSTM) else 3
    return _fits(gates, layer.cell.hidden_size) and layer not in state.memories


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
        directs.append(F.linear(x.transpose(0, 1).contiguous(), input_weight, input_bias))
        weights.append(hidden_weight)
        biases.append(hidden_bias)

    direct = directs[0][None] if len(directs) == 1 else torch.stack(directs)
    weight, bias = torch.stack(weights).to(direct.dtype), torch.stack(biases)
    outputs, cells = _recurrence(direct, weight, bias, step)
    for group, layer in enumerate(layers):
        parts = [outputs, cells] if isinstance(layer.cell, nn.LSTM) else [outputs]
        state.write(layer, torch.stack([part[group, -1].float() for part in parts]))
    return list(outputs.transpose(1, 2))


class _OnKernel(nn.Module):
    def forward(self, x: Tensor, state: State) -> Tensor:
        if _applies(self, state):
            return _run([self], [x], state)[0]
        y: Tensor = self._stock(x, state)
        return y

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _stock(self, x: Tensor, state: State) -> Tensor:
        """Compiled, the layer would be written out for every frame."""
        y: Tensor = super().forward(x, state)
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
