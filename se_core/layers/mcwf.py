"""The recursive multichannel Wiener filter (MCWF).

In every bin it is the filter over the microphones Y that has come closest to an estimate S of the
speech in the recent past: W = cov(Y, Y)^-1 cov(Y, S). Spectra are (batch, channels, frames, bins).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.layers import hermitian
from se_core.layers.convolution import Delay
from se_core.layers.relative import SpectrumDelay
from se_core.layers.smoothing import Recursion
from se_core.layers.spectrum import POWER_FLOOR, Spectrum
from se_core.layers.state import State

FIRST_SMOOTHING = -5.6  # a new frame then weighs 0.02
HELP_MEMORY = 0.99


def fine_sigmoid(x: Tensor) -> Tensor:
    """For weights that span many decades: runtimes get a plain sigmoid right only to 1e-7."""
    return torch.exp(-F.softplus(-x))


class Terms(NamedTuple):
    """What one frame adds to the two covariances."""

    outer: Tensor  # Y Y^H, packed
    cross: Spectrum  # Y S*


def outer_term(noisy: Spectrum, weight: Tensor) -> Tensor:
    return weight[:, None] * hermitian.outer(noisy)


def cross_term(noisy: Spectrum, estimate: Spectrum, weight: Tensor) -> Spectrum:
    return noisy.times(estimate.scaled(weight).conjugate())


class Covariance(nn.Module):
    """cov(Y, Y), with `loading` times the mean of its diagonal added to that diagonal."""

    def __init__(self, loading: float) -> None:
        super().__init__()
        self.loading = loading
        self.recursion = Recursion()

    def forward(self, term: Tensor, keep: Tensor, state: State) -> Tensor:
        covariance = self.recursion(keep[:, None], term, state)
        # The covariance is singular at the start, in silence and with a dead microphone.
        amount = self.loading / term.shape[1] * hermitian.trace(covariance) + POWER_FLOOR
        return hermitian.loaded(covariance, amount)


class CrossCovariance(nn.Module):
    """cov(Y, S)."""

    def __init__(self) -> None:
        super().__init__()
        self.recursion = Recursion()

    def forward(self, term: Spectrum, keep: Tensor, state: State) -> Spectrum:
        return Spectrum(*self.recursion(keep, torch.cat(term, 1), state).chunk(2, 1))


class Frame(NamedTuple):
    """The microphones, an estimate of the speech, and their weights in the two covariances."""

    noisy: Spectrum
    estimate: Spectrum
    outer_weight: Tensor
    cross_weight: Tensor

    def outer(self) -> Tensor:
        return outer_term(self.noisy, self.outer_weight)

    def cross(self) -> Spectrum:
        return cross_term(self.noisy, self.estimate, self.cross_weight)

    def shared_with(self, late: "LateEstimate") -> tuple["Frame", "Frame"]:
        """This frame and the late one, which takes the part of the weights that it is trusted."""
        weights = self.outer_weight, self.cross_weight
        return (
            Frame(self.noisy, self.estimate, *(x * (1 - late.trust) for x in weights)),
            Frame(late.noisy, late.estimate, *(x * late.trust for x in weights)),
        )


class LateEstimate(NamedTuple):
    """A better estimate of an earlier frame."""

    noisy: Spectrum  # of that frame
    estimate: Spectrum
    trust: Tensor  # (batch, 1, frames, 1): the paper's 1 - alpha, and 0 where there is none


class Fusion(nn.Module):
    """How a late estimate joins the newest frame. `keep` is that of the cross-covariance."""

    late_outer = False  # whether it costs a second outer product

    def forward(self, own: Frame, late: LateEstimate, keep: Tensor, state: State) -> Terms:
        raise NotImplementedError


class PaperFusion(Fusion):
    """Blend the late cross term in as if it were new, which puts the covariances out of step."""

    def forward(self, own: Frame, late: LateEstimate, keep: Tensor, state: State) -> Terms:
        new, old = own.shared_with(late)
        return Terms(own.outer(), _add(new.cross(), old.cross()))


class MatchedFusion(Fusion):
    """Blend the late frame into both covariances.

    They stay in step, and the frames that only the edge has judged count for little in either.
    """

    late_outer = True

    def forward(self, own: Frame, late: LateEstimate, keep: Tensor, state: State) -> Terms:
        new, old = own.shared_with(late)
        return Terms(new.outer() + old.outer(), _add(new.cross(), old.cross()))


class CorrectedFusion(Fusion):
    """Swap the earlier frame's cross term for the late one, at the weight that it has by now."""

    def __init__(self, delay: int) -> None:
        super().__init__()
        self.delay = delay
        self.earlier_estimate, self.earlier_weight = SpectrumDelay(delay), Delay(delay)

    def forward(self, own: Frame, late: LateEstimate, keep: Tensor, state: State) -> Terms:
        weight = late.trust * self.earlier_weight(own.cross_weight, state)
        keeps = state.with_past(self, keep, max(self.delay - 1, 0), dim=2)
        for step in range(self.delay):
            weight = weight * keeps[:, :, step : step + keep.shape[2]]

        earlier = self.earlier_estimate(own.estimate, state)
        change = Spectrum(late.estimate.real - earlier.real, late.estimate.imag - earlier.imag)
        return Terms(own.outer(), _add(own.cross(), cross_term(late.noisy, change, weight)))


