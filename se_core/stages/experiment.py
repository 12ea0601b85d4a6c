"""The experiment folder: its default name, and the lock that keeps a second run out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from se_core.errors import UserError


def experiment_folder(recipe: Path, confs: Sequence[str], exp: Path | None) -> Path:
    """`exp`, or else exp/RECIPE-CONF in the working folder."""
    name = "-".join([recipe.name, *(Path(conf).stem for conf in confs or ["demo"])])
    return (exp or Path("exp", name)).expanduser().resolve()


@contextmanager
def locked(exp: Path, name: str, wait_seconds: float) -> Iterator[None]:
    lock = filelock.FileLock(exp / ".stages" / f"{name}.lock", timeout=wait_seconds)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise UserError(
            f"Another run is using {exp}. Wait for it, or choose another folder with --exp."
        ) from error
    try:
        yield
    finally:
        lock.release()
