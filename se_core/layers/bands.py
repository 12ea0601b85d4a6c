"""Fixed maps along frequency: ERB bands, and each band's neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def erb_triangles(first_bin: int, bins: int, bands: int, rate: int) -> Tensor:
    """Triangles evenly spaced in ERB from `first_bin` up: (bands, bins - first_bin).

    Each is 1 at its centre and 0 at its neighbours', so every bin's weights sum to 1.
    """
    bin_width = rate / 2 / (bins - 1)
    ends = torch.tensor([first_bin, bins - 1], dtype=torch.float64) * bin_width
    lowest, highest = torch.log10(1 + 0.00437 * ends)
    erbs = torch.linspace(lowest, highest, bands, dtype=torch.float64)
    centres = ((10**erbs - 1) / 0.00437 / bin_width).round()
    # Low bands can be narrower than a bin. Give each a bin of its own.
    centres = torch.maximum(centres, first_bin + torch.arange(bands))

    positions = torch.arange(first_bin, bins)
    below = torch.cat([centres[:1] - 1, centres[:-1]])[:, None]
    above = torch.cat([centres[1:], centres[-1:] + 1])[:, None]
    rising = (positions - below) / (centres[:, None] - below)
    falling = (above - positions) / (above - centres[:, None])
    return torch.minimum(rising, falling).clamp(min=0).float()


class BandMap(nn.Module):
    """Pass the lowest `kept` bands through and map the rest by a fixed (out, in) matrix.

    `erb_triangles` merges bins into bands, and its transpose splits them again.
    """

    matrix: Tensor

    def __init__(self, kept: int, matrix: Tensor) -> None:
        super().__init__()
        self.kept = kept
        self.register_buffer("matrix", matrix.contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x[..., : self.kept], F.linear(x[..., self.kept :], self.matrix)], -1)


class SparseBandMap(BandMap):
    """Its model file holds only the few weights of each output that are not zero.

    As dense matrices, two ERB maps would outweigh a small 8-bit network.
    """

    def __init__(self, kept: int, matrix: Tensor) -> None:
        super().__init__(kept, matrix)
        is_used = matrix != 0
        taps = torch.arange(int(is_used.sum(1).max()))[:, None]
        first = is_used.int().argmax(1).clamp(max=matrix.shape[1] - len(taps))
        self.sources = nn.Buffer((kept + first + taps).int(), persistent=False)  # (taps, out)
        self.weights = nn.Buffer(matrix.T.gather(0, first + taps), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_by_taps(x) if torch.compiler.is_exporting() else super().forward(x)

    def forward_by_taps(self, x: Tensor) -> Tensor:
        taps = x.index_select(-1, self.sources.flatten()).unflatten(-1, self.sources.shape)
        return torch.cat([x[..., : self.kept], (taps * self.weights).sum(-2)], -1)


def with_neighbours(x: Tensor) -> Tensor:
    """Subband feature extraction (SFE): each channel becomes the band below, its own and above."""
    padded = F.pad(x, (1, 1))
    return torch.stack([padded[..., :-2], x, padded[..., 2:]], 2).flatten(1, 2)
