"""`se models`"""

import json
from itertools import groupby
from typing import Any

import click

from se_core import pretrained
from se_core.cli import options
from se_core.model_file import ModelInfo

SHOWN_SCORES = {"pesq": "{:.2f}", "stoi": "{:.3f}", "si_sdr": "{:.1f}"}


@click.command()
@options.as_json
def models(as_json: bool) -> None:
    """List the shipped models, with their cost and scores."""
    rows = [_describe(name) for name in pretrained.names()]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        _print_table(rows)


def _describe(name: str) -> dict[str, Any]:
    import onnx

    path = pretrained.locate(name)
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    info = ModelInfo.from_metadata(metadata, name)
    systems = json.loads(pretrained.locate(name, "scores.json").read_bytes())["systems"]
    means = {
        system: {metric: summary["mean"] for metric, summary in metrics.items()}
        for system, metrics in systems.items()
    }
    return {
        "name": name,
        "inputs": info.inputs,
        "outputs": info.outputs,
        "parameters": info.parameters,
        "mmac_per_second": round(info.macs_per_second / 1e6, 2),
        "latency_ms": 1000 * info.latency / info.rate,
        "size_bytes": path.stat().st_size,
        "scores": means[name],
        "boosted_scores": means.get(f"{name} boosted"),
        "noisy_scores": means["noisy"],
        "card": str(path.with_name("README.md")),
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    def cells(scores: dict[str, float]) -> list[str]:
        return [form.format(scores[metric]) for metric, form in SHOWN_SCORES.items()]

    headers = "Model", "Channels", "Params", "MMAC/s", "Latency", "KB", "PESQ", "STOI", "SI-SDR"
    table = Table(*headers, box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    no_costs = [""] * 5
    # Scores compare only within a test set, so each set's models follow its noisy input.
    for noisy, group in groupby(rows, lambda row: cells(row["noisy_scores"])):
        table.add_section()
        table.add_row("(noisy input)", *no_costs, *noisy, style="dim")
        for row in group:
            channels = f"{len(row['inputs'])} to {len(row['outputs'])}"
            table.add_row(
                row["name"],
                "any" if len(row["inputs"]) == 1 else channels,
                f"{row['parameters']:,}",
                f"{row['mmac_per_second']:.1f}",
                f"{row['latency_ms']:.0f} ms",
                f"{row['size_bytes'] / 1024:.0f}",
                *cells(row["scores"]),
            )
            if row["boosted_scores"]:
                table.add_row("  with --server", *no_costs, *cells(row["boosted_scores"]))
    Console().print(table)
