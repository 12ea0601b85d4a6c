"""Time a CoFi-Lite training step on one core, with PyTorch's kernels and the fused ones."""

import copy
import time
from collections.abc import Callable

import click
import numpy as np
import torch

from se_core.config import MixingConfig, TrainConfig
from se_core.data.batches import Sources
from se_core.data.mixing import mix
from se_core.data.pieces import RESPONSE_SAMPLES
from se_core.model_file import RATE
from se_core.models import CoFiLite
from se_core.training.fused import fuse
from se_core.training.losses import HybridLoss
from se_core.training.module import Supervised

ROUNDS = 7


def stepper(module: Supervised, sources: Sources) -> Callable[[], float]:
    """Everything that a step does: mixing, both passes and the optimiser."""
    optimiser = module.configure_optimizers()

    def step() -> float:
        clean, noisy = mix(sources, MixingConfig())
        optimiser.zero_grad()
        loss = module.training_step((clean[:, None], noisy[:, None]), 0)
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


@click.command(help=__doc__)
@click.option("--batch", default=16)
@click.option("--seconds", default=3.0)
def main(batch: int, seconds: float) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    length = round(seconds * RATE)
    decay = torch.exp(-torch.arange(RESPONSE_SAMPLES) / 1000)
    speech, noises = torch.randn(batch, 2 * length), torch.randn(batch, 2, 2 * length)
    sources = Sources([0], length, speech, noises, decay * torch.randn(batch, RESPONSE_SAMPLES))

    stock = Supervised(CoFiLite(), HybridLoss(), TrainConfig())
    fused = copy.deepcopy(stock)
    fuse(fused)
    steps = {"PyTorch's kernels": stepper(stock, sources), "Fused": stepper(fused, sources)}
    first_losses = {name: step() for name, step in steps.items()}  # this also compiles
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            start = time.process_time()
            step()
            times[name].append(time.process_time() - start)

    print("| Kernels | Seconds of audio a second | First loss |\n| --- | ---: | ---: |")
    for name, found in times.items():
        print(f"| {name} | {batch * seconds / np.median(found):.0f} | {first_losses[name]:.6f} |")


if __name__ == "__main__":
    main()