def _add(a: Spectrum, b: Spectrum) -> Spectrum:
    return Spectrum(a.real + b.real, a.imag + b.imag)


class Leak(nn.Module):
    """The share of the past that a frame forgets: `least`, and `helped` more with a server.

    Good estimates need no long averages. The second part fades in and out over about a second,
    so that when the server goes, what it left behind goes too.
    """

    def __init__(self, least: float = 0, helped: float = 0) -> None:
        super().__init__()
        self.least, self.helped = least, helped
        self.recursion = Recursion()

    def forward(self, late: LateEstimate | None, state: State) -> Tensor | float:
        if late is None or not self.helped:
            return self.least
        keep = torch.full_like(late.trust, HELP_MEMORY)
        recent_trust: Tensor = self.recursion(keep, (1 - keep) * late.trust, state)
        return self.least + self.helped * recent_trust


class MCWF(nn.Module):
    """The filter with learned smoothing: a network sets the length of its memory in every frame.

    Both covariances also forget by a `leak`, whatever the network says.
    """

    def __init__(
        self, microphones: int, bins: int, loading: float, leak: Leak, fusion: Fusion | None = None
    ) -> None:
        super().__init__()
        self.noisy_smoothing = nn.Parameter(torch.full((bins,), FIRST_SMOOTHING))
        self.cross_smoothing = nn.Parameter(torch.full((bins,), FIRST_SMOOTHING))
        self.covariance = Covariance(loading)
        self.cross_covariance = CrossCovariance()
        self.leak, self.fusion = leak, fusion
        # A convention that fits the paper's totals, and no count of what runs here.
        per_bin = 4 * (3 * microphones**2 + 5 * microphones)
        if fusion:
            per_bin += 4 * microphones + 2 * microphones**2 * fusion.late_outer
        self.booked_macs = per_bin * bins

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
        outer_weight = fine_sigmoid(self.noisy_smoothing * noisy_inertia)
        cross_weight = fine_sigmoid(self.cross_smoothing * cross_inertia)
        leak = self.leak(late, state)
        outer_keep, cross_keep = ((1 - x) * (1 - leak) for x in (outer_weight, cross_weight))

        own = Frame(noisy, estimate, outer_weight, cross_weight)
        if self.fusion and late:
            terms = self.fusion(own, late, cross_keep, state)
        else:
            terms = Terms(own.outer(), own.cross())
        whitened = hermitian.solve(self.covariance(terms.outer, outer_keep, state), noisy)
        return hermitian.inner(self.cross_covariance(terms.cross, cross_keep, state), whitened)
