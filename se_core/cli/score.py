"""`se score`"""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from se_core.cli import options
from se_core.cli.extras import require_extra
from se_core.errors import UserError


@click.command()
@click.argument("estimates", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--reference", type=options.PATH, help="The clean speech. Without it, only DNSMOS is computed."
)
@click.option("--noisy", type=options.PATH, help="The unprocessed input, to be scored alongside.")
@click.option(
    "--metrics",
    metavar="NAMES",
    help="Any of pesq, stoi, estoi, si_sdr, speech_lost, dnsmos, pesq_nb, si_sir, si_sar, "
    "ild_error and ipd_error, joined by commas. By default the first six.",
)
@click.option(
    "--reference-channels",
    metavar="NUMBERS",
    help="The microphones of an array at which the reference was taken, counted from 0 and "
    "joined by commas. By default 0, or 0,2 of four for two ears.",
)
@options.as_json
@click.option("--report", type=options.FILE, help="Write an HTML page with charts and audio.")
@click.option("--csv", type=options.FILE, help="Write every file's scores as CSV.")
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Cores to use. By default all."
)
def score(
    estimates: tuple[Path, ...],
    reference: Path | None,
    noisy: Path | None,
    metrics: str | None,
    reference_channels: str | None,
    as_json: bool,
    report: Path | None,
    csv: Path | None,
    jobs: int | None,
) -> None:
    """Score enhanced audio by PESQ, STOI, SI-SDR, DNSMOS and more.

    ESTIMATES is a folder or a file of enhanced audio. Give several to compare them.
    """
    require_extra("score", "se score")
    _check_output("--report", report, (".html", ".htm"))
    _check_output("--csv", csv, (".csv",))

    from se_core.scoring.folders import score_folders
    from se_core.scoring.table import print_notes, print_scores

    names = None if metrics is None else metrics.lower().replace("-", "_").replace(",", " ").split()
    channels = None if reference_channels is None else _numbers(reference_channels)
    scores = score_folders(_name_systems(estimates), reference, noisy, names, jobs, channels)
    if as_json:
        print(json.dumps(scores.to_json(), indent=2))
        print_notes(scores)
    else:
        print_scores(scores)
    if csv:
        scores.write_csv(csv)
    if report:
        from se_core.scoring.report import write_report

        write_report(scores, report)
    if scores.problems:
        sys.exit(1)


def _check_output(option: str, path: Path | None, suffixes: tuple[str, ...]) -> None:
    """A forgotten file name would otherwise make the next argument, a recording, the output."""
    if path and path.suffix.lower() not in suffixes:
        raise UserError(f"{option} would write {path}. Give a name that ends in {suffixes[0]}.")


def _numbers(text: str) -> list[int]:
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise UserError(f"--reference-channels is {text!r}. Give numbers from 0 up, such as 0,2.")
    return [int(word) for word in words]


def _name_systems(folders: Sequence[Path]) -> dict[str, Path]:
    """Each takes its folder's name, or as much of the path as tells it from the others."""
    from se_core.scoring.scores import NOISY

    paths = [Path(os.path.abspath(folder)) for folder in folders]  # noqa: PTH100 (keeps links' names)
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len(set(names)) == len(names) and NOISY not in names:
            return dict(zip(names, folders, strict=True))
    raise UserError(f"A folder is given twice in {', '.join(map(str, folders))}. Give each once.")
