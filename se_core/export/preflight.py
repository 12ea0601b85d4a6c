"""Finding out before training, and by layer name, whether a model can stream and be compiled."""

import copy
import logging

import torch
from torch import Tensor, nn

from se_core.errors import UserError
from se_core.layers import Spectrum, State
from se_core.layers.quantised import quantise_layers
from se_core.models import Model

CHUNKS = (5, 8)  # frames
ROUNDING, SPATIAL = 1e-3, 1e-2  # differences that pass, as shares of the peak

log = logging.getLogger(__name__)


def check_streams(model: Model) -> None:
    """Refuse a model that looks ahead, or that remembers something outside its `State`.

    Both make a run in chunks differ from a whole run. The first layer that differs is named.
    """
    model = copy.deepcopy(model).eval()
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():  # a weight that starts at zero could hide the fault
            weight.add_(torch.randn(weight.shape, generator=generator), alpha=0.05)
    shape = (2, 1, len(model.inputs), sum(CHUNKS), model.framing.bins)
    parts = torch.randn(shape, generator=generator)

    whole = _record(model, Spectrum(*parts), State())
    state = State()
    chunks = [_record(model, Spectrum(*chunk), state) for chunk in parts.split(CHUNKS, dim=3)]
    records = [whole, *chunks]
    outputs = [record[-1][1] for record in records]
    # Only the output decides. Inside a spatial filter, the first frames magnify rounding.
    if _joins_up(outputs[1], outputs[2], outputs[0], SPATIAL if model.tolerance_db else ROUNDING):
        return
    if len({len(record) for record in records}) > 1:  # a layer is called once for each frame
        records = [record[-1:] for record in records]
    for (place, expected), (_, first), (_, second) in zip(*records, strict=True):
        if not _joins_up(first, second, expected, ROUNDING):
            raise UserError(
                f"The model cannot stream: {place} changes when the frames come in chunks. "
                "It must not read later frames, and must keep what it remembers in the State, "
                "as the layers in se_core.layers do."
            )


def check_quantises(model: Model) -> None:
    try:
        quantise_layers(copy.deepcopy(model), activations=True)
    except ValueError as error:
        raise UserError(f"{error} Or set quantize.mode=none.") from error


def warn_if_not_compilable(model: Model) -> None:
    if type(model).__module__.startswith("se_core."):
        return  # tracing takes seconds, and the tests do it for the built-in models
    from se_core.compiler.lowering import unsupported_nodes
    from se_core.export.graph import trace

    if nodes := unsupported_nodes(trace(model)):
        log.warning(
            "The compiler lacks %s. The model will train, and run on ONNX Runtime, "
            "but more slowly and without export to C.",
            ", ".join(nodes),
        )


def _record(model: Model, noisy: Spectrum, state: State) -> list[tuple[str, Tensor]]:
    """What goes into and comes out of every layer, in the order of computation."""
    names = {layer: name for name, layer in model.named_modules()}
    values = []

    def note(place: str, value: object) -> None:
        while isinstance(value, tuple | list) and value:
            value = value[0]
        if isinstance(value, Tensor):
            values.append((place, value.clone()))

    def before(layer: nn.Module, inputs: object) -> None:
        note(f"the code that leads into the layer {names[layer]}", inputs)

    def after(layer: nn.Module, _: object, output: object) -> None:
        kind = type(layer).__name__
        note(f"the layer {names[layer]} ({kind})" if names[layer] else f"{kind}.forward", output)

    hooks = [layer.register_forward_pre_hook(before) for layer in names]
    hooks += [layer.register_forward_hook(after) for layer in names]
    with torch.no_grad():
        model(noisy, state)
    for hook in hooks:
        hook.remove()
    return values


def _joins_up(first: Tensor, second: Tensor, whole: Tensor, share: float) -> bool:
    """Whether `whole` is `first` followed by `second`, along the axis of time."""
    axes = [axis for axis in range(whole.ndim) if first.shape[axis] != whole.shape[axis]]
    extra = [whole.shape[axis] - first.shape[axis] for axis in axes]
    if extra != [CHUNKS[1]] or first.shape[axes[0]] != CHUNKS[0]:
        return True  # not one step for each frame, so a later value must tell
    tolerance = share * whole.abs().max().item()
    return torch.allclose(torch.cat([first, second], axes[0]), whole, 0, tolerance, equal_nan=True)
