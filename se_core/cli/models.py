"""`se models`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from se_core import pretrained

SHOWN_SCORES = {"pesq": "{:.2f}", "stoi": "{:.3f}", "si_sdr": "{:.1f}"}


def models(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """List the shipped models, with their cost and scores."""
    rows = [_describe(name) for name in pretrained.names()]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        _print_table(rows)


def _describe(name: str) -> dict[str, Any]:
    from se_core.compiler.streaming import read_model

    path: Path = pretrained.locate(name)
    _, info = read_model(path.read_bytes(), name)
    systems = json.loads(pretrained.locate(name, "scores.json").read_bytes())["systems"]
    return {
        "name": name,
        "inputs": info.inputs,
        "outputs": info.outputs,
        "parameters": info.parameters,
        "mmac_per_second": round(info.macs_per_second / 1e6, 2),
        "latency_ms": 1000 * info.latency / info.rate,
        "size_bytes": path.stat().st_size,
        "scores": {metric: summary["mean"] for metric, summary in systems[name].items()},
        "noisy_scores": {metric: summary["mean"] for metric, summary in systems["noisy"].items()},
        "card": str(path.with_name("README.md")),
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    headers = "Model", "Channels", "Params", "MMAC/s", "Latency", "Size", "PESQ", "STOI", "SI-SDR"
    table = Table(*headers, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    for row in rows:
        channels = f"{len(row['inputs'])} to {len(row['outputs'])}"
        table.add_row(
            row["name"],
            "any" if len(row["inputs"]) == 1 else channels,
            f"{row['parameters']:,}",
            f"{row['mmac_per_second']:.1f}",
            f"{row['latency_ms']:.0f} ms",
            f"{row['size_bytes'] / 1024:.0f} KB",
            *(form.format(row["scores"][metric]) for metric, form in SHOWN_SCORES.items()),
        )
    Console().print(table)
