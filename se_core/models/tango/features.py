"""What a mask network reads: one value for each channel, frame and bin."""

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum, State
from se_core.layers.covariances import has_sound
from se_core.layers.smoothing import Recursion

QUIETEST = 0.01  # relative to the running level; anything below it looks alike
TINY = 1e-9


class Magnitudes(nn.Module):
    """The paper's choice."""

    def forward(self, heard: Spectrum, state: State) -> Tensor:
        return heard.power().sqrt()


class RelativeLevels(nn.Module):
    """Log magnitudes over the running level of channel 0, so that loudness does not matter.

    That level lies midway between the bin's own and the mean of all bins. The first makes steady
    noise look flat, and the second keeps the shape of the spectrum from the first frame on.
    """

    def __init__(self, forgetting: float) -> None:
        super().__init__()
        self.forgetting = forgetting
        self.sum_magnitudes = Recursion()
        self.count_frames = Recursion()

    def forward(self, heard: Spectrum, state: State) -> Tensor:
        live = has_sound(heard)
        magnitudes = heard.power().sqrt()
        own = magnitudes[:, :1]
        keep = torch.full_like(own[:1, :, :1, :1], self.forgetting)
        frames = self.count_frames(keep, live[:, :1], state)
        of_bin = self.sum_magnitudes(keep, live[:, :1] * own, state) / (frames + TINY) + TINY
        level = (of_bin * of_bin.mean(-1, keepdim=True)).sqrt()
        # While nothing comes from the other ear, this one stands in for it.
        filled = live * magnitudes + (1 - live) * own
        return (live[:, :1] * filled / level + QUIETEST).log()
