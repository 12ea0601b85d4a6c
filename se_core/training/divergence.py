"""Noticing that a run's numbers have gone wrong, and saying where that began."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from se_core.errors import UserError

TOLERANCE = 0.25  # of a gradient's length; bfloat16 rounds coarsely
NEGLIGIBLE = 0.002  # of the length of all gradients together


def gradients_agree(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """Each counts on its own, since Muon makes a full step of even a small one.

    Some are only rounding noise, such as that of a bias before a norm.
    """
    errors = torch.stack([(a - b).norm() for a, b in zip(found, expected, strict=True)])
    lengths = torch.stack([gradient.norm() for gradient in expected])
    return bool((errors <= TOLERANCE * lengths + NEGLIGIBLE * lengths.norm()).all())


class Vitals:
    """A few numbers about one step, which are not read until `check`.

    Reading a number makes the host wait for a GPU. If it reads late, it can queue the optimiser
    and mix the next batch while the GPU is still busy with this one.
    """

    def __init__(self, step: int, batch: Sequence[Tensor], output: Tensor, loss: Tensor) -> None:
        self.step = step
        # A sum is finite only if all its terms are.
        inputs = torch.stack([signal.sum() for signal in batch]).sum()
        self._values = torch.stack([inputs, output.detach().sum(), loss.detach().sum()])
        self._gradient_faults: list[str] = []  # what each further value means if it is not finite
        self._arrival: torch.cuda.Event | None = None

    def measure_gradients(self, gradients: dict[str, Tensor]) -> Tensor:
        """Return the norm of all of them together."""
        norms = torch.stack(torch._foreach_norm(list(gradients.values())))
        total: Tensor = torch.linalg.vector_norm(norms)
        self._values = torch.cat([self._values, norms, total[None]])
        self._gradient_faults = [f"the gradient of {name} is NaN or infinite" for name in gradients]
        self._gradient_faults.append("the gradients overflow")
        if total.is_cuda:  # sent now, the values do not wait behind the work that is queued next
            self._values = self._values.to("cpu", non_blocking=True)
            self._arrival = torch.cuda.current_stream(total.device).record_event()
        return total

    def check(self) -> None:
        if cause := self._find_fault():
            raise UserError(
                f"Training stopped at step {self.step}: {cause}. The checkpoints are from "
                "before that. Check the model and the loss, or lower this stage's rate: "
                "train.optimiser.rate, server.optimiser.rate, distill.rate or quantize.rate."
            )

    def _find_fault(self) -> str | None:
        if self._arrival is not None:
            self._arrival.synchronize()
        inputs, output, loss, *norms = self._values.tolist()
        if not math.isfinite(loss):
            if not math.isfinite(inputs):
                return "the batch holds NaN or infinite samples"
            if not math.isfinite(output):
                return "the model's output is NaN or infinite, though its input is not"
            return f"the loss is {loss}, though the model's output is finite"
        faults = zip(self._gradient_faults, norms, strict=True)
        return next((fault for fault, norm in faults if not math.isfinite(norm)), None)
