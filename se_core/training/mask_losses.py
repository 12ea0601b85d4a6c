"""Losses for models whose mask steers a spatial filter. They read the tap "mask"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from se_core.layers import Framing, Spectrum
from se_core.training.losses import EPSILON, Comparison, Signal, mean_square_error
from se_core.training.perceptual import PerceptualLoss

BEST_SIR_BELS = 2.5
FRONT_MICROPHONES = (0, 2)  # of two hearing aids: the inputs that the outputs line up with


def ideal_mask(clean: Spectrum, noisy: Spectrum, references: Sequence[int]) -> Tensor:
    """|S| / (|S| + |N|) at the reference microphones, where N is all that is not S."""
    real, imag = (_at(part, references) for part in noisy)
    speech = clean.power().sqrt()
    return speech / (speech + Spectrum(real - clean.real, imag - clean.imag).power().sqrt())


def mask_error(comparison: Comparison, references: Sequence[int], tap: str = "mask") -> Tensor:
    """Against the teacher's mask if the target is a teacher's, and else against the ideal one."""
    if comparison.target_taps and tap in comparison.target_taps:
        target = comparison.target_taps[tap]
    else:
        clean, noisy = comparison.target.spectrum, comparison.noisy.spectrum
        target = ideal_mask(clean, noisy, references)
    return mean_square_error(comparison.taps[tap], target)


class MaskAndFilterLoss(nn.Module):
    """TANGO's loss: errors of the last mask, and of the last filter's uncompressed spectrum.

    A `mask_share` of 1 trains the masks alone, and then every mask counts.
    """

    def __init__(
        self,
        mask_share: float = 0.3,
        magnitude_share: float = 0.7,
        references: Sequence[int] = FRONT_MICROPHONES,
    ) -> None:
        super().__init__()
        self.references = references
        self.mask_share = mask_share
        self.magnitude_share = magnitude_share

    def forward(self, comparison: Comparison) -> Tensor:
        if self.mask_share == 1:
            masks = [tap for tap in comparison.taps if tap.endswith("mask")]
            errors = [mask_error(comparison, self.references, tap) for tap in masks]
            return torch.stack(errors).mean()

        estimate, target = comparison.estimate.spectrum, comparison.target.spectrum
        complex_error = mean_square_error(estimate.real, target.real)
        complex_error = complex_error + mean_square_error(estimate.imag, target.imag)
        magnitude_error = mean_square_error(estimate.power().sqrt(), target.power().sqrt())
        filter_error = torch.lerp(complex_error, magnitude_error, self.magnitude_share)
        return torch.lerp(filter_error, mask_error(comparison, self.references), self.mask_share)


class BinauralLoss(PerceptualLoss):
    """`PerceptualLoss` on the audio that comes out, plus its SI-SIR and the mask's error.

    The audio is analysed afresh, since a filter's spectrum is not quite that of any signal.
    """

    def __init__(
        self,
        mask_weight: float = 1,
        si_snr_weight: float = 2,
        si_sir_weight: float = 1,
        disturbance_weight: float = 0.5,
        envelope_weight: float = 20,
        references: Sequence[int] = FRONT_MICROPHONES,
    ) -> None:
        super().__init__(disturbance_weight, envelope_weight)
        self.mask_weight = mask_weight
        self.si_snr_weight = si_snr_weight
        self.si_sir_weight = si_sir_weight
        self.references = references
        self.framing = Framing(hop=256)

    def forward(self, comparison: Comparison) -> Tensor:
        estimate, target = comparison.estimate.samples, comparison.target.samples
        noise = _at(comparison.noisy.samples, self.references) - target
        heard = comparison._replace(estimate=self._signal(estimate), target=self._signal(target))
        return (
            super().forward(heard)
            - self.si_sir_weight * si_sir_bels(estimate, target, noise).mean()
            + self.mask_weight * mask_error(comparison, self.references)
        )

    def _signal(self, samples: Tensor) -> Signal:
        """By real matrices, which torch.compile can take."""
        hop, window = self.framing.hop, self.framing.window
        frames = samples.unfold(-1, 2 * hop, hop) * window
        return Signal(samples, self.framing.fft.forward_by_matrices(frames))


def si_sir_bels(estimate: Tensor, target: Tensor, noise: Tensor) -> Tensor:
    """The target's part of the estimate over the noise's, in tens of dB, up to `BEST_SIR_BELS`."""

    def part_along(x: Tensor, direction: Tensor) -> Tensor:
        energy = direction.square().sum(-1, keepdim=True)
        return direction * (x * direction).sum(-1, keepdim=True) / (energy + EPSILON)

    wanted = part_along(estimate, target).square().sum(-1)
    leaked = part_along(estimate, noise - part_along(noise, target)).square().sum(-1)
    return torch.log10((wanted + EPSILON) / (leaked + 10**-BEST_SIR_BELS * wanted + EPSILON))


def _at(x: Tensor, channels: Sequence[int]) -> Tensor:
    return torch.stack([x[:, channel] for channel in channels], 1)
