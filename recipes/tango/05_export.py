"""Stage 5: the trained weights become model files, which are checked against PyTorch."""

from pathlib import Path

from se_core.config import Config
from se_core.export.write import export
from se_core.models.tango import Ear, Tango
from se_core.models.weights import load_model
from se_core.stages import stage

LINK_DELAY = 0  # hops that the samples take from ear to ear; each adds a hop of latency


@stage(
    settings=["name"],
    reads=["distill/best.safetensors", "quantize/best.safetensors"],
    writes=["model.onnx", "model.int8.onnx", "ear.onnx", "ear.int8.onnx"],
    local_code=True,
)
def main(config: Config, exp: Path) -> None:
    """Write model.onnx for both ears and ear.onnx for one, and their 8-bit forms."""
    for name in ("model.int8.onnx", "ear.onnx", "ear.int8.onnx"):
        (exp / name).unlink(missing_ok=True)  # one that is not made again would be out of date

    for folder, suffix in [("distill", ""), ("quantize", ".int8")]:
        model, provenance = load_model(exp / folder / "best.safetensors")
        if suffix and "quantisation" not in provenance:
            continue
        name = config.name + suffix.replace(".", "-")
        export(model, exp / f"model{suffix}.onnx", name, provenance)
        if isinstance(model, Tango) and model.variant == "multi-node":
            export(Ear(model, LINK_DELAY), exp / f"ear{suffix}.onnx", f"{name}-ear", provenance)


if __name__ == "__main__":
    main()
