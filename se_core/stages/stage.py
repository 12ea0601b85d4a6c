"""The decorator that turns a function into a numbered stage with a command line."""

import argparse
import inspect
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from se_core.config import Config
from se_core.errors import UserError
from se_core.stages import keeping
from se_core.stages.experiment import experiment_folder, locked
from se_core.stages.records import Needs, Record, files_below
from se_core.stages.settings import load_config
from se_core.terminal import show_messages

RUNNER_VARIABLE = "SE_CORE_RUNNER"
GRACE_SECONDS = 5
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")

Work = Callable[[Config, Path], None]

log = logging.getLogger(__name__)


def stage(
    *,
    settings: Sequence[str] = (),
    sources: Sequence[str] = (),
    reads: Sequence[str] = (),
    writes: Sequence[str],
    local_code: bool = False,
    keeps: str | None = None,
) -> Callable[[Work], "Stage"]:
    """Declare what `work(config, exp)` depends on, so that it runs only when that has changed.

    `Needs` explains the arguments. `keeps` names a folder that took long to make: when the
    stage must start afresh, that folder is renamed instead of overwritten.
    """
    needs = Needs(settings, sources, reads, writes, local_code)
    return lambda work: Stage(work, Path(inspect.getfile(work)).resolve(), needs, keeps)


@dataclass(frozen=True)
class Stage:
    work: Work
    script: Path
    needs: Needs
    keeps: str | None

    def __call__(self) -> None:
        """Run with the arguments on the command line."""
        parser = argparse.ArgumentParser(description=inspect.getdoc(self.work))
        parser.add_argument("--conf", action="append", default=[], help="a config's name or file")
        parser.add_argument("--exp", type=Path, help="the experiment folder")
        parser.add_argument("overrides", nargs="*", metavar="key=value")
        arguments = parser.parse_intermixed_args()
        show_messages()
        if RUNNER_VARIABLE in os.environ:
            _end_with_parent()
        recipe = self.script.parent
        try:
            config = load_config(recipe, arguments.conf, arguments.overrides)
            self.run(config, experiment_folder(recipe, arguments.conf, arguments.exp))
        except (UserError, OSError) as error:
            sys.exit(f"error: {error}")

    def run(self, config: Config, exp: Path) -> None:
        self._check_inputs(exp)
        if any(os.environ.get(name, "0") != "0" for name in RANK_VARIABLES):
            self._follow(config, exp)
            return
        self._claim(config, exp)
        if "data" in self.needs.settings and config.data.tasks > 1:
            self.work(config, exp)  # one task of many, which a last plain run gathers
            return
        # The processes of a killed run take a few seconds to let go.
        with locked(exp, "stage", wait_seconds=2 * GRACE_SECONDS):
            self._lead(config, exp)

    def _check_inputs(self, exp: Path) -> None:
        unfinished = Record.unfinished_outputs(exp)
        for pattern in self.needs.reads:
            found = list(exp.glob(pattern))
            if not found:
                raise UserError(
                    f"{exp / pattern} is missing. Run the stages before this one first."
                )
            for output, writer in unfinished.items():
                if any(path.is_relative_to(output) for path in found):
                    raise UserError(f"{writer} did not finish {output}. Run that stage first.")

    def _claim(self, config: Config, exp: Path) -> None:
        """Refuse to replace files that this stage did not write, or that it is to read."""
        own = [exp / name for name in (*self.needs.writes, self.keeps) if name]
        existing = [path for path in own if path.exists()]
        if Record.read(self.script, exp) is None:
            if existing:
                raise UserError(
                    f"{existing[0]} exists, and {self.script.name} did not write it. "
                    "Move it away, or choose another folder with --exp."
                )
            Record(self.needs, {}, finished=False).write(self.script, exp)

        for key, paths in self.needs.source_paths(config).items():
            if any(path.is_relative_to(folder) for path in paths for folder in own):
                raise UserError(
                    f"{key} lies where {self.script.name} writes. "
                    "Copy it elsewhere, or choose another folder with --exp."
                )

    def _lead(self, config: Config, exp: Path) -> None:
        fingerprint = self.needs.fingerprint(self.script, config, exp)
        record = Record.read(self.script, exp)
        assert record is not None
        changes = record.changes(fingerprint)
        if record.is_whole(exp) and not changes:
            log.info("%s is up to date.", self.script.name)
            return
        if changes and record.fingerprint:
            log.info("Running again, because of a change in %s.", ", ".join(changes[:5]))
        if self.keeps:
            if changes or record.finished:
                keeping.set_aside(exp / self.keeps)
            if changes:
                keeping.bring_back(exp / self.keeps, fingerprint)
            keeping.label(exp / self.keeps, fingerprint)

        Record(self.needs, fingerprint, finished=False).write(self.script, exp)
        self.work(config, exp)
        written = [file for name in self.needs.writes for file in files_below(exp / name)]
        outputs = [file.relative_to(exp).as_posix() for file in written]
        Record(self.needs, fingerprint, True, outputs).write(self.script, exp)

    def _follow(self, config: Config, exp: Path) -> None:
        """A rank other than the first waits until that one has made the folder ready."""
        fingerprint = self.needs.fingerprint(self.script, config, exp)
        for _ in range(600):
            record = Record.read(self.script, exp)
            if record and not record.changes(fingerprint):
                if record.is_whole(exp):
                    return
                if not record.finished:
                    self.work(config, exp)
                    return
            time.sleep(0.5)
        raise UserError(
            f"Rank 0 did not start in {exp}. All ranks need the same folder and settings."
        )


def _end_with_parent() -> None:
    """A stage must not live on, holding the lock, after its runner or first rank was killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)  # training saves on this
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
