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


class LSTM(nn.Module):
    """One forward LSTM layer. The stream's `State` holds its output and its memory, stacked."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.cell = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, x: Tensor, state: State) -> Tensor:
        before = state.read(self, (2, x.shape[0], self.cell.hidden_size), like=x)
        outputs: tuple[Tensor, tuple[Tensor, Tensor]] = self.cell(x, (before[:1], before[1:]))
        y, after = outputs
        state.write(self, torch.cat(after))
        return y


class Grouped(nn.Module):
    """Cut the features into equal runs and give each a recurrent layer of its own."""

    def __init__(self, layer: type[GRU | LSTM], features: int, groups: int) -> None:
        super().__init__()
        if features % groups:
            raise ValueError(f"{features} features cannot be cut into {groups} equal groups.")
        width = features // groups
        self.groups = nn.ModuleList(layer(width, width) for _ in range(groups))

    def forward(self, x: Tensor, state: State) -> Tensor:
        runs = x.chunk(len(self.groups), -1)
        return torch.cat([rnn(run, state) for rnn, run in zip(self.groups, runs, strict=True)], -1)


class GroupedGRU(Grouped):
    def __init__(self, features: int, groups: int) -> None:
        super().__init__(GRU, features, groups)


class GroupedLSTM(Grouped):
    def __init__(self, features: int, groups: int) -> None:
        super().__init__(LSTM, features, groups)


def interleave(x: Tensor, groups: int) -> Tensor:
    """Deal the groups' features out in turn, so that each group of the next layer sees them all."""
    dealt: Tensor = x.unflatten(-1, (groups, -1)).transpose(-1, -2).flatten(-2)
    return dealt
