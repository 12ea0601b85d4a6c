"""Complex spectra as two real tensors, because model files have no complex type."""

from typing import NamedTuple

from torch import Tensor

POWER_FLOOR = 1e-12  # keeps logarithms and gradients finite in silence


class Spectrum(NamedTuple):
    """Both parts are (batch, channels, frames, bins)."""

    real: Tensor
    imag: Tensor

    def power(self) -> Tensor:
        return self.real * self.real + self.imag * self.imag + POWER_FLOOR

    def scaled(self, gain: Tensor) -> "Spectrum":
        return Spectrum(self.real * gain, self.imag * gain)

    def times(self, other: "Spectrum") -> "Spectrum":
        return Spectrum(
            self.real * other.real - self.imag * other.imag,
            self.real * other.imag + self.imag * other.real,
        )

    def conjugate(self) -> "Spectrum":
        return Spectrum(self.real, -self.imag)

    def lowest(self, bins: int) -> "Spectrum":
        return Spectrum(self.real[..., :bins], self.imag[..., :bins])
