"""Draw the SI-SDR of a boosted edge against the link's delay and against its loss rate.

python tools/draw_link_curves.py cloudboost exp/cloudboost-release/data/test link.png
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from se_core.data.corpora import find_test_pairs
from se_core.layers import State
from se_core.link.protocol import UPLINK_BITS
from se_core.models import Model
from se_core.models.base import Received
from se_core.models.cloudboost import TinyGRU, load_system
from se_core.models.cloudboost.downlink import BITS, rounded
from se_core.plugins import build
from se_core.scoring.charts import GREY, PALETTE
from se_core.scoring.metrics import measure
from se_core.scoring.pairing import pair_folders
from se_core.scoring.signals import read
from se_core.terminal import track

FRAME_MS = 8
DELAYS = (2, 4, 8, 12, 16, 32, 64)  # frames
LOSS_RATES = (0, 10, 30, 50, 70, 90, 100)  # per cent
BURSTS = {"single frames": 1, "bursts of 256 ms": 32}
BY_DELAY = "the same weights"


class Trial:
    """One trained pair under every condition, with both roundings."""

    def __init__(self, weights: str) -> None:
        system, about = load_system(weights)
        assert system.server
        self.edge, self.server = system.edge, system.server
        self.edges = {}
        for delay in DELAYS:
            self.edges[delay] = build(about["model"]["edge"] | {"delay": delay}, TinyGRU, "edge")
            self.edges[delay].load_state_dict(self.edge.state_dict())

    def estimates(self, noisy: Tensor) -> Iterator[tuple[str, int, Tensor]]:
        """The line, the place on its axis, and the edge's output."""
        heard = self.server.framing.analyse_clip(rounded(noisy, UPLINK_BITS))
        [sent] = self.server(heard, State()).taps.values()
        sent = rounded(sent, BITS)
        frames = sent.shape[1]
        for delay, edge in self.edges.items():
            yield BY_DELAY, delay * FRAME_MS, _boosted(edge, noisy, sent, torch.ones(frames))
        for line, length in BURSTS.items():
            luck = 100 * torch.rand(frames).repeat_interleave(length)[:frames]
            for rate in LOSS_RATES:
                yield line, rate, _boosted(self.edge, noisy, sent, (luck >= rate).float())


def _boosted(edge: Model, noisy: Tensor, sent: Tensor, arrives: Tensor) -> Tensor:
    assert edge.receives
    delay, present = edge.receives.delay, arrives[None, :, None]
    received = Received(*(F.pad(x, (0, 0, delay, -delay)) for x in (sent * present, present)))
    spectrum = edge(edge.framing.analyse_clip(noisy), State(), received).spectrum
    return edge.framing.synthesise_clip(spectrum, noisy.shape[-1])


def draw(lines: dict[str, dict[int, float]], picture: Path) -> None:
    figure = Figure(figsize=(8.8, 2.8), layout="constrained")
    by_delay, by_loss = figure.subplots(1, 2, sharey=True)
    for colour, (name, line) in zip(PALETTE, lines.items(), strict=False):
        axes = by_delay if name == BY_DELAY else by_loss
        axes.plot(list(line), list(line.values()), "o-", color=colour, markersize=4, label=name)
    by_delay.set_xscale("log", base=2)
    by_delay.set_xticks(list(lines[BY_DELAY]), map(str, lines[BY_DELAY]))
    by_delay.set_ylabel("SI-SDR (dB)", color=GREY)
    by_delay.yaxis.set_major_locator(MaxNLocator(integer=True))
    for axes, label in ((by_delay, "Delay (ms)"), (by_loss, "Answers lost or late (%)")):
        axes.axhline(lines["single frames"][100], color=GREY, linestyle=":", label="edge alone")
        axes.set_xlabel(label, color=GREY)
        axes.legend(frameon=False, labelcolor=GREY)
        axes.tick_params(colors=GREY, length=0)
        axes.grid(color=GREY, alpha=0.2)
        axes.set_frame_on(False)
    figure.savefig(picture, dpi=100, transparent=True)


@torch.no_grad()
@click.command(help=__doc__)
@click.argument("weights")
@click.argument("test", type=click.Path(path_type=Path))
@click.argument("picture", type=click.Path(path_type=Path))
@click.option("--clips", default=36, show_default=True)
def main(weights: str, test: Path, picture: Path, clips: int) -> None:
    torch.manual_seed(0)
    trial = Trial(weights)
    scores: dict[str, dict[int, list[float | None]]] = defaultdict(lambda: defaultdict(list))
    pairs = list(pair_folders(find_test_pairs(test)).groups.values())[:clips]
    for paths in track(pairs, "Clips", len(pairs)):
        clean, noisy = map(read, paths)
        for line, place, estimate in trial.estimates(torch.from_numpy(noisy)[None]):
            scores[line][place].append(measure(estimate[0].numpy(), clean, ["si_sdr"])["si_sdr"])

    lines = {
        name: {place: float(np.mean(np.array(values, float))) for place, values in line.items()}
        for name, line in scores.items()
    }
    for name, means in lines.items():
        print(name, *(f"{place}: {mean:.2f}" for place, mean in means.items()), sep=" | ")
    draw(lines, picture)


if __name__ == "__main__":
    main()
