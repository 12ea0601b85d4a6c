"""Telling users which extra to install, instead of showing them an ImportError."""

from importlib.util import find_spec

from se_core.errors import UserError

SCORE = ("jinja2", "joblib", "matplotlib", "pesq", "scipy", "soxr", "speechmos")
MODULES = {"score": SCORE, "train": ("torch", "lightning", "omegaconf", "webdataset", "numba")}


def require_extra(extra: str, command: str) -> None:
    if absent := [module for module in MODULES[extra] if find_spec(module) is None]:
        raise UserError(
            f"`{command}` needs the {extra} extra, and {', '.join(absent)} cannot be found. "
            f'In a checkout of se-core, run: pip install ".[{extra}]"'
        )
