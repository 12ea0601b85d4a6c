"""Trained weights with the config that made them, in one safetensors file."""

import json
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from se_core import pretrained
from se_core.errors import UserError, check_version
from se_core.files import replacing
from se_core.layers.quantised import quantise_layers
from se_core.model_file import METADATA_KEY
from se_core.models.base import Model
from se_core.plugins import build

FORMAT_VERSION = 1


def save_weights(path: Path, model: Model, about: dict[str, Any]) -> None:
    """`about` is plain JSON. Its entry "model" holds the settings that build the model."""
    tensors = {name: value.detach().cpu().clone() for name, value in model.state_dict().items()}
    metadata = {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about})}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, metadata))


def read_weights(source: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and description of a shipped model, a weights file or a training checkpoint."""
    path = pretrained.locate(source, "weights.safetensors")
    try:
        if path.suffix == ".ckpt":
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            about, named = checkpoint[METADATA_KEY], checkpoint["state_dict"].items()
            tensors = {
                name.removeprefix("model."): value
                for name, value in named
                if name.startswith("model.")
            }
        else:
            tensors = safetensors.torch.load_file(path)
            with safetensors.safe_open(path, "pt") as file:
                about = json.loads(file.metadata()[METADATA_KEY])
    except (
        safetensors.SafetensorError,
        pickle.PickleError,
        EOFError,
        RuntimeError,
        KeyError,
        TypeError,
    ) as error:
        raise UserError(
            f"{path} holds no se-core weights, or is damaged. Give a shipped model's name, "
            "or the train/best.safetensors or train/last.ckpt of an experiment."
        ) from error
    check_version(str(path), about.pop("format_version"), FORMAT_VERSION)
    return tensors, about


def load_weights(model: Model, source: str | Path) -> dict[str, Any]:
    """Fill `model` from `source`, and return the weights' description."""
    tensors, about = read_weights(source)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(
            f"The weights of {source} do not fit this model. They belong to {about['model']}. "
            "Start from a float model, and set train.model to match it."
        ) from error
    return about


def load_model(source: str | Path) -> tuple[Model, dict[str, Any]]:
    """Build a trained model, in evaluation mode, from its own stored settings."""
    tensors, about = read_weights(source)
    model = build(about["model"], Model, f"{source}: model")
    if "quantisation" in about:
        quantise_layers(model, **about["quantisation"])
    model.load_state_dict(tensors)
    return model.eval(), about
