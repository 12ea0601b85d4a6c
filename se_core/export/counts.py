"""Parameters and multiply-accumulates, counted from the model itself."""

import torch
from torch import Tensor, nn

from se_core.layers import BandMap
from se_core.layers.quantised import QuantisedRecurrence
from se_core.layers.quantisers import RangeQuantiser
from se_core.models import Model


def count_parameters(model: nn.Module) -> int:
    """Trainable values. Windows, ERB maps and the ranges of quantisers are left out."""
    layers = [layer for layer in model.modules() if not isinstance(layer, RangeQuantiser)]
    values = {value for layer in layers for value in layer.parameters(recurse=False)}
    return sum(value.numel() for value in values)


def _products(layer: nn.Module, x: Tensor, y: Tensor) -> int:
    """The multiplications by weights in one call of `layer`, not counting its children."""
    if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
        return y.numel() * layer.weight[0].numel()
    if isinstance(layer, nn.ConvTranspose1d | nn.ConvTranspose2d):
        return x.numel() * layer.weight[0].numel()
    if isinstance(layer, nn.RNNBase | QuantisedRecurrence):
        weights = [value for value in layer.parameters() if value.ndim == 2]
        return x[..., 0].numel() * sum(weight.numel() for weight in weights)
    if isinstance(layer, BandMap):
        return x[..., 0].numel() * layer.matrix.numel()
    return 0


def count_macs(model: Model) -> int:
    """Weight multiplications for one frame, with band maps counted as dense matrices.

    Biases, norms, activations and the FFT are left out. A layer may book more as `booked_macs`.
    """
    total = 0

    def add(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal total
        total += _products(layer, inputs[0], output)

    def count(hops: int) -> int:
        before = total
        model.enhance(torch.zeros(1, len(model.inputs), hops * model.framing.hop))
        return total - before

    hooks = [layer.register_forward_hook(add) for layer in model.modules()]
    with torch.no_grad():
        # The difference is the cost of a frame without that of the frames remembered before it.
        macs = count(2) - count(1)
    for hook in hooks:
        hook.remove()
    return macs + sum(getattr(layer, "booked_macs", 0) for layer in model.modules())
