import copy

import numpy as np
import pytest
import torch

from se_core.config import TrainConfig
from se_core.models.tango import Tango
from se_core.scoring.metrics import measure
from se_core.training.distillation import Distillation
from se_core.training.mask_losses import BinauralLoss, MaskAndFilterLoss, si_sir_bels
from se_core.training.module import Supervised
from tests.randomised import randomised

WHOLE_CLIP = {"kind": "sdw-mwf", "forgetting": None}


def batch():
    speech, noise = 0.05 * torch.randn(2, 2, 4, 3000, generator=torch.Generator().manual_seed(0))
    return speech[:, ::2], speech + noise


def as_complex(signal):
    return torch.complex(*signal.spectrum).detach().numpy()


def the_papers(mask, target_mask, output, target):
    magnitudes = np.mean((abs(output) - abs(target)) ** 2)
    spectral = 0.7 * magnitudes + 0.3 * np.mean(abs(output - target) ** 2)
    return 0.3 * np.mean((mask - target_mask) ** 2) + 0.7 * spectral


def ideal(comparison):
    speech = as_complex(comparison.target)
    return abs(speech) / (abs(speech) + abs(as_complex(comparison.noisy)[:, ::2] - speech))


@torch.no_grad()
def test_training_with_a_teacher_has_the_papers_loss():
    student, teacher = (
        randomised(Tango(groups=8, training_filter=WHOLE_CLIP), seed) for seed in (1, 2)
    )
    loss, config = MaskAndFilterLoss(), TrainConfig()
    ours, taught = (
        Supervised(copy.deepcopy(model), loss, config).train().compare(*batch())
        for model in (student, teacher)
    )
    mask, output = ours.taps["mask"].numpy(), as_complex(ours.estimate)
    task = the_papers(mask, ideal(ours), output, as_complex(ours.target))
    distill = the_papers(mask, taught.taps["mask"].numpy(), output, as_complex(taught.estimate))

    module = Distillation(student, loss, config, teacher, share=0.3).train()
    assert module.training_step(batch(), 0) == pytest.approx(0.7 * task + 0.3 * distill, 1e-4)


@torch.no_grad()
def test_a_teacher_with_other_frames_is_met_as_audio():
    student, teacher = (randomised(Tango(groups=8, hop=hop)) for hop in (64, 256))
    loss, config, (clean, noisy) = MaskAndFilterLoss(), TrainConfig(), batch()
    expected = Supervised(student, loss, config).training_step((teacher.enhance(noisy), noisy), 0)
    found = Distillation(student, loss, config, teacher, share=1).training_step((clean, noisy), 0)
    torch.testing.assert_close(found, expected)


@torch.no_grad()
def test_mask_only_training_holds_both_masks_to_the_ideal_one():
    loss = MaskAndFilterLoss(mask_share=1)
    comparison = Supervised(Tango("two-stage"), loss, TrainConfig()).compare(*batch())
    masks = np.stack([comparison.taps[name] for name in ("first_mask", "mask")])
    assert loss(comparison) == pytest.approx(np.mean((masks - ideal(comparison)) ** 2), 1e-4)


def test_the_si_sir_of_the_loss_is_that_of_the_scores():
    speech, noise, artefact = torch.randn(3, 8000, generator=torch.Generator().manual_seed(0))
    noise = noise + 0.3 * speech
    estimate = 0.5 * speech + 0.4 * noise + artefact
    scored = measure(estimate.numpy(), speech.numpy(), ["si_sir"], noisy=(speech + noise).numpy())
    assert 10 * si_sir_bels(estimate, speech, noise) == pytest.approx(scored["si_sir"], abs=0.1)


@pytest.mark.parametrize("loss", [MaskAndFilterLoss(), BinauralLoss()], ids=["paper", "release"])
def test_clean_noise_only_and_silent_clips_give_finite_gradients(loss):
    sound = batch()[1][:1]
    clean, noisy = torch.cat([sound, 0 * sound, 0 * sound]), torch.cat([sound, sound, 0 * sound])
    model = Tango(groups=8, cues=True, spatial_filter={"kind": "gevd"}, outage_share=0.5)
    Supervised(model, loss, TrainConfig()).training_step((clean[:, ::2], noisy), 0).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
