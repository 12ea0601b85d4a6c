"""Adam, and Muon for the weight matrices."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from se_core.config import OptimiserConfig

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # five rounds bring all singular values near 1
ADAM_UPDATE_RMS = 0.2


def orthogonalise(matrices: Tensor) -> Tensor:
    """Keep the singular vectors of (count, rows, columns) and make every singular value about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    orthogonal: Tensor = x
    return orthogonal


class Muon(torch.optim.AdamW):
    """Muon for the first parameter group, with steps of Adam's size, and Adam for the others.

    torch.optim.Muon takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[0]
        by_shape = defaultdict(list)  # equal shapes share their matrix products
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)

        for shape, weights in by_shape.items():
            directions = self._look_ahead(weights).flatten(2)
            size = group["lr"] * ADAM_UPDATE_RMS * math.sqrt(max(directions.shape[1:]))
            updates = orthogonalise(directions).contiguous().view(-1, *shape)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.unbind(), alpha=size)
            for weight in weights:
                weight.grad = None  # so that Adam passes it by
        super().step()
        return loss

    def _look_ahead(self, weights: list[Any]) -> Tensor:
        """The gradients with Nesterov momentum, stacked."""
        for weight in weights:
            if not self.state[weight]:
                # Adam expects a step in every state that it loads.
                self.state[weight] = {"momentum": torch.zeros_like(weight), "step": torch.zeros(())}
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch.stack(torch._foreach_lerp(gradients, momenta, MOMENTUM))


def weight_matrices(model: nn.Module) -> list[nn.Parameter]:
    """The weights of linear maps, as opposed to biases, gains and the weights of norms."""
    linear = nn.Linear | nn.modules.conv._ConvNd | nn.RNNBase
    layers = [layer for layer in model.modules() if isinstance(layer, linear)]
    return [value for layer in layers for value in layer.parameters(False) if value.ndim > 1]


def make_optimiser(model: nn.Module, config: OptimiserConfig) -> torch.optim.Optimizer:
    matrices = [value for value in weight_matrices(model) if value.requires_grad]
    taken = set(matrices)
    others = [value for value in model.parameters() if value.requires_grad and value not in taken]
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": config.weight_decay},
        {"params": others},
    ]
    optimiser = Muon if config.name == "muon" else torch.optim.AdamW
    return optimiser(groups, lr=config.rate, weight_decay=0, foreach=True)


def learning_rate(progress: float, peak: float, config: OptimiserConfig) -> float:
    """Rise, hold and fall, as `progress` goes from 0 to 1."""
    rise = min(progress / config.warmup, 1) if config.warmup else 1
    fall = min(max(1 - progress, 0) / config.decay, 1) if config.decay else 1
    if config.decay_shape == "cosine":
        fall = (1 - math.cos(math.pi * fall)) / 2
    return config.lowest_rate + (peak - config.lowest_rate) * min(rise, fall)
