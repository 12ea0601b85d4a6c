"""The report: one HTML page that holds its charts and audio, and runs no script."""

import base64
from pathlib import Path

import jinja2

from se_core.files import replacing
from se_core.scoring import charts, examples, table
from se_core.scoring.metrics import METRICS
from se_core.scoring.scores import NOISY, Scores, printable


def write_report(
    scores: Scores, path: Path, training_log: Path | None = None, title: str | None = None
) -> None:
    """`training_log` is the metrics.csv of Lightning's CSV logger."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("se_core.scoring"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_url": _data_url, "printable": printable, "number": table.number}
    worst, best = examples.worst_and_best(scores)
    page = environment.get_template("report.html").render(
        title=title or ", ".join(scores.enhancers),
        scores=scores,
        table=table,
        metrics=METRICS,
        noisy=NOISY if NOISY in scores.systems else None,
        colours=charts.system_colours(scores),
        by_snr=charts.condition_charts(scores, "snr_db", "SNR (dB)"),
        by_level=charts.condition_charts(scores, "level_db", "Level (dBFS)"),
        training=charts.training_charts(training_log) if training_log else [],
        ranking_metric=examples.ranking_metric(scores),
        worst=worst,
        best=best,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
