"""Building what the training stages will build, so that a mistake shows before hours of work."""

from torch import nn

from se_core.config import Config, TrainConfig
from se_core.data.scenes.layouts import layout_of
from se_core.errors import UserError
from se_core.export.preflight import check_quantises, check_streams
from se_core.models import Model
from se_core.models.weights import load_model, load_weights
from se_core.plugins import build


def rehearse(config: Config) -> None:
    model = _rehearse_training(config.train, "train")
    scene = config.data.scene
    microphones = layout_of(scene).microphones if scene.layout else 1
    if len(model.inputs) != microphones:
        raise UserError(
            f"train.model takes {len(model.inputs)} channels, and the data has {microphones}. "
            "Set data.scene.layout, and for an array data.scene.microphones, to fit the model."
        )
    if config.server.model:
        _rehearse_training(config.server, "server")
    if config.quantize.mode != "none":
        check_quantises(model)
    if config.distill.teacher:
        load_model(config.distill.teacher)
    if config.quantize.teacher not in (None, "float"):
        load_model(str(config.quantize.teacher))


def _rehearse_training(train: TrainConfig, key: str) -> Model:
    model = build(train.model, Model, f"{key}.model")
    build(train.loss, nn.Module, f"{key}.loss")
    check_streams(model)
    if train.init:
        load_weights(model, train.init)
    return model
