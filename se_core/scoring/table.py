"""Scores as text: the cells and notes that the terminal and the report share, and the terminal."""

from dataclasses import dataclass, replace

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from se_core.scoring.metrics import METRICS
from se_core.scoring.scores import NOISY, FileScores, Scores, Summary, printable

# Files are named for lost speech from this percentage on.
NOTABLE_LOSS = 5
STYLES = {"better": "green", "worse": "red", "": ""}


@dataclass(frozen=True)
class Cell:
    mean: str
    margin: str
    missing: int
    # "better" or "worse" for a difference whose interval leaves out zero.
    verdict: str = ""


def number(value: float | None, metric: str, signed: bool = False) -> str:
    return "n/a" if value is None else f"{value:{'+' if signed else ''}z.{METRICS[metric].digits}f}"


def cell(summary: Summary, metric: str, is_difference: bool = False) -> Cell:
    mean = number(summary.mean, metric, signed=is_difference)
    if summary.low is None or summary.high is None:
        return Cell(mean, "", summary.missing)
    margin = "±" + number((summary.high - summary.low) / 2, metric)
    if not is_difference or summary.low <= 0 <= summary.high:
        return Cell(mean, margin, summary.missing)
    is_better = (summary.low > 0) == METRICS[metric].higher_is_better
    return Cell(mean, margin, summary.missing, "better" if is_better else "worse")


def cells(scores: Scores, system: str, against: str | None = None) -> list[Cell]:
    """One for each metric."""
    found = []
    for metric in scores.metrics:
        summary = scores.summary(system, metric, against)
        if metric == "si_sar" and NOISY in (system, against):
            summary = replace(summary, missing=0)  # the input has no artefacts, so none is missing
        found.append(cell(summary, metric, is_difference=against is not None))
    return found


def most_speech_lost(scores: Scores, system: str, count: int) -> list[tuple[float, FileScores]]:
    """The worst files first."""
    ranked = scores.ranked(system, "speech_lost") if "speech_lost" in scores.metrics else []
    return [(lost, file) for lost, file in ranked[::-1][:count] if lost >= NOTABLE_LOSS]


def notes(scores: Scores) -> list[str]:
    """What a reader must know before trusting the table."""
    lines = [f"Not scored: {problem}" for problem in scores.problems]
    lines += [f"Unpaired, so left out: {path}" for path in scores.unpaired]
    for system in scores.systems:
        delays = [file.delays_ms[system] for file in scores.files if system in file.delays_ms]
        if delays:
            span = " to ".join(f"{delay:.1f}" for delay in sorted({min(delays), max(delays)}))
            lines.append(
                f"{system} lags the reference by {span} ms in {count_files(len(delays))}. "
                "That delay was taken out before scoring."
            )
    return [printable(line) for line in lines]


def count_files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def print_notes(scores: Scores) -> None:
    console = Console(stderr=True, soft_wrap=True)
    for line in notes(scores):
        console.print(Text(line, "yellow"))


def print_scores(scores: Scores) -> None:
    """The table goes to standard output and the notes to standard error."""
    console = Console()
    columns = {printable(system): cells(scores, system) for system in scores.systems}
    differences = {
        printable(f"{system} - {against}"): cells(scores, system, against)
        for system, against in scores.comparisons
    }
    if _fits(console, _table(scores, columns | differences)):
        console.print(_table(scores, columns | differences))
    else:
        _print_in_parts(console, scores, columns)
        _print_in_parts(console, scores, differences)
    for ear, alone in scores.by_ear().items():
        columns = {printable(system): cells(alone, system) for system in alone.systems}
        _print_in_parts(console, alone, columns, f"{ear.capitalize()} channel")
    if len(scores.files) > 1:
        console.print(Text(" Means with 95 % intervals. Differences are paired by file.", "dim"))
    for system in scores.enhancers:
        if worst := most_speech_lost(scores, system, count=3):
            files = ", ".join(f"{file.name} ({lost:.0f} %)" for lost, file in worst)
            console.print(
                Text(printable(f" Most speech lost by {system}: {files}")), soft_wrap=True
            )
    print_notes(scores)


def _print_in_parts(
    console: Console, scores: Scores, columns: dict[str, list[Cell]], corner: str | None = None
) -> None:
    """As many tables as it takes to fit the columns into the terminal."""
    part: dict[str, list[Cell]] = {}
    for heading, column in columns.items():
        if part and not _fits(console, _table(scores, part | {heading: column}, corner)):
            console.print(_table(scores, part, corner))
            part = {}
        part[heading] = column
    if part:
        console.print(_table(scores, part, corner))


def _fits(console: Console, table: Table) -> bool:
    unlimited = console.options.update_width(10_000)
    return console.measure(table, options=unlimited).maximum <= console.width


def _table(scores: Scores, columns: dict[str, list[Cell]], corner: str | None = None) -> Table:
    """Metrics run down the page, since nine of them do not fit across a terminal."""
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(corner or count_files(len(scores.files)), no_wrap=True)
    for heading in columns:
        table.add_column(Text(heading), justify="right", overflow="fold")
    for metric, *row in zip(scores.metrics, *columns.values(), strict=True):
        table.add_row(METRICS[metric].label, *map(_text, row))
    return table


def _text(cell: Cell) -> Text:
    text = Text.assemble((cell.mean, STYLES[cell.verdict]))
    if cell.margin:
        text.append(f" {cell.margin}", "dim")
    if cell.missing:
        text.append(f"\n{cell.missing} missing", "yellow")
    return text
