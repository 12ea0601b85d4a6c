"""Fill in the score tables of Markdown pages. docs/scoring.md explains how to ask for one.

python tools/write_tables.py [PAGE ...]
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import yaml

from se_core import pretrained
from se_core.errors import UserError
from se_core.scoring.metrics import METRICS
from se_core.scoring.scores import NOISY, Summary
from se_core.scoring.table import cell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("recipes/*/README.md"))]
TABLE = re.compile(r"^<!-- table\n(.*?)-->\n.*?^<!-- /table -->", re.DOTALL | re.MULTILINE)
COSTS = {  # heading and format
    "parameters": ("Parameters", "{:,}"),
    "mmac_per_second": ("MMAC/s", "{:.1f}"),
    "latency_ms": ("Latency (ms)", "{:.0f}"),
    "size_kb": ("File (KB)", "{:.0f}"),
    "steps": ("Steps", "{:,}"),
    "hours_seen": ("Hours heard", "{:,.0f}"),
}

Json = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """One system in one file of kept scores."""

    scores: Json
    system: str

    @classmethod
    def find(cls, source: str, folder: Path) -> "Result":
        """FILE/SYSTEM, or FILE for its first system. FILE is in results/, or a shipped model."""
        name, _, system = source.partition("/")
        path = folder / "results" / f"{name}.json"
        if not path.exists() and name not in pretrained.names():
            raise UserError(f"{name} is neither {path} nor a shipped model. Keep its scores first.")
        path = path if path.exists() else pretrained.locate(name, "scores.json")
        scores = json.loads(path.read_bytes())
        enhancers = [known for known in scores["systems"] if known != NOISY]
        if system not in ("", *scores["systems"]):
            raise UserError(f"{path} has no system {system!r}. Choose from {enhancers}.")
        return cls(scores, system or enhancers[0])

    def test_set(self, name: str) -> Json:
        """The main one has no name. One that was not scored is empty."""
        return dict(self.scores["more_tests"].get(name, {}) if name else self.scores)


def score_cell(result: Result, column: str, ears: bool = False, intervals: bool = False) -> str:
    """Empty where the system was not scored in that way."""
    if column in COSTS:
        cost = result.scores["costs"].get(result.system, {}).get(column)
        return "" if cost is None else COSTS[column][1].format(cost)
    test, _, metric = column.rpartition("/")
    scores = result.test_set(test)
    if metric not in scores.get("systems", {}).get(result.system, {}):
        return ""
    has_sides = ears and scores["by_ear"] and not METRICS[metric].compares_ears
    groups = scores["by_ear"].values() if has_sides else [scores]
    summaries = [Summary(**group["systems"][result.system][metric]) for group in groups]
    if all(summary.mean is None for summary in summaries):
        return ""
    return " / ".join(number(summary, metric, intervals) for summary in summaries)


def difference_cell(result: Result, against: Result, column: str) -> str:
    """Paired by file, also between two experiments."""
    test, _, metric = column.rpartition("/")
    sides = [side.test_set(test).get("values", {}) for side in (result, against)]
    ours, theirs = sides[0].get(result.system, {}), sides[1].get(against.system, {})
    if metric not in ours or metric not in theirs:
        return ""
    if sides[0][NOISY][metric] != sides[1][NOISY][metric]:
        raise UserError(
            f"{result.system} and {against.system} met different test pairs, so they cannot be "
            "compared by file. Score both on one set."
        )
    pairs = zip(ours[metric], theirs[metric], strict=True)
    summary = Summary.of([a - b for a, b in pairs if a is not None and b is not None])
    return number(summary, metric, intervals=True, signed=True) if summary.count else ""


def number(summary: Summary, metric: str, intervals: bool, signed: bool = False) -> str:
    shown = cell(summary, metric, signed)
    parts = [shown.mean, shown.margin if intervals else ""]
    parts += [f"({shown.missing} missing)"] if shown.missing else []
    return " ".join(filter(None, parts))


def heading(column: str) -> str:
    if column in COSTS:
        return COSTS[column][0]
    test, _, metric = column.rpartition("/")
    return f"{METRICS[metric].label}, {test}" if test else METRICS[metric].label


def markdown(headings: list[str], rows: dict[str, list[str]]) -> str:
    """The first heading stands over the rows' labels."""
    lines = [headings, ["---", *["---:"] * (len(headings) - 1)]]
    lines += [[label, *cells] for label, cells in rows.items()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def table(folder: Path, columns: list[str], rows: Json, show: Sequence[str] = ()) -> str:
    ears, intervals = "ears" in show, "intervals" in show

    def cells(source: str | list[str]) -> list[str]:
        if isinstance(source, list):  # someone else's figures, as they were printed
            return source + [""] * (len(columns) - len(source))
        result, *others = (Result.find(side, folder) for side in source.split(" - "))
        if others:
            return [difference_cell(result, others[0], column) for column in columns]
        return [score_cell(result, column, ears, intervals) for column in columns]

    return markdown(["", *map(heading, columns)], {label: cells(x) for label, x in rows.items()})


def filled_in(page: Path) -> str:
    def fill(found: re.Match[str]) -> str:
        # This loader leaves 0.850 as it is written.
        request = yaml.load(found[1], yaml.BaseLoader)
        body = table(page.parent, **request)
        return f"<!-- table\n{found[1]}-->\n{body}<!-- /table -->"

    return TABLE.sub(fill, page.read_text(encoding="utf-8"))


@click.command(help=__doc__)
@click.argument("pages", nargs=-1, type=click.Path(path_type=Path))
def main(pages: tuple[Path, ...]) -> None:
    for page in pages or PAGES:
        page.write_text(filled_in(page), encoding="utf-8")


if __name__ == "__main__":
    main()
