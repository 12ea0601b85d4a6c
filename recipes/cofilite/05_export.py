"""Stage 5: the trained weights become model files, which are checked against PyTorch."""

from pathlib import Path

from se_core.config import Config
from se_core.export.write import export
from se_core.models.weights import load_model
from se_core.stages import stage


@stage(
    settings=["name"],
    reads=["distill/best.safetensors", "quantize/best.safetensors"],
    writes=["model.onnx", "model.int8.onnx"],
    local_code=True,
)
def main(config: Config, exp: Path) -> None:
    """Write model.onnx and model.int8.onnx."""
    model, provenance = load_model(exp / "distill/best.safetensors")
    export(model, exp / "model.onnx", config.name, provenance)

    model, provenance = load_model(exp / "quantize/best.safetensors")
    if "quantisation" in provenance:
        export(model, exp / "model.int8.onnx", f"{config.name}-int8", provenance)
    else:
        (exp / "model.int8.onnx").unlink(missing_ok=True)  # it would be of earlier weights


if __name__ == "__main__":
    main()
