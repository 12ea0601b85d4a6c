"""The steps of training, distilling and quantising that every recipe's scripts are made of."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from se_core.config import Config, DistillConfig, TrainConfig
from se_core.data.module import DataModule
from se_core.export.preflight import check_quantises, warn_if_not_compilable
from se_core.models import Model
from se_core.models.weights import load_model, load_weights, save_weights
from se_core.plugins import build
from se_core.stages.keeping import mark_as_trained
from se_core.training.distillation import Distillation
from se_core.training.fit import fit
from se_core.training.module import Supervised
from se_core.training.quantisation import quantise

About = dict[str, Any]  # the description of a model's weights; empty for untrained ones


def start(train: TrainConfig, key: str = "train") -> tuple[Model, About]:
    """The model of the section `key`, with seeded weights or those of its `init`."""
    torch.manual_seed(train.seed)
    model = build(train.model, Model, f"{key}.model")
    warn_if_not_compilable(model)
    if train.init:
        return model, load_weights(model, train.init) | {"model": train.model}
    return model, {}


def learn(
    model: Model,
    about: About,
    train: TrainConfig,
    config: Config,
    folder: Path,
    teacher: About | None = None,
) -> None:
    """Train against the clean speech. `folder` is the stage's own, inside the experiment.

    `teacher` describes frozen weights inside the model, for the record.
    """
    module = Supervised(model, _loss(train), train)
    _train(module, config, folder, about, teacher)


def learn_from_teacher(
    model: Model,
    about: About,
    teacher_weights: str | Path,
    settings: DistillConfig,
    config: Config,
    folder: Path,
) -> None:
    """As `learn`, with a share of the loss taken against a teacher."""
    train = settings.applied_to(config.train)
    teacher, about_teacher = load_model(teacher_weights)
    module = Distillation(model, _loss(train), train, teacher, settings.teacher_share)
    _train(module, config, folder, about, about_teacher)


def quantize(float_weights: Path, config: Config, folder: Path) -> None:
    """Round a model to 8 bits, and train it on in the way that `quantize.mode` names."""
    settings = config.quantize
    train = settings.applied_to(config.train)
    model, about = load_model(float_weights)
    if settings.mode != "none":
        check_quantises(model)
        clips = _data(train, config, folder).noisy_clips(settings.calibration_batches)
        about["quantisation"] = quantise(model, settings.mode != "weights", clips)

    if settings.mode in ("none", "after"):
        save_weights(folder / "best.safetensors", model, about)
    elif settings.teacher is None:
        learn(model, about, train, config, folder)
    else:
        teacher = float_weights if settings.teacher == "float" else settings.teacher
        learn_from_teacher(model, about, teacher, settings, config, folder)


def _train(
    module: Supervised, config: Config, folder: Path, about: About, teacher: About | None
) -> None:
    mark_as_trained(folder)
    fit(module, _data(module.config, config, folder), config, folder, about, teacher)


def _loss(train: TrainConfig) -> nn.Module:
    return build(train.loss, nn.Module, "train.loss")


def _data(train: TrainConfig, config: Config, folder: Path) -> DataModule:
    return DataModule(folder.parent / "data", config.data, train)
