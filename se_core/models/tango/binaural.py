"""Both ears in one model. They share their weights, so each ear is an entry of the batch."""

import torch
from torch import Tensor

from se_core.layers import Framing, Spectrum, State
from se_core.layers.relative import first_channel, join
from se_core.models.base import Estimate, Model
from se_core.models.tango.networks import CuedNetwork, MultiNodeNetwork, SingleNodeNetwork
from se_core.models.tango.step import Filtered, Settings, Step

FRAME = 512
VARIANTS = ("multi-node", "two-stage", "inverted", "inverted-reference")


class Tango(Model):
    """The defaults are the paper's MN-TANGO, with a causal filter.

    Args:
        variant: multi-node has one step, after the ears have swapped their front signals.
            two-stage filters at each ear alone first, and swaps the results. The inverted ones
            take the single-node step last, with the first filter's output as a third channel.
            Its network reads that output, or in inverted-reference the front microphone.
        groups: of the multi-node network's LSTMs, on ERB bands. None is the full network.
        cues: use `CuedNetwork`, which also hears what comes from ahead. It needs `groups`.
        hop: in samples; the latency is two of them.
        spatial_filter: the arguments of `SpatialFilter`.
        training_filter: those of another filter to train through, which need not be causal.
        outage_share: the training clips in which the link fails for a while.
    """

    inputs = ("left front", "left rear", "right front", "right rear")
    outputs = ("left", "right")
    references = (0, 2)
    tolerance_db = 40

    def __init__(
        self,
        variant: str = "multi-node",
        groups: int | None = None,
        cues: bool = False,
        hop: int = 256,
        spatial_filter: Settings | None = None,
        training_filter: Settings | None = None,
        outage_share: float = 0,
    ) -> None:
        super().__init__(Framing(hop, FRAME))
        if variant not in VARIANTS:
            raise ValueError(f"variant is {variant}; it must be one of {', '.join(VARIANTS)}.")
        self.variant = variant
        self.outage_share = outage_share

        bins, filters = self.framing.bins, (spatial_filter or {}, training_filter)
        network = CuedNetwork(bins, groups, hop) if cues else MultiNodeNetwork(bins, groups)
        self.multi_node = Step(network, *filters)
        if variant != "multi-node":
            self.single_node = Step(SingleNodeNetwork(bins), *filters)

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        own = Spectrum(*map(_in_pairs, noisy))  # (2 * batch, front and rear, frames, bins)

        steps: list[Filtered] = []
        if self.variant == "two-stage":
            steps.append(self.single_node(own, state))
        other = self._from_other_ear(steps[0].spectrum if steps else first_channel(own))
        steps.append(self.multi_node(join(own, other), state))
        if self.variant.startswith("inverted"):
            first = steps[0].spectrum
            heard = first if self.variant == "inverted" else None
            steps.append(self.single_node(join(own, first), state, heard))

        taps = {"mask": steps[-1].mask}
        if len(steps) > 1:
            real, imag = steps[0].spectrum
            taps |= {"first_mask": steps[0].mask, "first_real": real, "first_imag": imag}
        return Estimate(
            Spectrum(*map(_in_pairs, steps[-1].spectrum)),
            {name: _in_pairs(tap) for name, tap in taps.items()},
        )

    def _from_other_ear(self, sent: Spectrum) -> Spectrum:
        received = Spectrum(*map(_swapped, sent))
        if self.training and self.outage_share:
            return received.scaled(_random_outages(sent.real, self.outage_share))
        return received


def _in_pairs(x: Tensor) -> Tensor:
    """Two channels to an entry. That moves the ears into the batch, and later out of it."""
    return x.reshape(-1, 2, *x.shape[2:])


def _swapped(x: Tensor) -> Tensor:
    left, right = _in_pairs(x).chunk(2, 1)
    return torch.cat([right, left], 1).reshape(x.shape)


def _random_outages(like: Tensor, share: float) -> Tensor:
    """(batch, 1, frames, 1): 0 while the link is down. One outage in four lasts the whole clip."""
    batch, _, frames, _ = like.shape
    luck, middle, reach = torch.rand(3, batch, 1, 1, 1, device=like.device)
    time = torch.linspace(0, 1, frames, device=like.device)[:, None]
    return torch.logical_or(luck >= share, (time - middle).abs() > reach).to(like.dtype)
