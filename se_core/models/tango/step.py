"""One step of TANGO at one ear: a network estimates a mask, and the mask steers a filter."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from se_core.layers import Spectrum, State
from se_core.layers.spatial import SpatialFilter
from se_core.layers.stand_in import WithStandIn

Settings = Mapping[str, Any]


class Filtered(NamedTuple):
    spectrum: Spectrum  # one channel
    mask: Tensor


class Step(nn.Module):
    def __init__(
        self,
        network: nn.Module,
        spatial_filter: Settings,
        training_filter: Settings | None,
    ) -> None:
        super().__init__()
        self.network = network
        self.filter: nn.Module = SpatialFilter(**spatial_filter)
        if training_filter:
            self.filter = WithStandIn(self.filter, SpatialFilter(**training_filter))

    def forward(self, mixture: Spectrum, state: State, heard: Spectrum | None = None) -> Filtered:
        """`mixture` is front, rear and any third signal. The network reads it, or else `heard`."""
        mask = self.network(mixture if heard is None else heard, state)
        return Filtered(self.filter(mixture, mask, state), mask)
