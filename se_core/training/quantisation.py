"""Preparing a trained model for 8 bits: which inputs are wide, and what ranges the others have."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from se_core.layers import GRU, LSTM
from se_core.layers.quantised import Product, quantise_layers
from se_core.layers.quantisers import RangeQuantiser
from se_core.models import Model
from se_core.training.fused import fuse


def quantise(model: Model, activations: bool, clips: Iterable[Tensor]) -> dict[str, Any]:
    """Quantise `model` in place, with static ranges observed on batches of noisy clips.

    Returns the arguments of `quantise_layers`, for the description of the weights.
    """
    scheme: dict[str, Any] = {"activations": activations, "wide": _first_layers(model)}
    quantise_layers(model, **scheme)

    quantisers = [layer for layer in model.modules() if isinstance(layer, RangeQuantiser)]
    if not quantisers:
        return scheme
    fuse(model)
    for quantiser in quantisers:
        quantiser.observing = True
    with torch.no_grad():
        for noisy in clips:
            model.enhance(noisy)
    for quantiser in quantisers:
        quantiser.observing = False
    return scheme


def _first_layers(model: Model) -> list[str]:
    """The layers that read the features: no learned weight lies before their input."""
    names = {layer: name for name, layer in model.named_modules()}
    first = []

    def note(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        if isinstance(layer, GRU | LSTM | Product) and not inputs[0].requires_grad:
            first.append(names[layer])

    hooks = [layer.register_forward_pre_hook(note) for layer in names]
    model.eval().enhance(torch.zeros(1, len(model.inputs), model.framing.hop))
    for hook in hooks:
        hook.remove()
    return first
