"""The losses of cloud-boost: PCM for the server, and SNR for the edge."""

import torch
from torch import Tensor, nn

from se_core.layers import Spectrum
from se_core.training.losses import Comparison

SILENCE = 1e-3  # of the mixture's energy


class SNRLoss(nn.Module):
    """The signal-to-noise ratio in dB, negated and averaged over the clips.

    A clip without speech only asks for 30 dB less than the mixture, and no clip for an error
    below that.
    """

    def forward(self, comparison: Comparison) -> Tensor:
        target = comparison.target.samples
        floor = SILENCE * comparison.noisy.samples[:, :1].square().sum(-1) + 1e-12
        error = (comparison.estimate.samples - target).square().sum(-1)
        return 10 * torch.log10((error + floor) / (target.square().sum(-1) + floor)).mean()


class PCMLoss(nn.Module):
    """The phase-constrained magnitude loss of Pandey and Wang, on the speech and on the rest."""

    def forward(self, comparison: Comparison) -> Tensor:
        estimate, target = comparison.estimate.spectrum, comparison.target.spectrum
        noisy = comparison.noisy.spectrum

        def rest(speech: Spectrum) -> Spectrum:
            return Spectrum(noisy.real[:, :1] - speech.real, noisy.imag[:, :1] - speech.imag)

        return 0.5 * (_distance(estimate, target) + _distance(rest(estimate), rest(target)))


def _distance(a: Spectrum, b: Spectrum) -> Tensor:
    return (a.real.abs() + a.imag.abs() - b.real.abs() - b.imag.abs()).abs().mean()
