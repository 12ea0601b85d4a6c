"""`se bench`: how fast a model runs on this machine."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from se_core import pretrained
from se_core.cli import options

if TYPE_CHECKING:
    from se_core.runtime.timing import Timing

LABELS = {
    "stream": "A hop at a time",
    "silence": "The same, on silence",
    "file": "A whole file",
    "peer": "Peer on ONNX Runtime",
    "peer_compiled": "Peer, compiled",
    "stream_paced": "A hop at a time, paced",
    "peer_paced": "Peer, paced",
}


@click.command()
@click.option(
    "--model",
    default=pretrained.DEFAULT,
    metavar="NAME|FILE",
    help="A name from `se models`, NAME/ear for one ear of a binaural model, or a model file.",
)
@click.option(
    "--peer",
    type=options.PATH,
    metavar="FILE.onnx",
    help="A streaming model to compare with, such as GTCRN.",
)
@click.option(
    "--peer-hop-ms",
    type=click.FloatRange(0.1, 1000),
    default=16,
    metavar="MS",
    help="The audio in one of the peer's frames.",
)
@click.option(
    "--paced-seconds",
    type=click.FloatRange(0, 86400),
    default=16,
    metavar="S",
    help="How long to run in real time. 0 skips that.",
)
@options.engine
@options.as_json
def bench(
    model: str,
    peer: Path | None,
    peer_hop_ms: float,
    paced_seconds: float,
    engine: str | None,
    as_json: bool,
) -> None:
    """Time a model on this machine.

    It runs on one thread, with its framing and the Python call included.
    """
    from se_core.runtime.enhancer import Enhancer
    from se_core.runtime.timing import Benchmark

    enhancer = Enhancer.load(model, engine=engine)
    benchmark = Benchmark(enhancer)
    if peer:
        benchmark.add_peer(peer, peer_hop_ms / 1000)
    timings = benchmark.run(paced_seconds)

    name, engine, hop_ms = enhancer.info.name, enhancer.engine.name, benchmark.period * 1000
    if as_json:
        result = {"model": name, "engine": engine, "hop_ms": hop_ms, "notes": benchmark.notes}
        rows = {key: asdict(timing) for key, timing in timings.items()}
        print(json.dumps({**result, "timings": rows}, indent=2))
    else:
        print(f"{name} on the {engine} engine, per hop of {hop_ms:g} ms")
        print_table(timings)
        for note in benchmark.notes:
            print(note)


def print_table(timings: "dict[str, Timing]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    headings = ["Median µs", "99.9 % µs", "x real time"] + ["x peer"] * ("peer" in timings)
    table = Table("", *(Column(heading, justify="right") for heading in headings), box=box.SIMPLE)
    for key, timing in timings.items():
        cells = [
            f"{timing.microseconds:.1f}",
            f"{timing.microseconds_p999:.0f}" if timing.microseconds_p999 else "",
            f"{timing.real_time_multiple:.0f}",
        ]
        if timing.times_faster_than_peer:
            cells.append(f"{timing.times_faster_than_peer:.1f}")
        table.add_row(LABELS[key], *cells)
    Console().print(table)
