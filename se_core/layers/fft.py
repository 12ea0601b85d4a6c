"""The real FFT and its inverse, with a second kernel that a model file can hold.

That kernel is one Cooley-Tukey step. With sample n = 16 * row + column, it transforms down the
rows, turns each result by a twiddle factor and transforms across the columns. The two small
matrices take a fifth of the products of one large DFT matrix and a hundredth of its memory.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers.spectrum import Spectrum

COLUMNS = 16


def _rotations(first: int, second: int, period: int) -> tuple[Tensor, Tensor]:
    """Real and imaginary parts of exp(-2 pi j a b / period), each (first, second)."""
    turns = torch.outer(torch.arange(first), torch.arange(second)).double() / period
    return torch.cos(2 * math.pi * turns).float(), -torch.sin(2 * math.pi * turns).float()


class RealFFT(nn.Module):
    """Unnormalised, over the last axis: (..., size) samples to (..., size / 2 + 1) bins."""

    down_rows: Tensor
    across_columns: Tensor
    twiddle_real: Tensor
    twiddle_imag: Tensor
    inverse_weights: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        if size % COLUMNS:
            raise ValueError(f"The FFT size is {size}; it must be a multiple of {COLUMNS}.")
        self.size = size
        self.bins = size // 2 + 1
        self.rows = size // COLUMNS
        self.kept_columns = COLUMNS // 2 + 1  # the others mirror these

        real, imag = _rotations(self.kept_columns, COLUMNS, COLUMNS)
        across_columns = torch.cat([torch.cat([real, -imag], 1), torch.cat([imag, real], 1)])
        twiddle_real, twiddle_imag = _rotations(COLUMNS, self.rows, size)
        # Every bin but the first and the last also stands for its mirror image.
        inverse_weights = F.pad(torch.full((self.bins - 2,), 2.0), (1, 1), value=1.0) / size
        tables = {
            "down_rows": torch.cat(_rotations(self.rows, self.rows, self.rows), 1),
            "across_columns": across_columns,
            "twiddle_real": twiddle_real,
            "twiddle_imag": twiddle_imag,
            "inverse_weights": inverse_weights,
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(self, frames: Tensor) -> Spectrum:
        if torch.compiler.is_exporting():
            return self.forward_by_matrices(frames)
        bins = torch.fft.rfft(frames)
        return Spectrum(bins.real.contiguous(), bins.imag.contiguous())

    def inverse(self, spectrum: Spectrum) -> Tensor:
        if torch.compiler.is_exporting():
            return self.inverse_by_matrices(spectrum)
        frames: Tensor = torch.fft.irfft(torch.complex(*spectrum), self.size)
        return frames

    def forward_by_matrices(self, frames: Tensor) -> Spectrum:
        columns = frames.unflatten(-1, (self.rows, COLUMNS)).transpose(-1, -2)
        real, imag = (columns @ self.down_rows).chunk(2, -1)
        turned = torch.cat(self._turn(real, imag, self.twiddle_imag), -2)
        real, imag = (self.across_columns @ turned).chunk(2, -2)
        return Spectrum(real.flatten(-2), imag.flatten(-2)).lowest(self.bins)

    def inverse_by_matrices(self, spectrum: Spectrum) -> Tensor:
        """The same steps transposed and in reverse order."""
        padding = (0, self.kept_columns * self.rows - self.bins)
        parts = [F.pad(part, padding) for part in spectrum.scaled(self.inverse_weights)]
        stacked = torch.cat(parts, -1).unflatten(-1, (-1, self.rows))
        real, imag = (self.across_columns.T @ stacked).chunk(2, -2)
        turned = torch.cat(self._turn(real, imag, -self.twiddle_imag), -1)
        return (turned @ self.down_rows.T).transpose(-1, -2).flatten(-2)

    def _turn(self, real: Tensor, imag: Tensor, sine: Tensor) -> tuple[Tensor, Tensor]:
        cosine = self.twiddle_real
        return real * cosine - imag * sine, real * sine + imag * cosine
