"""Losses, optimisers and the learning rate."""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn

from se_core.config import OptimiserConfig, TrainConfig
from se_core.errors import UserError
from se_core.layers import Framing
from se_core.models import CoFiLite, Estimate, Model
from se_core.stages.settings import load_config
from se_core.training.distillation import Distillation
from se_core.training.divergence import gradients_agree
from se_core.training.losses import Comparison, HybridLoss, Signal
from se_core.training.module import Supervised
from se_core.training.optimisers import learning_rate, make_optimiser
from se_core.training.perceptual import PerceptualLoss
from tests.corpus import RECIPE
from tests.randomised import randomised


def signal(samples):
    return Signal(samples, Framing(256).analyse_clip(samples))


def test_the_hybrid_loss_is_the_papers_formula():
    torch.manual_seed(0)
    target = signal(torch.randn(2, 1, 3000))
    estimate = signal(target.samples + 0.3 * torch.randn(2, 1, 3000))

    y, s = (torch.complex(*x.spectrum).numpy().astype(complex) for x in (estimate, target))
    compressed_error = y / abs(y) ** 0.7 - s / abs(s) ** 0.7
    expected = 30 * np.mean(abs(compressed_error) ** 2)
    expected += 70 * np.mean((abs(y) ** 0.3 - abs(s) ** 0.3) ** 2)
    for y, s in zip(estimate.samples[:, 0].numpy(), target.samples[:, 0].numpy(), strict=True):
        p = s * (y @ s) / (s @ s)
        expected -= np.log10((p @ p) / ((y - p) @ (y - p))) / 2
    assert HybridLoss()(Comparison(estimate, target, estimate, {})) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("silent", [[0], [1], [0, 1]])
def test_silence_gives_finite_gradients(silent):
    sides = torch.randn(2, 1, 1, 2000)
    sides[silent] = 0
    estimate, target = map(signal, sides.requires_grad_())
    HybridLoss()(Comparison(estimate, target, estimate, {})).backward()
    assert sides.grad.isfinite().all()


def test_the_loss_sees_the_gain_of_the_output():
    target = signal(torch.randn(1, 1, 3000))
    estimate = target.samples + 0.1 * torch.randn(1, 1, 3000)
    right, loud = (
        HybridLoss()(Comparison(signal(g * estimate), target, target, {})) for g in (1, 2)
    )
    assert loud > right + 1


def test_muon_follows_torchs_on_matrices_and_adam_on_the_rest():
    torch.manual_seed(0)
    ours = nn.Linear(12, 20)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    optimisers = [
        make_optimiser(ours, OptimiserConfig(rate=0.01)),
        torch.optim.Muon([theirs.weight], 0.01, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([theirs.bias], 0.01),
    ]
    for x in torch.randn(5, 64, 12):
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(x).sin().sum().backward()
        for optimiser in optimisers:
            optimiser.step()
    # torch's works in bfloat16.
    assert (ours.weight - theirs.weight).norm() < 0.03 * (theirs.weight - start).norm()
    torch.testing.assert_close(ours.bias, theirs.bias, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("step", "rate"),
    [(0, 1e-6), (12_500, 5.005e-4), (25_000, 1e-3), (81_250, 8.537e-4), (250_000, 1e-6)],
)
def test_the_paper_config_has_the_papers_schedule(step, rate):
    train = load_config(RECIPE, ["paper"], []).train
    found = learning_rate(step / train.steps, train.optimiser.rate, train.optimiser)
    assert found == pytest.approx(rate, 1e-3)


def test_distillation_blends_the_clean_target_and_the_teachers():
    student, teacher = (randomised(CoFiLite(fusion_width=2), seed) for seed in (1, 2))
    clean, noisy = 0.1 * torch.randn(2, 2, 1, 2000)
    module = Distillation(student, HybridLoss(), TrainConfig(), teacher, share=0.3).train()
    plain = Supervised(student, HybridLoss(), TrainConfig())

    assert not teacher.training
    taught = Supervised(teacher, HybridLoss(), TrainConfig()).compare(clean, noisy).estimate
    from_teacher = HybridLoss()(plain.compare(clean, noisy)._replace(target=taught))
    expected = 0.7 * plain.training_step((clean, noisy), 0) + 0.3 * from_teacher
    torch.testing.assert_close(module.training_step((clean, noisy), 0), expected)


@pytest.mark.parametrize("occasion", ["step", "validation", "checkpoint"])
def test_a_non_finite_loss_is_named_before_the_weights_are_used(occasion):
    module = Supervised(CoFiLite(fusion_width=2), HybridLoss(), TrainConfig())
    clean, noisy = 0.1 * torch.randn(2, 2, 1, 2000)
    go_on = {
        "step": lambda: module.training_step((clean, noisy), 1),
        "validation": module.on_validation_start,
        "checkpoint": lambda: module.on_save_checkpoint({}),
    }[occasion]
    module.training_step((clean * torch.nan, noisy), 0)
    with pytest.raises(UserError, match="the batch holds NaN"):
        go_on()

    module = Supervised(module.model, HybridLoss(), TrainConfig())
    module.model.fusion.restore.bias.data[0] = torch.nan
    module.training_step((clean, noisy), 0)
    with pytest.raises(UserError, match="the model's output is NaN"):
        module.check_last_step()


def test_a_step_is_queued_without_waiting_for_any_value(monkeypatch):
    """Meta tensors have no values, so reading one raises where a GPU would make the host wait."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # refuses that device
    module = Supervised(CoFiLite(fusion_width=2), PerceptualLoss(), TrainConfig()).to("meta")
    optimiser = module.configure_optimizers()
    module.training_step(torch.empty(2, 2, 1, 300, device="meta").unbind(), 0).backward()
    module.configure_gradient_clipping()
    optimiser.step()
    assert len(optimiser.state) == len(list(module.parameters()))
    with pytest.raises(NotImplementedError, match="meta tensor"):
        module.check_last_step()


def test_a_small_gradient_must_agree_too_unless_it_is_rounding_noise():
    large, small, noise = torch.ones(100), torch.full((100,), 0.02), torch.full((100,), 1e-6)
    assert gradients_agree([1.01 * large, 0.9 * small, -noise], [large, small, noise])
    assert not gradients_agree([large, 0 * small, noise], [large, small, noise])
    assert not gradients_agree([large, small, torch.nan * noise], [large, small, noise])


@pytest.mark.parametrize("is_faulty", [False, True])
def test_compiled_code_is_dropped_if_it_changes_the_gradients(is_faulty, caplog):
    class Gain(Model):
        def __init__(self):
            super().__init__(Framing(256))
            self.gain = nn.Parameter(torch.full((257,), 0.5))

        def forward(self, noisy, state):
            return Estimate(noisy.scaled(self.gain * torch.rand_like(noisy.real)), {})

    calls = []

    def backend(graph, _):
        def run(*inputs):
            calls.append(graph)
            return [3 * output if is_faulty else output for output in graph(*inputs)]

        return run

    torch.compiler.reset()
    module = Supervised(Gain(), HybridLoss(), TrainConfig()).train()
    module.compile_training(backend=backend)
    batch = torch.randn(2, 1, 2000), torch.randn(2, 1, 2000)
    module.on_train_batch_start(batch, 0)
    calls.clear()
    module.training_step(batch, 0)
    assert bool(calls) != is_faulty
    assert ("without it" in caplog.text) == is_faulty
