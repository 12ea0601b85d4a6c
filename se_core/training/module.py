"""The LightningModule for supervised training."""

import logging
import math
from collections import defaultdict
from typing import Any

import lightning
import numpy as np
import soxr
import torch
from torch import Tensor, nn

from se_core.config import TrainConfig
from se_core.data.effects import decibels, rms
from se_core.layers import Spectrum, State
from se_core.model_file import RATE
from se_core.models import Estimate, Model
from se_core.scoring.metrics import measure
from se_core.training.divergence import Vitals, gradients_agree
from se_core.training.losses import Comparison, Signal
from se_core.training.optimisers import make_optimiser

METRICS = ["pesq", "stoi", "si_sdr"]

log = logging.getLogger(__name__)

Batch = tuple[Tensor, Tensor]  # clean and noisy, each (batch, channels, samples)


class Supervised(lightning.LightningModule):
    def __init__(self, model: Model, loss: nn.Module, config: TrainConfig) -> None:
        super().__init__()
        self.model, self.loss, self.config = model, loss, config
        self.scores: dict[str, float] = {}  # of the latest validation
        self._clip_scores: list[dict[str, float | None]] = []
        self._train_estimate, self._train_judge = _estimate, _judge
        self._is_unchecked = False
        self._vitals: Vitals | None = None  # of the latest step, until they are checked

    def compile_training(self, **options: Any) -> None:
        """Put the model and the loss through torch.compile, with these options.

        The FFTs between them stay out, as does validation, whose clips differ in length.
        """
        torch._dynamo.config.allow_rnn = True  # their weights are read, but they are not called
        torch._inductor.config.fallback_random = True  # the same random numbers as without it
        self._train_estimate = torch.compile(_estimate, dynamic=False, **options)
        self._train_judge = torch.compile(_judge, dynamic=False, **options)
        self._is_unchecked = True

    def _check_compiled(self, batch: Batch) -> None:
        """torch.compile can turn a model into wrong code without a word."""
        self._is_unchecked = False
        compiled = self._train_estimate, self._train_judge
        found = self._gradients(batch)
        self._train_estimate, self._train_judge = _estimate, _judge
        if gradients_agree(found, self._gradients(batch)):
            self._train_estimate, self._train_judge = compiled
        else:
            log.warning(
                "torch.compile changes this model's gradients. Training goes on without it."
            )

    def _gradients(self, batch: Batch) -> list[Tensor]:
        self._seed_step()
        clean, noisy = batch
        loss = self.objective(self.compare(clean, noisy), noisy)
        weights = [value for value in self.parameters() if value.requires_grad]
        parts = torch.autograd.grad(loss, weights, materialize_grads=True)
        return [part.clone() for part in parts]  # out of the memory that a CUDA graph reuses

    def estimate(self, model: Model, noisy: Spectrum) -> Estimate:
        """Run a model from silence."""
        in_bf16 = self.config.precision == "bf16" and noisy.real.is_cuda
        with torch.autocast(noisy.real.device.type, torch.bfloat16, enabled=in_bf16):
            spectrum, taps = (self._train_estimate if self.training else _estimate)(model, noisy)
        return Estimate(Spectrum(*(part.float() for part in spectrum)), taps)

    def judge(self, comparison: Comparison) -> Tensor:
        return (self._train_judge if self.training else _judge)(self.loss, comparison)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimiser(self, self.config.optimiser)

    def compare(self, clean: Tensor, noisy: Tensor) -> Comparison:
        """Run the model, and line its estimate up with the target."""
        framing = self.model.framing
        heard = Signal(noisy, framing.analyse_clip(noisy))
        spectrum, taps = self.estimate(self.model, heard.spectrum)
        estimate = Signal(framing.synthesise_clip(spectrum, noisy.shape[-1]), spectrum)
        gain = self.loss_gain(noisy)
        target = Signal(clean * gain, framing.analyse_clip(clean * gain))
        return Comparison(estimate.scaled(gain), target, heard.scaled(gain), taps)

    def loss_gain(self, noisy: Tensor) -> Tensor:
        """(batch, 1, 1). The model hears every level, but loud clips must not outweigh the rest."""
        level = rms(noisy[:, :1])
        if self.config.loss_level_db is None:
            return torch.ones_like(level)
        return decibels(torch.full_like(level, self.config.loss_level_db)) / level

    def objective(self, comparison: Comparison, noisy: Tensor) -> Tensor:
        """What training minimises."""
        return self.judge(comparison)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if self._is_unchecked:
            self._check_compiled(batch)
        self._seed_step()

    def _seed_step(self) -> None:
        """Dropout and the like then differ between ranks, and repeat when a run resumes."""
        seed = np.random.SeedSequence([self.config.seed, self.global_rank, self.global_step])
        torch.manual_seed(int(seed.generate_state(1)[0]))
        if self.config.compile:
            torch.compiler.cudagraph_mark_step_begin()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        self.check_last_step()
        clean, noisy = batch
        comparison = self.compare(clean, noisy)
        loss = self.objective(comparison, noisy)
        self._vitals = Vitals(self.global_step, batch, comparison.estimate.samples, loss)
        return loss

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        assert self._vitals is not None
        gradients = {name: x.grad for name, x in self.named_parameters() if x.grad is not None}
        norm = self._vitals.measure_gradients(gradients)
        nn.utils.clip_grads_with_norm_(self.parameters(), self.config.optimiser.clip_norm, norm)

    def check_last_step(self) -> None:
        """Stop if it diverged. This comes before any use of the weights that it made."""
        if self._vitals:
            self._vitals.check()
        self._vitals = None

    def on_validation_start(self) -> None:
        self.check_last_step()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.check_last_step()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        clean, noisy = batch
        comparison = self.compare(clean, noisy)
        estimate, target = comparison.estimate.samples[0], comparison.target.samples[0]
        if len(self.model.inputs) == 1:
            scores = _measure(METRICS, estimate, target) | self._probe_for_harm(clean, noisy)
        else:
            heard = comparison.noisy.samples[0, list(self.model.references)]
            scores = _measure([*METRICS, "si_sir"], estimate, target, heard)
        self._clip_scores.append(scores | {"loss": self.loss(comparison).item()})

    def _probe_for_harm(self, clean: Tensor, noisy: Tensor) -> dict[str, float | None]:
        """Damage to clean and to resampled speech, which noisy pairs do not show."""
        clean_resampled = _through_48_khz(clean)
        probes = {  # input and reference
            "pesq_resampled": (_through_48_khz(noisy), clean_resampled),
            "pesq_clean": (clean, clean),
            "pesq_clean_resampled": (clean_resampled, clean_resampled),
        }
        estimates = self.model.enhance(torch.cat([heard for heard, _ in probes.values()]))
        return {
            name: _measure(["pesq"], estimate, reference[0])["pesq"]
            for (name, (_, reference)), estimate in zip(probes.items(), estimates, strict=True)
        }

    def on_validation_epoch_end(self) -> None:
        """Average over all ranks' clips. A metric that failed on a clip is left out and counted."""
        by_rank = [self._clip_scores] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(by_rank, self._clip_scores)
        values, missing = defaultdict(list), 0
        for clip in (clip for clips in by_rank for clip in clips):
            for name, value in clip.items():
                if value is None or not math.isfinite(value):
                    missing += 1
                else:
                    values[name].append(value)
        self.scores = {f"valid/{name}": float(np.mean(found)) for name, found in values.items()}
        self.scores["valid/missing"] = missing
        self._clip_scores = []


def _estimate(model: Model, noisy: Spectrum) -> Estimate:
    estimate: Estimate = model(noisy, State())
    return estimate


def _judge(loss: nn.Module, comparison: Comparison) -> Tensor:
    value: Tensor = loss(comparison)
    return value


def _measure(names: list[str], *signals: Tensor) -> dict[str, float | None]:
    """Score an estimate, given its reference and perhaps the input, each (channels, samples)."""
    estimate, reference, *noisy = (signal.cpu().numpy() for signal in signals)
    return measure(estimate, reference, names, noisy=noisy[0] if noisy else None)


def _through_48_khz(clip: Tensor) -> Tensor:
    """What (1, channels, samples) loses by being stored at another rate."""
    samples = clip[0].T.cpu().numpy()
    returned = soxr.resample(soxr.resample(samples, RATE, 48_000), 48_000, RATE)
    return torch.from_numpy(returned).T[None].to(clip.device)
