"""Messages and progress bars of long jobs."""

import logging
from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")


def show_messages() -> None:
    """Print what se_core logs. Only programs call this; the library leaves logging alone."""
    logger = logging.getLogger("se_core")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False


def track(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    """A progress bar that shows in a terminal and stays out of log files."""
    console = Console(stderr=True)
    return rich.progress.track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )
