"""A loss with two terms for what listeners notice.

One is built like PESQ's model of hearing (ITU-T P.862) and one like STOI's (Taal et al.). So those
two scores flatter a model trained with it, against one that was not.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from se_core.model_file import RATE
from se_core.training.losses import Comparison, HybridLoss

BINS = 257
BANDS = 48
BARKS = 21.3  # up to 8 kHz
LISTENING_POWER = 2e9  # of a frame of speech, where 1 is just audible at 1 kHz
LOUDNESS_EXPONENT = 0.23
SYLLABLE_FRAMES = 20
ENVELOPE_FRAMES = 24


def _bark(hertz: Tensor) -> Tensor:
    return 13 * torch.atan(0.00076 * hertz) + 3.5 * torch.atan((hertz / 7500) ** 2)


def _hearing_threshold(hertz: Tensor) -> Tensor:
    """Terhardt's curve, as a power."""
    khz = hertz / 1000
    decibels = 3.64 * khz**-0.8 - 6.5 * torch.exp(-0.6 * (khz - 3.3) ** 2) + 1e-3 * khz**4
    return 10 ** ((decibels - 3.4) / 10)


class Disturbance(nn.Module):
    """From two power spectra, (..., frames, bins), to about what PESQ would take off for each."""

    to_bands: Tensor
    threshold: Tensor
    speech_band: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__()
        hertz = torch.linspace(0, RATE / 2, bins)
        band = (_bark(hertz) * (BANDS / BARKS)).long().clamp(max=BANDS - 1)
        members = F.one_hot(band, BANDS).float()
        centres = (hertz @ members / members.sum(0).clamp(min=1)).clamp(min=20)
        high_pass = hertz**4 / (hertz**4 + 100.0**4)
        tables = {
            "to_bands": members * high_pass[:, None],
            "threshold": _hearing_threshold(centres),
            "speech_band": ((centres > 350) & (centres < 3250)).float(),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(self, estimate: Tensor, target: Tensor) -> Tensor:
        estimate, target = self._aligned(estimate @ self.to_bands, target @ self.to_bands)
        heard, wanted = self._loudness(estimate), self._loudness(target)
        error = F.relu((heard - wanted).abs() - 0.25 * torch.minimum(heard, wanted))
        # What was added disturbs more than what is missing.
        excess = ((estimate + 50) / (target + 50)) ** 1.2
        asymmetry = torch.where(excess < 3, 0, excess.clamp(max=12))

        band_width = BARKS / BANDS
        symmetric = ((error * error).sum(-1) * BARKS + 1e-6).sqrt() * band_width
        asymmetric = (error * asymmetry).sum(-1) * band_width
        quietness = ((target.sum(-1) + 1e5) / 1e7) ** -0.04
        return 0.1 * _over_time(symmetric * quietness) + 0.031 * _over_time(asymmetric * quietness)

    def _aligned(self, estimate: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Bring both to the listening level, and forgive each frame some error in its gain."""
        level = (target * self.speech_band).sum(-1, keepdim=True).mean(-2, keepdim=True)
        gain = LISTENING_POWER / (level + 1e-3)
        estimate, target = estimate * gain, target * gain
        ratio = (target.sum(-1, keepdim=True) + 5e3) / (estimate.sum(-1, keepdim=True) + 5e3)
        return estimate * ratio.clamp(3e-4, 5), target

    def _loudness(self, power: Tensor) -> Tensor:
        """Zwicker's law, in sone for each Bark."""
        grown = (0.5 + 0.5 * power / self.threshold) ** LOUDNESS_EXPONENT
        return 0.187 * (2 * self.threshold) ** LOUDNESS_EXPONENT * F.relu(grown - 1)


def _over_time(disturbance: Tensor) -> Tensor:
    """A syllable is as bad as its worst frames, and a clip is the RMS of its syllables."""
    frames = disturbance.clamp(max=45).flatten(0, -2)
    span = min(SYLLABLE_FRAMES, frames.shape[-1])
    syllables = F.avg_pool1d(frames**6, span, max(span // 2, 1))
    return ((syllables + 1e-6) ** (1 / 3)).mean(-1).sqrt().view(disturbance.shape[:-1])


class EnvelopeMismatch(nn.Module):
    """From two power spectra, (..., frames, bins), to about 1 - STOI over the whole batch."""

    to_bands: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__()
        hertz = torch.linspace(0, RATE / 2, bins)
        third_octave = (3 * torch.log2(hertz / 150)).round()
        members = third_octave[:, None] == torch.arange(15)
        self.register_buffer("to_bands", members.float(), persistent=False)

    def forward(self, estimate: Tensor, target: Tensor) -> Tensor:
        energy = target.sum(-1, keepdim=True)
        is_speech = (energy > 1e-4 * energy.amax(-2, keepdim=True) + 1e-6).float()
        span = min(ENVELOPE_FRAMES, target.shape[-2])
        envelopes = [(power @ self.to_bands).sqrt() * is_speech for power in (estimate, target)]
        heard, wanted, weight = (x.unfold(-2, span, 6) for x in (*envelopes, is_speech))

        # An error far above the speech is no worse than one of 15 dB.
        heard = torch.minimum(heard * _length(wanted) / _length(heard), 6.6 * wanted)
        heard, wanted = (x - x.mean(-1, keepdim=True) for x in (heard, wanted))
        correlation = (heard * wanted).sum(-1, keepdim=True) / (_length(heard) * _length(wanted))
        return ((1 - correlation) * weight).mean() / (weight.mean() + 1e-6)


def _length(x: Tensor) -> Tensor:
    return ((x * x).sum(-1, keepdim=True) + 1e-8).sqrt()


class PerceptualLoss(HybridLoss):
    """`HybridLoss` plus both terms, for a model with a hop of 16 ms."""

    def __init__(self, disturbance_weight: float = 1, envelope_weight: float = 5) -> None:
        super().__init__()
        self.disturbance_weight, self.envelope_weight = disturbance_weight, envelope_weight
        self.disturbance, self.envelope_mismatch = Disturbance(BINS), EnvelopeMismatch(BINS)

    def forward(self, comparison: Comparison) -> Tensor:
        estimate, target = comparison.estimate.spectrum.power(), comparison.target.spectrum.power()
        has_speech = target.mean((-1, -2)) > 1e-6
        disturbance: Tensor = self.disturbance(estimate, target) * has_speech
        mismatch: Tensor = self.envelope_mismatch(estimate, target)
        return (
            super().forward(comparison)
            + self.disturbance_weight * disturbance.mean()
            + self.envelope_weight * mismatch
        )
