"""Submitting a recipe's stages to Slurm as a chain of jobs."""

import logging
import math
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import submitit

from se_core.config import Config, parse_duration
from se_core.errors import INTERRUPTED_STATUS, UserError

MOST_REQUEUES = 1000
SAVE_SECONDS = 60  # how long before its time limit a job is told to save

log = logging.getLogger(__name__)


class Task:
    """One rank of a job. It runs a stage's script, and lets it save before a requeue."""

    def __init__(self, command: Sequence[str]) -> None:
        self.command = list(command)

    def __call__(self) -> None:
        # Slurm's warning goes to every process of a job, and would kill the script unsaved.
        self.child = subprocess.Popen(
            self.command, preexec_fn=lambda: signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        )
        status = self._wait(math.inf)
        if status in (INTERRUPTED_STATUS, -signal.SIGTERM):
            time.sleep(2 * SAVE_SECONDS)  # a job that fails before Slurm ends it is not requeued
        if status:
            raise UserError(f"{Path(self.command[1]).name} failed with status {status}.")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """submitit calls this on rank 0 when the job is pre-empted or runs out of time."""
        self.child.terminate()
        self._wait(SAVE_SECONDS / 2)
        return submitit.helpers.DelayedSubmission(Task(self.command))

    def _wait(self, seconds: float) -> int | None:
        """Polls, because Popen.wait holds a lock that a signal handler could not take."""
        end = time.monotonic() + seconds
        while self.child.poll() is None and time.monotonic() < end:
            time.sleep(0.1)
        return self.child.returncode


def submit(
    scripts: Mapping[int, Path], arguments: Sequence[str], config: Config, exp: Path
) -> None:
    """Each job starts when the one before it has succeeded, and skips itself if up to date."""
    if shutil.which("sbatch") is None:
        raise UserError("launcher=slurm needs Slurm's sbatch. Run it on the cluster's login node.")
    job_list = exp / ".stages" / "slurm_jobs"
    _refuse_if_queued(job_list, exp)

    submitted: list[str] = []
    for number, script in scripts.items():
        command = [sys.executable, str(script), *arguments]
        tasks = config.slurm.prepare_tasks
        shares = [[*command, f"data.tasks={tasks}", f"data.task={task}"] for task in range(tasks)]
        for commands in [shares, [command]] if number == 1 and tasks > 1 else [[command]]:
            executor = _executor(config, exp, number, script, after=submitted[-1:])
            jobs = executor.submit_array([Task(command) for command in commands])
            submitted.append(jobs[0].job_id.partition("_")[0])
            job_list.write_text(" ".join(submitted))
            log.info("== %s: job %s", script.stem, submitted[-1])
    log.info("Follow them with squeue. Their logs go to %s.", exp / "slurm")


def _executor(
    config: Config, exp: Path, number: int, script: Path, after: Sequence[str]
) -> submitit.SlurmExecutor:
    slurm, trains = config.slurm, number in config.slurm.training_stages
    train = config.server if number == 2 and config.server.model else config.train
    options: dict[str, object] = {"requeue": True, "kill-on-invalid-dep": "yes", **slurm.options}
    if after:
        options["dependency"] = f"afterok:{after[0]}"
    if trains and slurm.gpus:
        options["gpus-per-node"] = train.devices
    executor = submitit.SlurmExecutor(exp / "slurm", max_num_timeout=MOST_REQUEUES)
    executor.update_parameters(
        job_name=script.stem,
        partition=slurm.partition,
        time=math.ceil(parse_duration(slurm.time) / 60),
        nodes=train.nodes if trains else 1,
        ntasks_per_node=train.devices if trains else 1,
        cpus_per_task=slurm.cpus,
        mem=slurm.memory,
        signal_delay_s=SAVE_SECONDS,
        srun_args=["--kill-on-bad-exit"],
        additional_parameters=options,
    )
    return executor


def _refuse_if_queued(job_list: Path, exp: Path) -> None:
    if not job_list.exists():
        return
    queue = subprocess.check_output(["squeue", "--noheader", "--format=%F"], text=True)
    if waiting := sorted(set(queue.split()) & set(job_list.read_text().split())):
        raise UserError(
            f"The jobs {' '.join(waiting)} of another run are using {exp}. "
            "Wait for them, cancel them with scancel, or choose another folder with --exp."
        )
