"""Running a recipe's numbered scripts in order, each as a process of its own."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from se_core.config import Config
from se_core.errors import UserError
from se_core.stages import slurm
from se_core.stages.experiment import experiment_folder, locked
from se_core.stages.records import Record
from se_core.stages.settings import load_config
from se_core.stages.stage import RUNNER_VARIABLE

PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
BUILT_IN = PACKAGE / "recipes" if (PACKAGE / "recipes").is_dir() else PACKAGE.parent / "recipes"

log = logging.getLogger(__name__)


def scripts_of(recipe: Path) -> dict[int, Path]:
    return {int(path.name[:2]): path for path in sorted(recipe.glob("[0-9][0-9]_*.py"))}


def find_recipe(name: str) -> Path:
    """A built-in recipe by its name, or else a folder with numbered scripts."""
    built_in = {path.name: path for path in BUILT_IN.iterdir() if scripts_of(path)}
    recipe = built_in.get(name, Path(name).expanduser().resolve())
    if not scripts_of(recipe):
        raise UserError(
            f"{name} is neither a built-in recipe ({', '.join(sorted(built_in))}) "
            "nor a folder with numbered scripts such as 01_prepare.py."
        )
    return recipe


def run_recipe(
    recipe: Path,
    confs: Sequence[str] = (),
    overrides: Sequence[str] = (),
    exp: Path | None = None,
    first: int = 0,
    last: int = 99,
) -> Path:
    """Run the stages from `first` to `last` that are not up to date. Returns the folder."""
    config = load_config(recipe, confs, overrides)
    exp = experiment_folder(recipe, confs, exp)
    scripts = {
        number: path for number, path in scripts_of(recipe).items() if first <= number <= last
    }
    if not scripts:
        numbers = ", ".join(map(str, scripts_of(recipe)))
        raise UserError(f"No stage lies from {first} to {last}. The stages are {numbers}.")

    arguments = [f"--exp={exp}", *(f"--conf={conf}" for conf in confs), *overrides]
    with locked(exp, "runner", wait_seconds=1):
        if config.launcher == "slurm":
            slurm.submit(scripts, arguments, config, exp)
            return exp
        for script in scripts.values():
            if _is_up_to_date(script, config, exp):
                log.info("== %s: up to date", script.stem)
            else:
                _run_script(script, arguments)
    return exp


def _is_up_to_date(script: Path, config: Config, exp: Path) -> bool:
    record = Record.read(script, exp)
    if record is None or not record.is_whole(exp):
        return False
    return not record.changes(record.needs.fingerprint(script, config, exp))


def _run_script(script: Path, arguments: Sequence[str]) -> None:
    """In a process of its own, because Lightning starts more ranks by repeating the command."""
    log.info("== %s", script.stem)
    started = time.monotonic()
    environment = {**os.environ, RUNNER_VARIABLE: "1"}
    status = subprocess.call([sys.executable, script, *arguments], env=environment)
    if status:
        raise UserError(
            f"{script.name} failed with status {status}. The same command continues from there."
        )
    log.info("== %s: done in %.0f s", script.stem, time.monotonic() - started)
