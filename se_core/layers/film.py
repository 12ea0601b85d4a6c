"""Feature-wise linear modulation (FiLM) of one network by another that may be absent."""

import torch
from torch import Tensor, nn

FIRST_GAIN_LOGIT = 2.0


class FiLMGenerator(nn.Module):
    """Features (batch, bins, frames, channels) to controls (batch, frames, 2 * width)."""

    def __init__(self, channels: int, bins: int, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, 1)
        self.spread = nn.Linear(bins, 2 * width)
        nn.init.zeros_(self.spread.weight)
        nn.init.zeros_(self.spread.bias)
        nn.init.constant_(self.spread.bias[:width], FIRST_GAIN_LOGIT)

    def forward(self, features: Tensor) -> Tensor:
        controls: Tensor = self.spread(self.squeeze(features).squeeze(-1).transpose(1, 2))
        return controls


def film(x: Tensor, controls: Tensor, present: Tensor) -> Tensor:
    """Scale and shift (batch, frames, features), and leave it as it is where `present` is 0."""
    gain_logit, shift = controls.chunk(2, -1)
    return x + present * ((torch.sigmoid(gain_logit) - 1) * x + shift)
