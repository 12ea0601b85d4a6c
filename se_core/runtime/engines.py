"""Choosing an engine for a model file."""

import sys
from functools import cache
from pathlib import Path

from se_core.compiler.errors import NativeUnavailable, TooLarge
from se_core.errors import UserError
from se_core.runtime.engine import PortEngine
from se_core.runtime.native_engine import NativeEngine

ENGINES = ("native", "onnx")


def load_engine(path: Path, engine: str | None = None) -> PortEngine:
    """The default is generated C where it can be built, and ONNX Runtime elsewhere."""
    if engine not in (None, *ENGINES):
        raise UserError(f"There is no engine {engine!r}. Choose {' or '.join(ENGINES)}.")
    if engine == "onnx":
        return load_onnx_engine(path)
    try:
        return NativeEngine(path)
    except NativeUnavailable as reason:
        if engine == "native":
            raise
        fallback = load_onnx_engine(path)
        if not isinstance(reason, TooLarge):
            say_once(f"Using ONNX Runtime, which gives the same audio more slowly. {reason}")
        return fallback


def load_onnx_engine(path: Path) -> PortEngine:
    from se_core.runtime.onnx_engine import OnnxEngine  # slow to import, and rarely needed

    return OnnxEngine(path)


@cache
def say_once(message: str) -> None:
    print(message, file=sys.stderr)
