"""The report's line charts, as SVG. Names stay out of them: the page sets legends as text."""

import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from se_core.scoring.metrics import METRICS
from se_core.scoring.scores import NOISY, Condition, Scores

# Legible on light and dark pages.
PALETTE = ("#2f7de1", "#e8710a", "#12a182", "#b565d9", "#d6a400", "#e0527e", "#3bb5d6")
GREY = "#868e9b"
CURVE_POINTS = 300
# The interval of a smaller group is so wide that it would hide everything else.
FILES_FOR_BAND = 5


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    x: list[float]
    y: list[float]
    # The interval around y, NaN where there is none.
    band: tuple[list[float], list[float]] | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: list[Line]

    def svg(self) -> bytes:
        figure = Figure(figsize=(4, 2.5))
        axes = figure.add_axes((0.13, 0.19, 0.84, 0.77), facecolor="none")
        for line in self.lines:
            marker = "o" if len(line.x) < 25 else ""
            axes.plot(line.x, line.y, color=line.colour, linewidth=1.7, marker=marker, markersize=4)
            if line.band:
                axes.fill_between(line.x, *line.band, color=line.colour, alpha=0.14, linewidth=0)
        axes.set_xlabel(self.x_label, color=GREY, fontsize=9)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.tick_params(colors=GREY, labelsize=9, length=0, pad=5)
        axes.grid(axis="y", color=GREY, alpha=0.25, linewidth=0.6)
        for spine in axes.spines.values():
            spine.set_visible(False)
        out = io.BytesIO()
        figure.savefig(out, format="svg", facecolor="none", metadata={"Date": None})
        return out.getvalue()


def system_colours(scores: Scores) -> dict[str, str]:
    colours = {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(scores.enhancers)}
    return colours | {NOISY: GREY}


def condition_charts(scores: Scores, condition: Condition, x_label: str) -> list[Chart]:
    """Each metric against SNR or level. There are none if all files fall into one group."""
    groups = scores.grouped(condition)
    if len(groups) < 2:
        return []
    colours = system_colours(scores)

    def line(system: str, metric: str) -> Line:
        summaries = [group.summary(system, metric) for group in groups.values()]
        points = [
            (s.mean, s.low, s.high) if s.count >= FILES_FOR_BAND else (s.mean, None, None)
            for s in summaries
        ]
        mean, low, high = np.array(points, float).T.tolist()
        return Line(system, colours[system], list(groups), mean, (low, high))

    return [
        Chart(METRICS[metric].label, x_label, [line(system, metric) for system in scores.systems])
        for metric in scores.metrics
    ]


def training_charts(log: Path) -> list[Chart]:
    """The columns of Lightning's metrics.csv. Relatives, as pesq and pesq_clean, share a chart."""
    curves = _read_curves(log)
    quantities = {column: column.rpartition("/")[2] for column in curves}
    charts: dict[str, list[Line]] = {}
    for column, points in curves.items():
        quantity = quantities[column]
        family = min(
            (q for q in quantities.values() if f"{quantity}_".startswith(f"{q}_")), key=len
        )
        lines = charts.setdefault(family, [])
        runs = np.array_split(np.array(sorted(points.items())), min(len(points), CURVE_POINTS))
        steps, values = np.transpose([run.mean(axis=0) for run in runs]).tolist()
        lines.append(Line(column, PALETTE[len(lines) % len(PALETTE)], steps, values))
    return [
        Chart(METRICS[family].label if family in METRICS else family.capitalize(), "Step", lines)
        for family, lines in charts.items()
    ]


def _read_curves(log: Path) -> dict[str, dict[float, float]]:
    """Values by column and step. Where a resumed run repeats a step, the later row wins."""
    curves: dict[str, dict[float, float]] = {}
    with log.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            step = row.pop("step", None)
            for column, text in row.items():
                if step and text and column != "epoch" and math.isfinite(value := float(text)):
                    curves.setdefault(column, {})[float(step)] = value
    return dict(sorted(curves.items()))
