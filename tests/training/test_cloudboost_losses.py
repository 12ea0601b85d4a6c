import pytest
import torch

from se_core.layers import Framing, Spectrum
from se_core.training.cloudboost_losses import PCMLoss, SNRLoss
from se_core.training.losses import Comparison, Signal


def comparison(estimate, target, noisy):
    signals = (Signal(x, Framing(128).analyse_clip(x)) for x in (estimate, target, noisy))
    return Comparison(*signals, {})


def test_the_snr_loss_is_the_mean_in_db_and_counts_a_wrong_gain():
    target = torch.randn(2, 1, 4000)
    estimate = target * torch.tensor([0.5, 0.75])[:, None, None]  # 6 and 12 dB
    loss = SNRLoss()(comparison(estimate, target, target.expand(2, 8, -1)))
    assert loss.item() == pytest.approx(-9.03, abs=0.1)


@pytest.mark.parametrize("level", [0, 0.1])
def test_the_snr_loss_survives_a_clip_without_speech(level):
    noisy = level * torch.randn(1, 8, 4000)
    estimate = noisy[:, :1].clone().requires_grad_()
    loss = SNRLoss()(comparison(estimate, torch.zeros(1, 1, 4000), noisy))
    loss.backward()
    assert loss.item() == pytest.approx(30 if level else 0, abs=0.1)
    assert estimate.grad.isfinite().all()


def test_pcm_of_one_value_worked_out_by_hand():
    def signal(*values):
        values = torch.tensor(values).view(1, -1, 1, 1)
        return Signal(torch.empty(0), Spectrum(values.real, values.imag))

    # Speech: |1| + |-2| against |3| + |1|. The rest, from 4 + 0j: |3| + |2| against |1| + |-1|.
    loss = PCMLoss()(Comparison(signal(1 - 2j), signal(3 + 1j), signal(4 + 0j, 9 + 9j), {}))
    assert loss.item() == 0.5 * (1 + 3)
