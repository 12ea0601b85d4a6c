"""The LightningModule that learns from a frozen teacher as well as from the clean speech."""

from typing import Self

import torch
from torch import Tensor, nn

from se_core.config import TrainConfig
from se_core.errors import UserError
from se_core.models import Model
from se_core.training.losses import Comparison, Signal
from se_core.training.module import Supervised


class Distillation(Supervised):
    """`share` of the loss takes the teacher's output as the target.

    The teacher is met as audio, so it may be any model with the student's channels.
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
        return self

    def objective(self, comparison: Comparison, noisy: Tensor) -> Tensor:
        with torch.no_grad():
            taught = self.teacher.enhance(noisy) * self.loss_gain(noisy)
        target = Signal(taught, self.model.framing.analyse_clip(taught))
        from_teacher = self.loss(comparison._replace(target=target))
        return torch.lerp(super().objective(comparison, noisy), from_teacher, self.share)
