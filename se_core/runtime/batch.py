"""Enhancing files, pipes and folders in bounded memory, without putting any file at risk."""

import sys
from collections import Counter
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from math import log10
from pathlib import Path
from threading import Event

import numpy as np
import soundfile

from se_core.errors import UserError
from se_core.runtime.audio import Source, find_audio, open_audio
from se_core.runtime.audio.reading import open_stream
from se_core.runtime.audio.writing import FORMATS, Writer, create_audio, find_format, stream_wav
from se_core.runtime.engine import Samples
from se_core.runtime.enhancer import Enhancer
from se_core.runtime.stream import Boosting, output_channels

PIPE = Path("-")


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path


@dataclass(frozen=True)
class Outcome:
    error: str = ""  # why there is no output
    note: str = ""  # what the user should know about the output
    boosting: Boosting | None = None


class CancelledError(Exception):
    """Unwinds a job, so that its partial output is removed."""


def plan(input: Path, output: Path, into_folder: bool, suffix: str | None) -> list[Job]:
    """Pair each input file with its output. In a folder, `suffix` replaces the files' own."""
    if suffix:
        find_format(suffix, f"--format {suffix}")
    if input != PIPE and input.is_dir():
        jobs = _plan_folder(input, output, suffix)
    elif output != PIPE and (into_folder or output.is_dir()):
        if input == PIPE:
            raise UserError(f"{output} is a folder, and a pipe has no name. Name the output file.")
        jobs = [Job(input, output / _writable_name(Path(input.name), suffix))]
    else:
        if suffix and suffix != (".wav" if output == PIPE else output.suffix.lower()):
            raise UserError(f"--format asks for {suffix}, and {output} is not that. Leave it out.")
        jobs = [Job(input, output)]

    inputs = {_identity(job.input) for job in jobs} - {None}
    for job in jobs:
        if _identity(job.output) in inputs:
            raise UserError(
                f"{job.output} is an input, and those are never replaced. Choose another output."
            )
    return jobs


def _plan_folder(input: Path, output: Path, suffix: str | None) -> list[Job]:
    if output == PIPE or (output.exists() and not output.is_dir()) or _looks_like_audio(output):
        raise UserError(f"{input} is a folder, and {output} is not. Give an output folder.")
    names = [path.relative_to(input) for path in find_audio(input)]
    if input.resolve() in output.resolve().parents:  # earlier results are not input
        inside = output.resolve().relative_to(input.resolve())
        names = [name for name in names if not name.is_relative_to(inside)]
    if not names:
        raise UserError(f"{input} holds no audio or video files. Check the path.")

    targets = {name: _writable_name(name, suffix) for name in names}
    # memo.amr and memo.wav would both become memo.wav, so the first becomes memo.amr.wav.
    claims = Counter(str(target).casefold() for target in targets.values())
    for name, target in targets.items():
        if target != name and claims[str(target).casefold()] > 1:
            targets[name] = name.with_name(name.name + target.suffix)
    for target, count in Counter(targets.values()).items():
        if count > 1:
            raise UserError(f"{count} files would all become {output / target}. Rename one.")
    return [Job(input / name, output / target) for name, target in targets.items()]


def _looks_like_audio(path: Path) -> bool:
    return path.suffix.lower() in FORMATS and not path.is_dir()


def _writable_name(name: Path, suffix: str | None) -> Path:
    if name.suffix.lower() == suffix or (not suffix and name.suffix.lower() in FORMATS):
        return name
    return name.with_suffix(suffix or ".wav")


def _identity(path: Path) -> tuple[int, int] | None:
    """Equal for two names of one file, through links or letter case."""
    if path == PIPE or not path.is_file():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


