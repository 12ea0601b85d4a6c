"""`se enhance`: files, folders and pipes."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from se_core.cli import options

MAX_DEFAULT_JOBS = 8  # more would mostly wait for the disk and for Python's lock


@click.command()
@click.argument("input", metavar="IN", type=options.PATH)
@click.argument("output", metavar="OUT")
@options.enhancing_model
@options.limit_db
@click.option(
    "--separate-channels", is_flag=True, help="Channels are unrelated tracks, not one image."
)
@options.engine
@options.server
@click.option(
    "--format", metavar="SUFFIX", help="Write a folder's files as wav, flac, mp3 and so on."
)
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Threads, which take a file each. By default one a core, up to 8.",
)
def enhance(
    input: Path,
    output: str,
    model: str | None,
    limit_db: float | None,
    separate_channels: bool,
    engine: str | None,
    server: str | None,
    format: str | None,
    overwrite: bool,
    jobs: int | None,
) -> None:
    """Remove the noise from recordings of speech.

    IN and OUT are files, folders, or - for a WAV pipe. A file's suffix chooses its format.
    """
    # The threads go to whole files. NumPy's own would only spin, and it reads this on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from se_core.runtime.batch import Batch, plan
    from se_core.runtime.enhancer import Enhancer
    from se_core.runtime.stream import Boosting

    # As with Ctrl-C, unwinding removes the partial output.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    suffix = format and f".{format.lstrip('.').lower()}"
    planned = plan(input, Path(output), output.endswith(("/", os.sep)), suffix)
    enhancer = Enhancer.load(
        model, engine=engine, limit_db=limit_db, separate_channels=separate_channels, server=server
    )
    threads = jobs or min(os.cpu_count() or 1, MAX_DEFAULT_JOBS)

    failed, boosting = 0, Boosting()
    with (
        _progress_bar(len(planned)) as advance,
        closing(Batch(enhancer, overwrite, advance).run(planned, threads)) as outcomes,
    ):
        for outcome in outcomes:
            if outcome.error:
                failed += 1
                print(f"error: {outcome.error}", file=sys.stderr)
            if outcome.note:
                print(f"note: {outcome.note}", file=sys.stderr)
            if outcome.boosting:
                boosting.frames += outcome.boosting.frames
                boosting.boosted += outcome.boosting.boosted
    if boosting.frames:
        print(boosting, file=sys.stderr)
    if input.is_dir():
        done = len(planned) - failed
        print(f"Enhanced {done} of {len(planned)} files into {output}", file=sys.stderr)
    if failed:
        sys.exit(1)


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the bar. Only a terminal gets one."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    with Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,  # it may carry the audio
    ) as progress:
        task = progress.add_task("Enhancing", total=total)
        yield lambda share: progress.advance(task, share)
