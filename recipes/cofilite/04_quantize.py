"""Stage 4: make the 8-bit model, and train it if `quantize.mode` says so."""

from pathlib import Path

import torch

from se_core.config import Config
from se_core.data.module import DataModule
from se_core.export.preflight import check_quantises
from se_core.models.weights import load_model, save_weights
from se_core.plugins import build
from se_core.stages import stage
from se_core.training.distillation import Distillation
from se_core.training.fit import fit
from se_core.training.module import Supervised
from se_core.training.quantisation import quantise


@stage(
    settings=["quantize", "train", "data.mixing"],
    sources=["quantize.teacher"],
    reads=["distill/best.safetensors", "data/index.json", "data/valid"],
    writes=["quantize/best.safetensors"],
    local_code=True,
    keeps="quantize",
)
def main(config: Config, exp: Path) -> None:
    """Write quantize/best.safetensors."""
    settings, folder = config.quantize, exp / "quantize"
    train = settings.applied_to(config.train)
    data = DataModule(exp / "data", config.data, train)

    float_weights = exp / "distill/best.safetensors"
    model, earlier = load_model(float_weights)
    if settings.mode != "none":
        check_quantises(model)
        clips = data.noisy_clips(settings.calibration_batches)
        earlier["quantisation"] = quantise(model, settings.mode != "weights", clips)
    if settings.mode in ("none", "after"):
        save_weights(folder / "best.safetensors", model, earlier)
        return

    loss = build(train.loss, torch.nn.Module, "train.loss")
    if settings.teacher is None:
        module = Supervised(model, loss, train)
    else:
        teacher, _ = load_model(float_weights if settings.teacher == "float" else settings.teacher)
        module = Distillation(model, loss, train, teacher, settings.teacher_share)
    fit(module, data, config, folder, earlier)


if __name__ == "__main__":
    main()
