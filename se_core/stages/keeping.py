"""Folders that took long to make. They are renamed instead of overwritten, and can come back."""

import itertools
import json
import logging
import shutil
from pathlib import Path
from typing import Any

from se_core.files import write_json
from se_core.stages.records import files_below

LABEL = ".fingerprint.json"
TRAINED = ".trained"

log = logging.getLogger(__name__)


def mark_as_trained(folder: Path) -> None:
    """Its weights are then kept even if the checkpoint and the logs are deleted to save room."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TRAINED).touch()


def set_aside(folder: Path) -> None:
    """Weights that were only passed through, or rounded, need no keeping."""
    suffixes = {file.suffix for file in files_below(folder)}
    has_trained_weights = ".safetensors" in suffixes and (folder / TRAINED).exists()
    if not (has_trained_weights or suffixes & {".ckpt", ".csv"}):
        return
    names = (folder.with_name(f"{folder.name}.{number}") for number in itertools.count(1))
    kept = folder.rename(next(name for name in names if not name.exists()))
    log.warning("The earlier training is kept in %s.", kept)


def bring_back(folder: Path, fingerprint: dict[str, Any]) -> None:
    """Return to a run that was set aside, say for a typo, if it had the present settings."""
    for found in sorted(folder.parent.glob(f"{folder.name}.*/{LABEL}")):
        if json.loads(found.read_bytes()) == fingerprint:
            shutil.rmtree(folder, ignore_errors=True)  # `set_aside` found nothing to keep there
            found.parent.rename(folder)
            log.info("%s had these settings, so it goes on as %s.", found.parent, folder.name)
            return


def label(folder: Path, fingerprint: dict[str, Any]) -> None:
    write_json(folder / LABEL, fingerprint)
