"""Tiny real-time speech enhancement, from a paper to a device."""

from importlib import import_module
from typing import TYPE_CHECKING

from se_core.errors import UserError

if TYPE_CHECKING:
    from se_core.runtime.ear import Ear
    from se_core.runtime.enhancer import Enhancer
    from se_core.runtime.stream import Stream

__all__ = ["Ear", "Enhancer", "Stream", "UserError"]

_MODULES = {name: f"se_core.runtime.{name.lower()}" for name in ("Ear", "Enhancer", "Stream")}


def __getattr__(name: str) -> object:
    """Import the runtime on first use, so that `se --help` and training do not wait for it."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
