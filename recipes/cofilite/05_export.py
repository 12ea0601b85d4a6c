"""Stage 5: the trained weights become a model file, which is checked against PyTorch."""

from pathlib import Path

from se_core.config import Config
from se_core.export.write import export
from se_core.models.weights import load_model
from se_core.stages import stage


@stage(settings=["name"], reads=["train/best.safetensors"], writes=["model.onnx"], local_code=True)
def main(config: Config, exp: Path) -> None:
    """Write model.onnx."""
    model, provenance = load_model(exp / "train/best.safetensors")
    export(model, exp / "model.onnx", config.name, provenance)


if __name__ == "__main__":
    main()
