"""Signs of a talker straight ahead. They have no weights.

Such a talker reaches both ears alike, and an ear's front microphone before its rear one.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum, State
from se_core.layers.covariances import has_sound
from se_core.layers.smoothing import Recursion
from se_core.model_file import RATE

# Time constants.
LEVEL_SECONDS, CANCELLER_SECONDS, RATIO_SECONDS = 1.5, 0.8, 0.023
QUIETEST = 0.01  # relative to the running level; anything below it looks alike
TINY = 1e-9
REAR_LAG = 0.007  # radians for each bin, by which sound from ahead is later 12 mm further back
# In training: how far the rear microphone's phase is off, in radians, and how often it is dead.
PHASE_ERROR, DEAD_SHARE = 0.05, 0.1


class Cues(NamedTuple):
    """None of them depends on the loudness. One whose microphone is silent is 0."""

    levels: Tensor  # (batch, 2, frames, bins): at this ear, and of the sound from ahead
    ahead: Tensor  # (batch, frames, bins): the sound from ahead over the ears' difference
    bands: Tensor  # (batch, frames, 64): four cues of direction for each of 16 bands


class Fading(nn.Module):
    """An average over the last `seconds`, from zero."""

    def __init__(self, seconds: float, hop: int) -> None:
        super().__init__()
        self.new_share = 1 - math.exp(-hop / RATE / seconds)
        self.keep = nn.Buffer(torch.full((1, 1), 1 - self.new_share), persistent=False)
        self.recursion = Recursion()

    def forward(self, x: Tensor, state: State) -> Tensor:
        average: Tensor = self.recursion(self.keep, self.new_share * x, state)
        return average


class FrontalCues(nn.Module):
    """From this ear's front and rear and the other's front, (batch, 3, frames, 257)."""

    def __init__(self, hop: int) -> None:
        super().__init__()
        self.usual_magnitude = Fading(LEVEL_SECONDS, hop)
        self.frames_heard = Fading(LEVEL_SECONDS, hop)
        self.canceller = Fading(CANCELLER_SECONDS, hop)
        self.recent = Fading(RATIO_SECONDS, hop)
        self.rear_lag = nn.Buffer(REAR_LAG * torch.arange(257).clamp(min=4), persistent=False)

    def forward(self, mixture: Spectrum, state: State) -> Cues:
        own, rear, other = map(Spectrum, mixture.real.unbind(1), mixture.imag.unbind(1))
        is_live = has_sound(own)
        is_linked = is_live * has_sound(other)
        mean = Spectrum((own.real + other.real) / 2, (own.imag + other.imag) / 2)
        difference = Spectrum(own.real - mean.real, own.imag - mean.imag)

        power = own.power()
        ahead = self._cancelled(mean, difference, is_linked, state).power()
        ahead = is_linked * ahead + (1 - is_linked) * power
        recent = self.recent(torch.stack([ahead, difference.power()], 1), state)

        both_ears = _in_bands(power + other.power())
        coherence = [3 * _in_bands(part) / both_ears for part in own.times(other.conjugate())]
        share = _log_ratio(_in_bands(ahead), _in_bands(power))
        return Cues(
            self._relative(torch.stack([power, ahead], 1).sqrt(), is_live[:, None], state),
            is_linked * _log_ratio(recent[:, 0], recent[:, 1]) / 2,
            torch.stack([*coherence, share, self._frontness(own, rear)], -1).flatten(-2),
        )

    def _frontness(self, front: Spectrum, rear: Spectrum) -> Tensor:
        """About 1.5 in a band whose sound comes from ahead, and -1.5 from behind."""
        if self.training:
            luck, error = torch.rand(2, len(rear.real), 1, 1, device=rear.real.device)
            turn = PHASE_ERROR * (2 * error - 1)
            rear = rear.times(Spectrum(turn.cos(), turn.sin()).scaled(luck > DEAD_SHARE))
        lead = _in_bands(front.times(rear.conjugate()).imag / self.rear_lag)
        return (3 * lead / _in_bands(front.power() + rear.power())).clamp(-3, 3)

    def _cancelled(
        self, mean: Spectrum, difference: Spectrum, is_linked: Tensor, state: State
    ) -> Spectrum:
        """Take from the ears' mean what their difference, which lacks the talker, predicts of it.

        Every frame weighs the same, or loud speech would teach it to cancel speech.
        """
        weight = is_linked / (mean.power() + difference.power())
        terms = [*mean.times(difference.conjugate()), difference.power()]
        real, imag, power = self.canceller(torch.stack(terms, 1) * weight[:, None], state).unbind(1)
        noise = Spectrum(real, imag).scaled(1 / (power + 1e-4)).times(difference)
        return Spectrum(mean.real - noise.real, mean.imag - noise.imag)

    def _relative(self, magnitudes: Tensor, is_live: Tensor, state: State) -> Tensor:
        """Log magnitudes over a running level, midway between the bin's own and that of all bins.

        The first makes steady noise look flat, and the second keeps the shape of the spectrum.
        """
        total = self.usual_magnitude(is_live * magnitudes[:, :1], state)
        of_bin = total / (self.frames_heard(is_live, state) + TINY) + TINY
        level = (of_bin * of_bin.mean(-1, keepdim=True)).sqrt()
        return torch.log(is_live * magnitudes / level + QUIETEST)


def _in_bands(x: Tensor) -> Tensor:
    """Sums over 8 bands below 2 kHz and 8 above."""
    parts = x[..., 1:65], x[..., 65:]
    return torch.cat([part.unflatten(-1, (8, -1)).sum(-1) for part in parts], -1)


def _log_ratio(power: Tensor, reference: Tensor) -> Tensor:
    return (power / reference).log().clamp(-6, 6)
