"""The shipped models. Each has a folder: model.onnx, weights.safetensors, scores and a card."""

from pathlib import Path

from se_core.errors import UserError

FOLDER = Path(__file__).parent
DEFAULT = "cofilite"


def names() -> list[str]:
    return sorted(path.parent.name for path in FOLDER.glob("*/model.onnx"))


def locate(model: str | Path, file: str = "model.onnx") -> Path:
    """The `file` of the shipped model with this name, or else `model` as a path."""
    if isinstance(model, str) and model in names():
        return FOLDER / model / file
    path = Path(model).expanduser()
    if not path.is_file():
        raise UserError(
            f"{model} is neither a file nor a shipped model. Shipped: {', '.join(names())}."
        )
    return path
