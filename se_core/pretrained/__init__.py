"""The shipped models. Each has a folder: model.onnx, weights.safetensors, scores and a card."""

from pathlib import Path

from se_core.errors import UserError

FOLDER = Path(__file__).parent
DEFAULT = "cofilite"
DEFAULT_EDGE, DEFAULT_SERVER = "cloudboost", "cloudboost-server"


def names() -> list[str]:
    return sorted(path.parent.name for path in FOLDER.glob("*/model.onnx"))


def ears() -> list[str]:
    return sorted(f"{path.parent.name}/ear" for path in FOLDER.glob("*/ear.onnx"))


def locate(model: str | Path, file: str = "model.onnx") -> Path:
    """The `file` of the shipped model with this name, or else `model` as a path.

    "NAME/ear" is the file for one ear of a binaural model.
    """
    if isinstance(model, str) and model in names():
        return FOLDER / model / file
    if isinstance(model, str) and model in ears():
        return FOLDER / f"{model}.onnx"
    path = Path(model).expanduser()
    if not path.is_file():
        shipped = ", ".join(names() + ears())
        raise UserError(f"{model} is neither a file nor a shipped model. Shipped: {shipped}.")
    return path
