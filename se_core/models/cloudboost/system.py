"""The server, the network between and the edge as one model, to train and to simulate."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from se_core.errors import UserError
from se_core.layers import Spectrum, State
from se_core.layers.film import FiLMGenerator
from se_core.layers.relative import bin_level
from se_core.link.protocol import UPLINK_BITS
from se_core.models.base import Estimate, Received
from se_core.models.cloudboost.array import ArrayModel
from se_core.models.cloudboost.downlink import BITS, Answer, Downlink, rounded
from se_core.models.cloudboost.edge import TinyGRU
from se_core.models.cloudboost.outages import draw_presence
from se_core.models.cloudboost.spatialnet import TAPS, ServerNetwork
from se_core.models.weights import load_model
from se_core.plugins import build


class Server(ArrayModel):
    """A frozen network, and the adapter that turns its taps into controls for one edge."""

    stays_float = True

    def __init__(self, network: ServerNetwork, downlink: Downlink) -> None:
        super().__init__(network.positions.tolist())
        self.network = network.requires_grad_(False)
        self.downlink = downlink
        self.sends = downlink.link()
        self.adapter = nn.ModuleDict()
        if downlink.film_width:
            for tap in TAPS:
                self.adapter[tap] = FiLMGenerator(
                    network.channels, network.bands, downlink.film_width
                )

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        with torch.no_grad():
            speech, taps = self.network(noisy, state)
        controls = [generator(taps[tap]).float() for tap, generator in self.adapter.items()]
        answer = Answer(speech.scaled(1 / bin_level(noisy)), controls)
        return Estimate(speech, {self.downlink.link().name: self.downlink.pack(answer)})


class CloudBoost(ArrayModel):
    """Export its `edge` and its `server`, which is None if the edge takes no help.

    Args:
        edge, server: each has `type`, a class, and that class's arguments.
        outages: in training, lose answers as a bad network would.
    """

    def __init__(
        self, edge: Mapping[str, Any], server: Mapping[str, Any], outages: bool = True
    ) -> None:
        tiny = build(edge, TinyGRU, "train.model.edge")
        super().__init__(tiny.positions.tolist())
        self.edge, self.outages = tiny, outages
        self.server = None
        if tiny.receives:
            self.server = Server(build(server, ServerNetwork, "server.model"), tiny.downlink)

    def forward(self, noisy: Spectrum, state: State, uplinked: Spectrum | None = None) -> Estimate:
        """`uplinked` is what the server hears, if that differs from `noisy`."""
        received = None
        if self.server:
            sent = self.server(uplinked or noisy, state).taps[self.edge.downlink.link().name]
            received = self._deliver(sent, state)
        with torch.autocast(noisy.real.device.type, enabled=False):
            estimate: Estimate = self.edge(noisy, state, received)
        return estimate

    def _deliver(self, sent: Tensor, state: State) -> Received:
        marked = torch.cat([rounded(sent, BITS), torch.ones_like(sent[..., :1])], -1)
        arrived = state.with_past(self, marked, self.edge.downlink.delay, dim=1)[:, : sent.shape[1]]
        if self.training and self.outages:
            arrived = arrived * draw_presence(sent)
        return Received(arrived[..., :-1], arrived[..., -1:])

    def enhance(self, noisy: Tensor) -> Tensor:
        """With the uplink's rounding too, which training leaves out as too faint to matter."""
        analyse = self.framing.analyse_clip
        estimate = self(analyse(noisy), State(), analyse(rounded(noisy, UPLINK_BITS)))
        return self.framing.synthesise_clip(estimate.spectrum, noisy.shape[-1])


def load_system(source: str | Path) -> tuple[CloudBoost, dict[str, Any]]:
    """As `load_model`, for the weights of a boosting or quantising stage."""
    system, about = load_model(source)
    if not isinstance(system, CloudBoost):
        raise UserError(
            f"{source} holds a {type(system).__name__}, and no edge with its server. "
            "Set train.model.type to se_core.models.cloudboost.CloudBoost."
        )
    return system, about
