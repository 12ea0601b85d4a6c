"""The recipe's model. conf/base.yaml names the class and gives its arguments."""

import torch
from torch import nn

from se_core.layers import GRU, Framing, Spectrum, State
from se_core.models import Estimate, Model


class TinyMask(Model):
    """A GRU that reads log powers and gives each bin a gain."""

    def __init__(self, hidden: int = 64) -> None:
        super().__init__(Framing(hop=256))
        self.encode = nn.Linear(self.framing.bins, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.gru = GRU(hidden, hidden)
        self.decode = nn.Linear(hidden, self.framing.bins)

    def forward(self, noisy: Spectrum, state: State) -> Estimate:
        """`noisy` is (batch, 1, frames, bins), for any number of frames.

        Training, files and streams all run this. Hand `state` to every layer that remembers.
        """
        features = torch.log(noisy.power()[:, 0] + 1e-4) / 5  # (batch, frames, bins)
        x = self.gru(torch.relu(self.norm(self.encode(features))), state)
        mask = torch.sigmoid(self.decode(x))[:, None]
        return Estimate(noisy.scaled(mask), taps={"mask": mask})
