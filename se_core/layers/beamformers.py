"""From covariances to the weights w of a spatial filter, whose output is w^H y.

Each estimates the speech at channel 0. `trade_off` is the usual mu: a larger one takes away more
noise and distorts the speech more.
"""

import torch
from torch import Tensor, nn

from se_core.layers.covariances import Covariances
from se_core.layers.hermitian import column, inner, loaded, solve, times, trace
from se_core.layers.relative import first_channel
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State

ROUNDING = 1e-6  # well above the precision of float32
NUDGE = 1e-12  # towards channel 0, so that a direction survives where there is no speech


class SdwMwf(nn.Module):
    """The speech-distortion-weighted multichannel Wiener filter: (Rs + mu Rn)^-1 Rs e."""

    def __init__(self, trade_off: float) -> None:
        super().__init__()
        self.trade_off = trade_off

    def forward(self, covariances: Covariances, state: State) -> Spectrum:
        speech, noise = covariances
        # With a mask of 1, the noise's own loading is lost in the rounding of the speech.
        total = loaded(speech + self.trade_off * noise, ROUNDING * trace(speech))
        return solve(total, column(speech, 0))


class Gevd(nn.Module):
    """The same filter for speech of rank 1, from the leading solution of Rs q = lambda Rn q.

    Every frame finds q afresh, by `steps` of the power method from channel 0. So all frames are
    computed at once, and gradients stay finite where eigenvalues repeat.
    """

    def __init__(self, trade_off: float, steps: int) -> None:
        super().__init__()
        self.trade_off = trade_off
        self.steps = steps

    def forward(self, covariances: Covariances, state: State) -> Spectrum:
        weights, _ = self.refine(column(covariances.speech, 0), covariances)
        return weights

    def refine(self, steering: Spectrum, covariances: Covariances) -> tuple[Spectrum, Spectrum]:
        """From a guess at Rn q, of any scale and phase, to the weights and a better q."""
        for _ in range(self.steps):
            direction = _normalised(steering)
            q = solve(covariances.noise, direction)
            steering = times(covariances.speech, q)
        noise_power = inner(q, direction).real  # q^H Rn q
        eigenvalue = inner(q, steering).real / noise_power
        q_scaled = q.scaled(eigenvalue / (eigenvalue + self.trade_off) / noise_power)
        return q_scaled.times(first_channel(direction).conjugate()), q


class TrackedGevd(Gevd):
    """Every frame starts from the q of the one before, and so needs fewer steps."""

    def forward(self, covariances: Covariances, state: State) -> Spectrum:
        batch, channels, _, _, bins = covariances.speech.shape
        q = Spectrum(*state.read(self, (2, batch, channels, 1, bins), like=covariances.speech))
        frames = []
        for speech, noise in zip(*(matrix.split(1, -2) for matrix in covariances), strict=True):
            weights, q = self.refine(times(speech, q), Covariances(speech, noise))
            frames.append(torch.stack(weights))
        state.write(self, torch.stack(q))
        return Spectrum(*torch.cat(frames, -2))


class ExactGevd(Gevd):
    """Takes q from an eigensolver, which no model file can hold.

    An eigenvector's gradient is infinite where eigenvalues repeat. So gradients pass only through
    the power steps that follow, which leave an exact q as it is.
    """

    def forward(self, covariances: Covariances, state: State) -> Spectrum:
        speech, noise = (_unpacked(matrix.detach()) for matrix in covariances)
        whitening = torch.linalg.inv(torch.linalg.cholesky(noise))
        _, vectors = torch.linalg.eigh(whitening @ speech @ whitening.mH)
        steering = (noise @ whitening.mH @ vectors)[..., -1].movedim(-1, 1)
        steering = steering / steering.abs().amax(1, keepdim=True)
        parts = torch.view_as_real(steering).to(covariances.speech.dtype).unbind(-1)
        weights, _ = self.refine(Spectrum(*parts), covariances)
        return weights


def _normalised(v: Spectrum) -> Spectrum:
    """By the sum of absolute values, since squares can overflow."""
    real = torch.cat([v.real[:, :1] + NUDGE, v.real[:, 1:]], 1)
    size = (v.real.abs() + v.imag.abs()).sum(1, keepdim=True) + NUDGE
    return Spectrum(real, v.imag).scaled(1 / size)


def _unpacked(matrix: Tensor) -> Tensor:
    """To complex (batch, frames, bins, channels, channels) in double precision."""
    packed = matrix.double().movedim((1, 2), (-2, -1))
    return torch.complex(packed + packed.mT, packed - packed.mT) / 2
