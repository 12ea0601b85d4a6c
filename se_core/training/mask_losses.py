"""Losses for models whose mask steers a spatial filter. They read the tap "mask"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum
from se_core.training.losses import Comparison, HybridLoss, mean_square_error

FRONT_MICROPHONES = (0, 2)  # of two hearing aids: the inputs that the outputs line up with


def ideal_mask(clean: Spectrum, noisy: Spectrum, references: Sequence[int]) -> Tensor:
    """|S| / (|S| + |N|) at the reference microphones, where N is all that is not S."""
    real, imag = (torch.stack([part[:, index] for index in references], 1) for part in noisy)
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


class GuidedHybridLoss(HybridLoss):
    """`HybridLoss` on the filter's output, with the mask's error to guide the first steps."""

    def __init__(
        self,
        mask_weight: float = 3,
        si_snr_weight: float = 2,
        references: Sequence[int] = FRONT_MICROPHONES,
    ) -> None:
        super().__init__(si_snr_weight=si_snr_weight)
        self.references = references
        self.mask_weight = mask_weight

    def forward(self, comparison: Comparison) -> Tensor:
        guidance = self.mask_weight * mask_error(comparison, self.references)
        return super().forward(comparison) + guidance
