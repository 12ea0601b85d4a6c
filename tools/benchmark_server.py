"""Measure a real `se serve` over loopback: its cost, a bad network, and how many streams it holds.

PAIRS is a test set of the cloud-boost recipe, with clean/ and noisy/. The live parts run in real
time, so use an idle machine.
"""

import logging
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import numpy as np
import soundfile
from bad_network import BadNetwork, in_background

from se_core import Enhancer, pretrained
from se_core.model_file import RATE
from se_core.runtime.engine import Samples
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_edge, run_server

SECONDS = 40
WINDOW, WINDOW_STEP = 2 * RATE, RATE // 4
CAPACITY_SECONDS, ENOUGH = 6, 0.95


@contextmanager
def server_process(model: str | Path, port: int = 0) -> Iterator[int]:
    """Yield the port of an `se serve`, which is killed afterwards."""
    command = [sys.executable, "-m", "se_core.cli", "serve", f"--model={model}", f"--port={port}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            line = next(line for line in process.stderr if line.startswith("Serving"))
            yield int(line.rsplit(":", 1)[1])
        finally:
            process.kill()


def read_pairs(folder: Path, clips: int) -> tuple[Samples, Samples]:
    """Clean (samples,) and noisy (samples, channels): so many clips at one level, over and over."""
    pairs = []
    for path in sorted((folder / "noisy").glob("*.wav"))[:clips]:
        noisy = soundfile.read(path, dtype="float32")[0]
        clean = soundfile.read(folder / "clean" / path.name, dtype="float32")[0]
        pairs.append(np.column_stack([clean, noisy]) * (0.03 / noisy.std()))
    both = np.resize(np.concatenate(pairs), (SECONDS * RATE, pairs[0].shape[1]))
    return both[:, 0].copy(), both[:, 1:].copy()


def si_sdr(estimate: Samples, clean: Samples) -> float:
    target = clean * (estimate @ clean) / (clean @ clean)
    return float(10 * np.log10(np.sum(target**2) / np.sum((estimate - target) ** 2)))


def in_real_time(noisy: Samples, hop: int) -> Iterator[tuple[float, Samples]]:
    """Each hop with its time. After a hold-up the clock slips, as hops never come in a burst."""
    due = time.perf_counter()
    for start in range(0, len(noisy), hop):
        due = max(due + hop / RATE, time.perf_counter())
        time.sleep(max(due - time.perf_counter(), 0))
        yield start / RATE, noisy[start : start + hop]


def on_a_file(model: str, server: str, clean: Samples, noisy: Samples) -> None:
    with server_process(server) as port:
        network = BadNetwork(port)
        with in_background(network.listening()) as url:
            enhancer, start = Enhancer.load(model, server=url), time.perf_counter()
            output = enhancer.enhance(noisy, RATE)
            print(f"A file takes {(time.perf_counter() - start) / SECONDS:.2f} of its length")
    up, down = (8 * count / SECONDS / 1000 for count in (network.bytes_up, network.bytes_down))
    print(f"Uplink {up:,.0f} kbit/s, downlink {down:,.0f} kbit/s")

    big, start = load_engine(pretrained.locate(server)), time.thread_time()
    served = run_server(big, noisy)
    print(f"The server's real-time factor is {(time.thread_time() - start) / SECONDS:.2f}")
    simulated = run_edge(enhancer.engine, noisy, served)
    print(f"The largest difference from the simulation is {np.abs(output - simulated).max():g}")
    unrounded = run_edge(enhancer.engine, noisy, run_server(big, noisy, rounding=False))
    cost = si_sdr(unrounded[:, 0], clean) - si_sdr(simulated[:, 0], clean)
    print(f"Both roundings together cost {cost:.3f} dB")


def on_a_bad_network(model: str, server: str, clean: Samples, noisy: Samples) -> None:
    with ExitStack() as running, ExitStack() as stack:
        port = running.enter_context(server_process(server))
        network = BadNetwork(port, delay=0.01, jitter=0.003)
        url = stack.enter_context(in_background(network.listening()))
        restarter = stack.enter_context(ThreadPoolExecutor(1))

        def stall(stalled: bool) -> Callable[[], None]:
            return lambda: setattr(network, "stalled", stalled)

        events: dict[float, Callable[[], object]] = {
            3: stall(True),
            3.3: stall(False),
            6: network.cut,
            9: stall(True),
            12: stall(False),
            15: lambda: setattr(network, "jitter", 0.015),
            21: lambda: setattr(network, "jitter", 0.003),
            25: running.close,
            27: lambda: restarter.submit(running.enter_context, server_process(server, port)),
        }
        enhancer = Enhancer.load(model, server=url)
        stream, blocks, times, counts = enhancer.stream(RATE), [], [], []
        assert stream.boosting is not None
        for now, hop in in_real_time(noisy, enhancer.info.hop):
            if events and now >= min(events):
                events.pop(min(events))()
            start = time.perf_counter()
            blocks.append(stream.process(hop))
            times.append((time.perf_counter() - start) * 1e6)
            counts.append(stream.boosting.boosted)
        output = np.concatenate([*blocks, stream.flush()])[:, 0]

    alone = Enhancer.load(model).enhance(noisy, RATE)[:, 0]
    windows = [slice(at, at + WINDOW) for at in range(0, len(clean) - WINDOW + 1, WINDOW_STEP)]
    gains = [
        si_sdr(output[w], clean[w]) - si_sdr(alone[w], clean[w]) for w in windows if clean[w].any()
    ]
    shares = np.diff(counts, prepend=0).reshape(SECONDS, -1).mean(axis=1)
    late = sum(len(block) != enhancer.info.hop for block in blocks[1:])
    print(f"Live: {len(output):,} of {len(noisy):,} samples came out, and {late} hops were held up")
    print(f"A hop took {np.median(times):.0f} µs, and {np.percentile(times, 99.9):.0f} at 99.9 %")
    print("Boosted in each second, %:", *(f"{100 * share:.0f}" for share in shares))
    print(f"Gain in 2 s windows: {min(gains):+.2f} dB at worst, {np.mean(gains):+.2f} on average")
    peaks = [np.abs(output[w]).max() / np.abs(noisy[w]).max() for w in windows]
    print(f"In a window, the output's peak is at most {max(peaks):.2f} of the input's")


def under_load(model: str, server: str, noisy: Samples) -> None:
    """Add live streams until they miss too many deadlines. They share the server's machine."""
    with server_process(server) as port:
        enhancer = Enhancer.load(model, server=f"ws://127.0.0.1:{port}")
        for count in (1, 2, 4, 6, 8, 10, 12, 16):
            streams, start = [enhancer.stream(RATE) for _ in range(count)], time.perf_counter()
            for _, hop in in_real_time(noisy[: CAPACITY_SECONDS * RATE], enhancer.info.hop):
                for stream in streams:
                    stream.process(hop)
            pace = CAPACITY_SECONDS / (time.perf_counter() - start)  # a slip would ease the load
            worst = min(x.boosting.boosted / x.boosting.frames for x in streams if x.boosting)
            print(
                f"{count} at a time, at {pace:.0%} of real time: the worst is {worst:.0%} boosted"
            )
            for stream in streams:
                stream.reset()
            if min(worst, pace) < ENOUGH:
                break


@click.command(help=__doc__)
@click.argument("pairs", type=click.Path(path_type=Path))
@click.option("--model", default=pretrained.DEFAULT_EDGE, show_default=True)
@click.option("--server", default=pretrained.DEFAULT_SERVER, show_default=True)
def main(pairs: Path, model: str, server: str) -> None:
    logging.getLogger("se_core").setLevel(logging.ERROR)  # the link is meant to fail here
    clean, noisy = read_pairs(pairs, clips=10)
    on_a_file(model, server, clean, noisy)
    print("On a bad network, with one scene:")
    on_a_bad_network(model, server, *read_pairs(pairs, clips=1))
    print("The same, with another talker and room in every clip:")
    on_a_bad_network(model, server, clean, noisy)
    under_load(model, server, noisy)


if __name__ == "__main__":
    main()
