"""One ear of a trained MN-TANGO, for a device of its own."""

import torch

from se_core.errors import UserError
from se_core.layers import Framing, Spectrum, State
from se_core.layers.covariances import has_sound
from se_core.layers.framing import in_frames
from se_core.layers.relative import join
from se_core.models.base import Estimate, Link, Model, Received
from se_core.models.tango.binaural import FRAME, Tango

LINK_BITS = 16


class Ear(Model):
    """Serves either side. It receives the other ear's front samples, `link_delay` hops late.

    Without them it goes on with its own two microphones.
    """

    inputs = ("front", "rear")
    outputs = ("ear",)
    tolerance_db = Tango.tolerance_db

    def __init__(self, both_ears: Tango, link_delay: int = 0) -> None:
        if both_ears.variant != "multi-node":
            raise UserError(
                f"The variant is {both_ears.variant}, and only multi-node runs as a single ear."
            )
        hop = both_ears.framing.hop
        super().__init__(Framing(hop, FRAME))
        self.link_framing = Framing(hop, FRAME)
        self.multi_node = both_ears.multi_node
        self.receives = Link("other_ear", hop, LINK_BITS, link_delay)
        self.wait_hops = link_delay

    def forward(self, noisy: Spectrum, state: State, received: Received | None = None) -> Estimate:
        if received is None:
            absent = torch.zeros_like(noisy.real[:, 0, :, :1])
            received = Received(absent.expand(-1, -1, self.framing.hop), absent)
        other = self._spectrum_of(received, noisy, state)
        spectrum, mask = self.multi_node(join(noisy, other), state)
        return Estimate(spectrum, {"mask": mask})

    def _spectrum_of(self, received: Received, noisy: Spectrum, state: State) -> Spectrum:
        """A frame with a hop missing would not match the local ones, so it counts as silence."""
        other = self.link_framing.analyse(received.values.flatten(1)[:, None], state)
        # Nothing is missed in silence, such as that before the first samples have crossed.
        missed = (1 - received.present) * has_sound(noisy)[:, 0]
        missing = in_frames(self, missed, self.framing.hops_in_frame, state)
        return other.scaled(1 - missing.amax(-1, keepdim=True)[:, None])
