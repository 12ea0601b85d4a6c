"""The recursive multichannel Wiener filter (MCWF).

In every bin it is the filter over the microphones Y that has come closest to an estimate S of the
speech in the recent past: W = cov(Y, Y)^-1 cov(Y, S). Spectra are (batch, channels, frames, bins).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import hermitian
from se_core.layers.relative import SpectrumDelay
from se_core.layers.smoothing import Recursion
from se_core.layers.spectrum import POWER_FLOOR, Spectrum
from se_core.layers.state import State

FIRST_SMOOTHING = -5.6  # a new frame then weighs 0.02


class Covariance(nn.Module):
    """cov(Y, Y), packed and loaded. `weight` is the share of the newest frame."""

    def __init__(self, loading: float) -> None:
        super().__init__()
        self.loading = loading
        self.recursion = Recursion()

    def forward(self, noisy: Spectrum, weight: Tensor, state: State) -> Tensor:
        weight = weight[:, None]
        covariance = self.recursion(1 - weight, weight * hermitian.outer(noisy), state)
        # The covariance is singular at the start, in silence and with a dead microphone.
        amount = self.loading / noisy.real.shape[1] * hermitian.trace(covariance) + POWER_FLOOR
        return hermitian.loaded(covariance, amount)


def cross_term(noisy: Spectrum, estimate: Spectrum, weight: Tensor) -> Spectrum:
    """What one frame adds to cov(Y, S)."""
    return noisy.times(estimate.scaled(weight).conjugate())


class CrossCovariance(nn.Module):
    """cov(Y, S): the past fades by `weight`, and `term` is added as it is."""

    def __init__(self) -> None:
        super().__init__()
        self.recursion = Recursion()

    def forward(self, term: Spectrum, weight: Tensor, state: State) -> Spectrum:
        return Spectrum(*self.recursion(1 - weight, torch.cat(term, 1), state).chunk(2, 1))


class LateEstimate(NamedTuple):
    """A better estimate of an earlier frame."""

    noisy: Spectrum  # of that frame
    estimate: Spectrum
    trust: Tensor  # (batch, 1, frames, 1): the paper's 1 - alpha, and 0 where there is none


class Fusion(nn.Module):
    """How a late estimate joins the term that a frame adds to the cross-covariance."""

    def forward(
        self, term: Spectrum, own: Spectrum, late: LateEstimate, weight: Tensor, state: State
    ) -> Spectrum:
        """`term` is the `cross_term` of the edge's `own` estimate."""
        raise NotImplementedError


class PaperFusion(Fusion):
    """Blend the late term in as if it were new, which puts the two covariances out of step."""

    def forward(
        self, term: Spectrum, own: Spectrum, late: LateEstimate, weight: Tensor, state: State
    ) -> Spectrum:
        late_term = cross_term(late.noisy, late.estimate, weight * late.trust)
        return _add(term.scaled(1 - late.trust), late_term)


class CorrectedFusion(Fusion):
    """Swap the earlier frame's term for the late one, at the weight which that frame has by now."""

    def __init__(self, delay: int) -> None:
        super().__init__()
        self.delay = delay
        self.earlier = SpectrumDelay(delay)

    def forward(
        self, term: Spectrum, own: Spectrum, late: LateEstimate, weight: Tensor, state: State
    ) -> Spectrum:
        delay, frames = self.delay, weight.shape[2]
        weights = state.with_past(self, weight, delay, dim=2)
        remaining = weights[:, :, :frames]
        for step in range(1, delay + 1):
            remaining = remaining * (1 - weights[:, :, step : step + frames])

        earlier = self.earlier(own, state)
        change = Spectrum(late.estimate.real - earlier.real, late.estimate.imag - earlier.imag)
        return _add(term, cross_term(late.noisy, change, remaining * late.trust))


def _add(a: Spectrum, b: Spectrum) -> Spectrum:
    return Spectrum(a.real + b.real, a.imag + b.imag)


class MCWF(nn.Module):
    """The filter with learned smoothing: a network sets the length of its memory in every frame.

    `loading` is added to the diagonal of the covariance, as a share of that diagonal's mean.
    """

    def __init__(
        self, microphones: int, bins: int, loading: float = 1e-4, fusion: Fusion | None = None
    ) -> None:
        super().__init__()
        self.noisy_smoothing = nn.Parameter(torch.full((bins,), FIRST_SMOOTHING))
        self.cross_smoothing = nn.Parameter(torch.full((bins,), FIRST_SMOOTHING))
        self.covariance = Covariance(loading)
        self.cross_covariance = CrossCovariance()
        self.fusion = fusion
        # A convention that fits the paper's totals, and no count of what runs here.
        complex_products = 3 * microphones**2 + 5 * microphones + (microphones if fusion else 0)
        self.booked_macs = 4 * complex_products * bins

    def forward(
        self,
        noisy: Spectrum,
        estimate: Spectrum,
        inertia: Tensor,
        state: State,
        late: LateEstimate | None = None,
    ) -> Spectrum:
        """`inertia`, (batch, 2, frames, 1), is the paper's w for each of the two covariances."""
        noisy_inertia, cross_inertia = F.softplus(inertia).chunk(2, 1)
        noisy_weight = torch.sigmoid(self.noisy_smoothing * noisy_inertia)
        weight = torch.sigmoid(self.cross_smoothing * cross_inertia)
        term = cross_term(noisy, estimate, weight)
        if self.fusion and late:
            term = self.fusion(term, estimate, late, weight, state)
        whitened = hermitian.solve(self.covariance(noisy, noisy_weight, state), noisy)
        return hermitian.inner(self.cross_covariance(term, weight, state), whitened)
