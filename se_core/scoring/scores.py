"""The scores of a set of files, what follows from them, and their stored forms."""

import csv
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from se_core.files import replacing, write_json
from se_core.scoring.metrics import METRICS, Values

FORMAT_VERSION = 1
# The unprocessed input is scored like a system, under this name.
NOISY = "noisy"
EARS = ("left", "right")
GROUP_DB = 5
# The outermost groups take in everything beyond them, such as the SNR of clean input.
GROUP_RANGE_DB = {"snr_db": (-20, 40), "level_db": (-70, 0)}

Condition = Literal["snr_db", "level_db"]


@dataclass(frozen=True)
class Summary:
    """A mean with its 95 % interval (Student's t), over `count` files that have a value."""

    mean: float | None
    low: float | None
    high: float | None
    count: int
    missing: int

    @classmethod
    def of(cls, values: list[float | None]) -> "Summary":
        found = [value for value in values if value is not None]
        count, missing = len(found), len(values) - len(found)
        if count < 2:
            return cls(found[0] if found else None, None, None, count, missing)
        mean = float(np.mean(found))
        margin = float(stdtrit(count - 1, 0.975) * np.std(found, ddof=1) / math.sqrt(count))
        return cls(mean, mean - margin, mean + margin, count, missing)


@dataclass
class FileScores:
    """One recording. Its level and SNR are those of the input."""

    name: str
    paths: dict[str, Path]  # by system
    reference: Path | None
    level_db: float | None = None
    snr_db: float | None = None
    systems: dict[str, Values] = field(default_factory=dict)
    ears: dict[str, list[Values]] = field(default_factory=dict)  # by system, if it has two channels
    delays_ms: dict[str, float] = field(default_factory=dict)  # taken out before scoring
    problems: list[str] = field(default_factory=list)

    def value(self, system: str, metric: str, against: str | None = None) -> float | None:
        """A score, or its difference from that of another system."""
        value = self.systems[system][metric]
        other = self.systems[against][metric] if against else 0
        return None if value is None or other is None else value - other


@dataclass(frozen=True)
class Scores:
    systems: list[str]  # NOISY comes first, where it was given
    metrics: list[str]
    files: list[FileScores]
    unpaired: list[Path]
    reference_channels: Sequence[int] | None = None  # of an array, where they were chosen
    more_tests: dict[str, "Scores"] = field(default_factory=dict)  # further test sets, by name

    @property
    def enhancers(self) -> list[str]:
        return [system for system in self.systems if system != NOISY]

    @property
    def problems(self) -> list[str]:
        """One line for each file that could not be scored."""
        return [problem for file in self.files for problem in file.problems]

    @property
    def comparisons(self) -> list[tuple[str, str]]:
        """(system, against): each against the input, and each against the first system."""
        baselines = self.systems[: 2 if NOISY in self.systems else 1]
        return [
            (system, against)
            for position, against in enumerate(baselines)
            for system in self.systems[position + 1 :]
        ]

    def summary(self, system: str, metric: str, against: str | None = None) -> Summary:
        """A system's mean, or its mean difference from another on the files that both have."""
        return Summary.of([file.value(system, metric, against) for file in self.files])

    def grouped(self, condition: Condition) -> dict[int, "Scores"]:
        """The files by their SNR or level, to the nearest 5 dB."""
        lowest, highest = GROUP_RANGE_DB[condition]
        groups: dict[int, list[FileScores]] = {}
        for file in self.files:
            if (decibels := getattr(file, condition)) is not None:
                centre = GROUP_DB * round(min(max(decibels, lowest), highest) / GROUP_DB)
                groups.setdefault(centre, []).append(file)
        return {centre: replace(self, files=groups[centre]) for centre in sorted(groups)}

    def by_ear(self) -> dict[str, "Scores"]:
        """The left and the right channel alone, over the files that have two."""
        files = [file for file in self.files if file.ears]
        metrics = [name for name in self.metrics if not METRICS[name].compares_ears]

        def one_ear(file: FileScores, side: int) -> FileScores:
            systems = {system: dict.fromkeys(metrics) for system in self.systems}
            return replace(file, systems=systems | {s: x[side] for s, x in file.ears.items()})

        return {
            ear: replace(self, metrics=metrics, files=[one_ear(file, side) for file in files])
            for side, ear in enumerate(EARS)
            if files and metrics
        }

    def ranked(
        self, system: str, metric: str, against: str | None = None
    ) -> list[tuple[float, FileScores]]:
        """The files that have this value, from the lowest to the highest."""
        values = ((file.value(system, metric, against), file) for file in self.files)
        found = [(value, file) for value, file in values if value is not None]
        return sorted(found, key=lambda entry: entry[0])

    def to_json(self) -> dict[str, Any]:
        differences: dict[str, dict[str, Any]] = {}
        for system, against in self.comparisons:
            differences.setdefault(system, {})[against] = self._summaries(system, against)
        optional = {
            "by_ear": {ear: scores._table() for ear, scores in self.by_ear().items()},
            "more_tests": {name: scores.to_json() for name, scores in self.more_tests.items()},
        }
        return {
            "format_version": FORMAT_VERSION,
            **self._table(),
            "differences": differences,
            "by_snr": [{"snr_db": db, **g._table()} for db, g in self.grouped("snr_db").items()],
            "by_level": [
                {"level_db": db, **g._table()} for db, g in self.grouped("level_db").items()
            ],
            "per_file": [
                {key: getattr(file, key) for key in ("name", "snr_db", "level_db", "delays_ms")}
                | {"systems": file.systems}
                for file in self.files
            ],
            "unpaired": [str(path) for path in self.unpaired],
            "problems": self.problems,
            **{key: value for key, value in optional.items() if value},
        }

    def _table(self) -> dict[str, Any]:
        systems = {system: self._summaries(system) for system in self.systems}
        return {"files": len(self.files), "systems": systems}

    def _summaries(self, system: str, against: str | None = None) -> dict[str, Any]:
        return {metric: asdict(self.summary(system, metric, against)) for metric in self.metrics}

    def write_json(self, path: Path) -> None:
        write_json(path, self.to_json())

    def write_csv(self, path: Path) -> None:
        """One row for each file and system. A missing value is an empty cell."""
        with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as out:
            writer = csv.writer(out)
            writer.writerow(["file", "system", "snr_db", "level_db", *self.metrics])
            for file in self.files:
                for system in self.systems:
                    names = _text_cells([file.name, system])
                    values = [file.value(system, metric) for metric in self.metrics]
                    writer.writerow([*names, file.snr_db, file.level_db, *values])


def printable(text: object) -> str:
    """Spell out control characters and undecodable bytes, which file names may hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _text_cells(texts: Iterable[str]) -> list[str]:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    cells = map(printable, texts)
    return [f"'{cell}" if cell.lstrip().startswith(tuple("=+-@")) else cell for cell in cells]
