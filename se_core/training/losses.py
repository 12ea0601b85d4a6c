"""Losses. Each takes a `Comparison` and returns one number."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum

EPSILON = 1e-8


class Signal(NamedTuple):
    samples: Tensor  # (batch, channels, samples)
    spectrum: Spectrum

    def scaled(self, gain: Tensor) -> "Signal":
        """`gain` is (batch, 1, 1)."""
        return Signal(self.samples * gain, self.spectrum.scaled(gain[..., None]))


class Comparison(NamedTuple):
    """Everything that a loss may look at."""

    estimate: Signal
    target: Signal
    noisy: Signal
    taps: dict[str, Tensor]
    target_taps: dict[str, Tensor] | None = None  # a teacher's, if it has the model's frames


def mean_square_error(estimate: Tensor, target: Tensor) -> Tensor:
    """Several times faster on a CPU than torch's own."""
    error = (estimate - target).flatten()
    return error @ error / len(error)


def si_snr_bels(estimate: Tensor, target: Tensor) -> Tensor:
    """Scale-invariant SNR over the last axis, in tens of dB. No mean is removed."""
    target_energy = target.square().sum(-1, keepdim=True)
    projection = target * (estimate * target).sum(-1, keepdim=True) / (target_energy + EPSILON)
    error = (estimate - projection).square().sum(-1)
    return torch.log10(projection.square().sum(-1) / (error + EPSILON) + EPSILON)


def compress(spectrum: Spectrum) -> tuple[Tensor, Spectrum]:
    """Raise magnitudes to the power of 0.3. Returns them, and the spectrum that has them."""
    log_power = spectrum.power().log()  # one log and two exps are cheaper than two powers
    return torch.exp(0.15 * log_power), spectrum.scaled(torch.exp(-0.35 * log_power))


class HybridLoss(nn.Module):
    """GTCRN's loss: errors of the compressed spectrum and of its magnitude, less the SI-SNR."""

    def __init__(
        self, complex_weight: float = 30, magnitude_weight: float = 70, si_snr_weight: float = 1
    ) -> None:
        super().__init__()
        self.complex_weight = complex_weight
        self.magnitude_weight = magnitude_weight
        self.si_snr_weight = si_snr_weight

    def forward(self, comparison: Comparison) -> Tensor:
        magnitude, estimate = compress(comparison.estimate.spectrum)
        target_magnitude, target = compress(comparison.target.spectrum)
        complex_error = mean_square_error(estimate.real, target.real)
        complex_error = complex_error + mean_square_error(estimate.imag, target.imag)
        si_snr = si_snr_bels(comparison.estimate.samples, comparison.target.samples)
        return (
            self.complex_weight * complex_error
            + self.magnitude_weight * mean_square_error(magnitude, target_magnitude)
            - self.si_snr_weight * si_snr.mean()
        )
