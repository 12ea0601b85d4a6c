"""Covariances of speech and of noise, from a mixture and a mask."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from se_core.layers.hermitian import loaded, outer, trace
from se_core.layers.smoothing import Recursion
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State

FLOOR = 1e-10  # loading in proportion to the trace does nothing for silence


class Covariances(NamedTuple):
    """Packed Hermitian matrices, (batch, channels, channels, frames or 1, bins)."""

    speech: Tensor
    noise: Tensor


def has_sound(spectrum: Spectrum) -> Tensor:
    """(batch, channels, frames, 1): 0 where a frame is digital silence, and else 1."""
    return (spectrum.real.abs().amax(-1, keepdim=True) > 0).to(spectrum.real.dtype)


class MaskedCovariances(nn.Module):
    """Averages over time of the mixture times the mask, and of the rest of the mixture.

    Args:
        forgetting: what each frame keeps of the average so far. None averages the whole clip,
            which is not causal.
        loading: the share of the noise's mean power that is added to its diagonal.
    """

    def __init__(self, forgetting: float | None, loading: float) -> None:
        super().__init__()
        if forgetting is not None and not 0 <= forgetting < 1:
            raise ValueError(f"forgetting is {forgetting}; it must be at least 0 and below 1.")
        self.forgetting = forgetting
        self.loading = loading
        self.speech_average = Recursion()
        self.noise_average = Recursion()

    def forward(self, mixture: Spectrum, mask: Tensor, state: State) -> Covariances:
        """The mask is (batch, 1, frames, bins), and serves every channel."""
        products = outer(mixture)
        # A channel that falls silent, as when a link drops, must leave the filter at once.
        live = has_sound(mixture)
        if self.forgetting is None:
            live = live.amax(-2, keepdim=True)
        both_live = live[:, :, None] * live[:, None]
        speech = both_live * self._average(self.speech_average, products, mask, state)
        noise = both_live * self._average(self.noise_average, products, 1 - mask, state)
        channels = mixture.real.shape[1]
        return Covariances(speech, loaded(noise, self.loading / channels * trace(noise) + FLOOR))

    def _average(
        self, recursion: Recursion, products: Tensor, mask: Tensor, state: State
    ) -> Tensor:
        weight = (mask * mask)[:, None]
        if self.forgetting is None:
            return (weight * products).mean(-2, keepdim=True)
        keep = torch.full_like(weight[:1, ..., :1, :1], self.forgetting)
        average: Tensor = recursion(keep, (1 - self.forgetting) * weight * products, state)
        return average
