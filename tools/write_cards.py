"""Write each shipped model's card from its model file and its scores.

python tools/write_cards.py
"""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import yaml
from keep_scores import Json, describe
from write_tables import Result, heading, markdown, number, score_cell

from se_core import pretrained
from se_core.config import Config
from se_core.scoring.metrics import METRICS
from se_core.scoring.scores import NOISY, Summary

TEMPLATES = Path(__file__).with_name("card_templates")
SECTIONS = ("data", "server", "train", "distill", "quantize")
# Enhancement does no harm if PESQ and SI-SDR do not fall, and STOI falls by at most this.
ALLOWED_FALL = {"stoi": 0.005}


def score_table(scores: Json, ears: bool = False) -> str:
    metrics = [
        name for name in scores["systems"][NOISY] if not (ears and METRICS[name].compares_ears)
    ]
    rows = {
        "Noisy input" if system == NOISY else f"`{system}`": [
            score_cell(Result(scores, system), metric, ears, intervals=not ears)
            for metric in metrics
        ]
        for system in scores["systems"]
    }
    return markdown(["", *map(heading, metrics)], rows)


def snr_table(scores: Json, system: str, metrics: list[str]) -> str:
    def before_and_after(group: Json, metric: str) -> str:
        return " → ".join(score_cell(Result(group, side), metric) for side in (NOISY, system))

    metrics = [metric for metric in metrics if metric in scores["systems"][system]]
    rows = {
        f"{group['snr_db']} dB": [
            str(group["files"]),
            *(before_and_after(group, m) for m in metrics),
        ]
        for group in scores["by_snr"]
    }
    return markdown(["Input SI-SDR", "Pairs", *map(heading, metrics)], rows)


def probe_table(cases: Json) -> str:
    def cells(metric: str, summaries: Json) -> list[str]:
        before, after, change = (Summary(**summary) for summary in summaries.values())
        means = " → ".join(number(side, metric, intervals=False) for side in (before, after))
        return [means, number(change, metric, intervals=True, signed=True)]

    rows = {
        case: [text for metric in metrics.items() for text in cells(*metric)]
        for case, metrics in cases.items()
    }
    first = next(iter(cases.values()))
    return markdown(["Input", *(x for name in first for x in (heading(name), "Change"))], rows)


def harms(cases: Json) -> Iterator[str]:
    for case, metrics in cases.items():
        for metric, summaries in metrics.items():
            change = Summary(**summaries["change"])
            if change.mean is not None and change.mean < -ALLOWED_FALL.get(metric, 0):
                amount = number(change, metric, intervals=True, signed=True)
                yield f"{case}: the mean {heading(metric)} changes by {amount}."


def worse_than_input(scores: Json, system: str, metric: str) -> int:
    """On how many files."""
    pairs = zip(scores["values"][system][metric], scores["values"][NOISY][metric], strict=True)
    return sum(after is None or after < before for after, before in pairs if before is not None)


def runs(about: Json) -> list[Json]:
    """The training runs that led to the weights, in order, each with the `hours` it added."""
    earlier = runs(about["started_from"]) if "started_from" in about else []
    hours_before = earlier[-1]["hours_seen"] if earlier else 0
    return [*earlier, about | {"hours": about["hours_seen"] - hours_before}]


def changed(settings: Json, defaults: Json) -> Json:
    """The settings that differ from their defaults, less a model's copy of the microphones."""
    found: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            if inner := changed(value, defaults.get(key) or {}):
                found[key] = inner
        elif value != defaults.get(key) and not (key == "microphones" and "type" in settings):
            found[key] = value
    return found


def write_card(folder: Path) -> None:
    info = describe(folder / "model.onnx")
    settings = changed(info.provenance["config"], json.loads(json.dumps(asdict(Config()))))
    shown = {section: settings[section] for section in SECTIONS if section in settings}
    if "quantisation" not in info.provenance:
        shown.pop("quantize", None)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    helpers = (score_table, snr_table, probe_table, harms, worse_than_input, runs)
    environment.globals |= {helper.__name__: helper for helper in helpers}
    recipe = info.name.partition("-")[0]
    card = environment.select_template([f"{recipe}.md", "card.md"]).render(
        info=info,
        scores=json.loads((folder / "scores.json").read_bytes()),
        settings=yaml.safe_dump(shown, sort_keys=False, default_flow_style=None),
    )
    (folder / "README.md").write_text(card, encoding="utf-8")


if __name__ == "__main__":
    for name in pretrained.names():
        write_card(pretrained.FOLDER / name)
