"""Recurrent layers on (batch, frames, features)."""

import torch
from torch import Tensor, nn

from se_core.layers.state import State


class GRU(nn.Module):
    """One forward GRU layer whose hidden state lives in the stream's `State`."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.cell = nn.GRU(inputs, hidden, batch_first=True)

    def forward(self, x: Tensor, state: State) -> Tensor:
        hidden = state.read(self, (1, x.shape[0], self.cell.hidden_size), like=x)
        outputs: tuple[Tensor, Tensor] = self.cell(x, hidden)
        y, hidden = outputs
        state.write(self, hidden)
        return y


class GroupedGRU(nn.Module):
    """Cut the features into equal runs and give each a GRU of its own."""

    def __init__(self, features: int, groups: int) -> None:
        super().__init__()
        if features % groups:
            raise ValueError(f"{features} features cannot be cut into {groups} equal groups.")
        width = features // groups
        self.groups = nn.ModuleList(GRU(width, width) for _ in range(groups))

    def forward(self, x: Tensor, state: State) -> Tensor:
        runs = x.chunk(len(self.groups), -1)
        return torch.cat([gru(run, state) for gru, run in zip(self.groups, runs, strict=True)], -1)
