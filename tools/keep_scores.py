"""Keep what the tables and cards need of an experiment's scores, in a file small enough to commit.

python tools/keep_scores.py exp/tango-g8 recipes/tango/results/g8.json
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from se_core.compiler.streaming import read_model
from se_core.files import replacing
from se_core.model_file import ModelInfo

Json = dict[str, Any]
DIGITS = 4
INNERMOST = re.compile(r"\[[^][{}]*\]|\{[^][{}]*\}")


def describe(model: Path) -> ModelInfo:
    return read_model(model.read_bytes(), str(model))[1]


def costs(model: Path) -> Json:
    info = describe(model)
    return {
        "parameters": info.parameters,
        "mmac_per_second": info.macs_per_second / 1e6,
        "latency_ms": 1000 * info.latency / info.rate,
        "size_kb": model.stat().st_size / 1024,
        "steps": info.provenance.get("steps"),
        "hours_seen": info.provenance.get("hours_seen"),
    }


def kept(scores: Json, names: Mapping[str, str]) -> Json:
    """The systems that `names` maps to their new names. `values` has their score for each file."""

    def table(group: Json) -> Json:
        systems = group["systems"]
        chosen = {new: systems[old] for old, new in names.items() if old in systems}
        return {"files": group["files"], "systems": chosen}

    def values(system: str) -> Json:
        files = [file["systems"][system] for file in scores["per_file"]]
        return {metric: [file[metric] for file in files] for metric in scores["systems"][system]}

    return {
        "format_version": scores["format_version"],
        **table(scores),
        "by_ear": {ear: table(group) for ear, group in scores.get("by_ear", {}).items()},
        "by_snr": [{"snr_db": group["snr_db"], **table(group)} for group in scores["by_snr"]],
        "values": {new: values(old) for old, new in names.items() if old in scores["systems"]},
        "more_tests": {
            name: kept(other, names) | {"by_snr": []}
            for name, other in scores.get("more_tests", {}).items()
        },
    }


def write_compactly(path: Path, value: Json) -> None:
    """Rounded, with each summary and each list of values on one line."""
    rounded = json.loads(json.dumps(value), parse_float=lambda text: round(float(text), DIGITS))
    text = INNERMOST.sub(lambda found: " ".join(found[0].split()), json.dumps(rounded, indent=1))
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


@click.command(help=__doc__)
@click.argument("exp", type=click.Path(path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
def main(exp: Path, output: Path) -> None:
    scores = json.loads((exp / "scores.json").read_bytes())
    result = kept(scores, {system: system for system in scores["systems"]})
    result["costs"] = {describe(file).name: costs(file) for file in sorted(exp.glob("*.onnx"))}
    write_compactly(output, result)


if __name__ == "__main__":
    main()
