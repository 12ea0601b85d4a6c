"""Stopping a run whose numbers are no longer finite, and saying where that began."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from se_core.errors import UserError


class Vitals:
    """A few numbers about one step, which stay on its device until `check`.

    Reading a number waits for a GPU to finish all its work. Read as late as possible, the host
    queues the optimiser and mixes the next batch while the GPU is still busy with this one.
    """

    def __init__(self, step: int, batch: Sequence[Tensor], output: Tensor, loss: Tensor) -> None:
        self.step = step
        # A sum is finite only if all its terms are.
        inputs = torch.stack([signal.sum() for signal in batch]).sum()
        self._forward = torch.stack([inputs, output.detach().sum(), loss.detach().sum()])
        self._names: list[str] = []
        self._norms = self._forward[:0]

    def measure_gradients(self, gradients: dict[str, Tensor]) -> Tensor:
        """Return the norm of all of them together."""
        self._names = list(gradients)
        self._norms = torch.stack(torch._foreach_norm(list(gradients.values())))
        total: Tensor = torch.linalg.vector_norm(self._norms)
        return total

    def check(self) -> None:
        if cause := self._find_fault():
            raise UserError(
                f"Training stopped at step {self.step}: {cause}. The checkpoints are from "
                "before that. Check the model and the loss, or lower this stage's rate: "
                "train.optimiser.rate, server.optimiser.rate, distill.rate or quantize.rate."
            )

    def _find_fault(self) -> str | None:
        total = torch.linalg.vector_norm(self._norms)[None]
        values = torch.cat([self._forward, total, self._norms]).tolist()
        inputs, output, loss, total_norm, *norms = values
        if not math.isfinite(loss):
            if not math.isfinite(inputs):
                return "the batch holds NaN or infinite samples"
            if not math.isfinite(output):
                return "the model's output is NaN or infinite, though its input is not"
            return f"the loss is {loss}, though the model's output is finite"
        for name, norm in zip(self._names, norms, strict=True):
            if not math.isfinite(norm):
                return f"the gradient of {name} is NaN or infinite"
        return None if math.isfinite(total_norm) else "the gradients overflow"
