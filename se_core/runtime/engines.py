"""Choosing an engine for a model file."""

from pathlib import Path

from se_core.errors import UserError
from se_core.runtime.engine import Engine

ENGINES = ("native", "onnx")


def load_engine(path: Path, engine: str | None = None) -> Engine:
    if engine not in (None, *ENGINES):
        raise UserError(f"There is no engine {engine!r}. Choose {' or '.join(ENGINES)}.")
    from se_core.runtime.onnx_engine import OnnxEngine

    return OnnxEngine(path)
