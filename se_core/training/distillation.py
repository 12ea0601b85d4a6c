"""The LightningModule that learns from a frozen teacher as well as from the clean speech."""

from typing import Self

import torch
from torch import Tensor, nn

from se_core.config import TrainConfig
from se_core.errors import UserError
from se_core.layers.stand_in import WithStandIn
from se_core.models import Model
from se_core.training.losses import Comparison, Signal
from se_core.training.module import Supervised


class Distillation(Supervised):
    """`share` of the loss takes the teacher's output as the target.

    The teacher may be any model with the student's channels. If it has the student's frames too,
    the loss meets its spectrum and its taps as they are, and otherwise only its audio.
    """

    def __init__(
        self, model: Model, loss: nn.Module, config: TrainConfig, teacher: Model, share: float
    ) -> None:
        super().__init__(model, loss, config)
        student_layout, teacher_layout = ((len(x.inputs), len(x.outputs)) for x in (model, teacher))
        if student_layout != teacher_layout:
            raise UserError(
                f"The teacher has {teacher_layout} channels in and out, and the model "
                f"{student_layout}. Choose a teacher of the same recipe."
            )
        self.teacher = teacher.requires_grad_(False).eval()
        self.share = share

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        for layer in self.teacher.modules():
            if isinstance(layer, WithStandIn):
                layer.training = mode
        return self

    def objective(self, comparison: Comparison, noisy: Tensor) -> Tensor:
        with torch.no_grad():
            target, taps = self._lesson(noisy)
        from_teacher = self.judge(comparison._replace(target=target, target_taps=taps))
        return torch.lerp(super().objective(comparison, noisy), from_teacher, self.share)

    def _lesson(self, noisy: Tensor) -> tuple[Signal, dict[str, Tensor] | None]:
        ours, theirs = self.model.framing, self.teacher.framing
        spectrum, taps = self.estimate(self.teacher, theirs.analyse_clip(noisy))
        samples = theirs.synthesise_clip(spectrum, noisy.shape[-1])
        gain = self.loss_gain(noisy)
        if (ours.hop, ours.bins) == (theirs.hop, theirs.bins):
            return Signal(samples, spectrum).scaled(gain), taps
        return Signal(samples, ours.analyse_clip(samples)).scaled(gain), None