class Batch:
    """Runs jobs. `on_progress` is told each further share of a job that is done; a job makes 1."""

    def __init__(
        self, enhancer: Enhancer, overwrite: bool, on_progress: Callable[[float], object]
    ) -> None:
        self._enhancer, self._overwrite, self._on_progress = enhancer, overwrite, on_progress
        self._cancelled = Event()
        self._has_spare_thread = False

    def run(self, jobs: list[Job], threads: int) -> Generator[Outcome, None, None]:
        """Yield each job's outcome, in order. Closing the iterator stops the work."""
        _keep_freed_memory()
        if len(jobs) == 1:  # a thread that waits on a pipe could not be interrupted
            self._has_spare_thread = threads > 1
            yield self._attempt(jobs[0])
            return
        pool = ThreadPoolExecutor(threads)
        try:
            yield from pool.map(self._attempt, jobs)
        finally:
            self._cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _attempt(self, job: Job) -> Outcome:
        reported = 0.0

        def report(share: float) -> None:
            nonlocal reported
            self._on_progress(share - reported)
            reported = share

        try:
            return self._enhance(job, report)
        except UserError as error:
            return Outcome(error=str(error))
        except BrokenPipeError:
            raise  # the reader has had enough, which needs no message
        except (OSError, soundfile.LibsndfileError) as error:
            reason = getattr(error, "strerror", None) or error
            return Outcome(
                error=f"{job.output} cannot be written ({reason}). "
                "Check the free space and the permissions."
            )
        finally:
            report(1)

    def _enhance(self, job: Job, report: Callable[[float], None]) -> Outcome:
        if job.output != PIPE and job.output.is_file() and not self._overwrite:
            raise UserError(f"{job.output} exists. Choose another name, or pass --overwrite.")
        with ExitStack() as stack:
            source = _open_input(job, stack)
            channels = output_channels(self._enhancer.info, source.channels, source.name)
            writer = _open_output(job, source, channels, stack)
            if self._has_spare_thread and not _is_stream(job.output):
                stack.enter_context(writer.in_background())
            stream = self._enhancer.stream(source.rate, wait=True)
            for block in source.blocks:
                if self._cancelled.is_set():
                    raise CancelledError
                writer.write(self._checked(stream.process(block), source))
                report(source.share_read())
            writer.write(self._checked(stream.flush(), source))

        if not writer.limiter.highest_peak:
            return Outcome(boosting=stream.boosting)
        return Outcome(
            note=f"{job.output}: peaks up to {20 * log10(writer.limiter.highest_peak):.2f} dB "
            "above full scale were turned down so that they do not clip.",
            boosting=stream.boosting,
        )

    def _checked(self, enhanced: Samples, source: Source) -> Samples:
        if not np.isfinite(enhanced).all():
            raise UserError(
                f"{self._enhancer.info.name} gives NaN on {source.name}. "
                "The model is faulty: export it again, or use another."
            )
        return enhanced


def _keep_freed_memory() -> None:
    """glibc would hand each file's arrays back to the system, and threads then queue for pages.

    Once it has freed a large array, it keeps up to twice that much for reuse. See mallopt(3).
    """
    np.empty(16 << 20, np.uint8)


def _open_input(job: Job, stack: ExitStack) -> Source:
    if job.input != PIPE:
        return stack.enter_context(open_audio(job.input))
    if sys.stdin.isatty():
        raise UserError("The input is -, and nothing is piped in. Give a file, or pipe WAV in.")
    stream = stack.enter_context(open(sys.stdin.fileno(), "rb", closefd=False))  # noqa: SIM115
    return stack.enter_context(open_stream(stream, "Standard input"))


def _is_stream(path: Path) -> bool:
    return path == PIPE or path.is_fifo() or path.is_char_device()


def _open_output(job: Job, source: Source, channels: int, stack: ExitStack) -> Writer:
    if job.output == PIPE:
        if sys.stdout.isatty():
            raise UserError("The output is -, which is a terminal. Give a file, or add a pipe.")
        return stream_wav(sys.stdout.buffer, source, channels)
    if _is_stream(job.output):  # renaming would replace it
        return stream_wav(stack.enter_context(job.output.open("wb")), source, channels)
    original = job.input if job.input != PIPE and not source.container else None
    return stack.enter_context(create_audio(job.output, source, channels, original))
