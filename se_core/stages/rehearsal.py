"""Building what the training stages will build, so that a mistake shows before hours of work."""

from torch import nn

from se_core.config import Config
from se_core.export.preflight import check_quantises, check_streams
from se_core.models import Model
from se_core.models.weights import load_model, load_weights
from se_core.plugins import build


def rehearse(config: Config) -> None:
    model = build(config.train.model, Model, "train.model")
    build(config.train.loss, nn.Module, "train.loss")
    check_streams(model)
    if config.quantize.mode != "none":
        check_quantises(model)
    if config.train.init:
        load_weights(model, config.train.init)
    if config.distill.teacher:
        load_model(config.distill.teacher)
    if config.quantize.teacher not in (None, "float"):
        load_model(str(config.quantize.teacher))
