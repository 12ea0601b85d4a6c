"""Random changes to a batch of clips, (batch, samples), on whichever device holds it."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torchaudio.transforms
from numpy.typing import NDArray
from torch import Tensor, nn

from se_core.model_file import RATE

# Speeds are in twentieths, which keeps the resampling filters short.
NORMAL_SPEED = 20
SPEECH_SPEEDS = (17, 18, 19, 21, 22, 23)
NOISE_SPEEDS = (14, 17, 23, 28)
EQUALISER_POINTS = 8


class Dice:
    """Seeded random numbers, one for each clip. Drawing them never waits for a GPU."""

    def __init__(self, seed: Sequence[int], clips: Tensor) -> None:
        self.rng = np.random.default_rng(seed)
        self.batch, self.device = len(clips), clips.device

    def send(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)

    def uniform(self, low: float, high: float, columns: int = 1) -> Tensor:
        return self.send(self.rng.uniform(low, high, (self.batch, columns)).astype(np.float32))

    def chance(self, share: float) -> Tensor:
        """(batch, 1), true for about this share of the clips."""
        return self.uniform(0, 1) < share

    def pick(self, share: float) -> Tensor:
        """The numbers of this share of the clips, in random order.

        Their count varies by one at most, because a GPU plans its work anew for every shape.
        """
        count = math.floor(share * self.batch + self.rng.random())
        return self.send(self.rng.permutation(self.batch)[:count])

    def white_noise(self, *shape: int) -> Tensor:
        generator = torch.Generator(self.device).manual_seed(int(self.rng.integers(2**63)))
        return torch.randn(shape, generator=generator, device=self.device)


def decibels(gain_db: Tensor) -> Tensor:
    return torch.exp(gain_db * (math.log(10) / 20))


def rms(clips: Tensor) -> Tensor:
    """Over the last axis, which is kept. An offset does not count, and silence is not quite 0."""
    centred = clips - clips.mean(-1, keepdim=True)
    return (centred * centred).mean(-1, keepdim=True).sqrt() + 1e-9


def length_needed(length: int, speeds: Sequence[int]) -> int:
    return math.ceil(length * max(speeds) / NORMAL_SPEED)


def change_speed(
    clips: Tensor, length: int, speeds: Sequence[int], share: float, dice: Dice
) -> Tensor:
    """Cut the clips to `length`, some of them played faster or slower, with pitch to match."""
    result = clips[:, :length].clone()
    groups = dice.pick(share).tensor_split(len(speeds))
    for group, speed in zip(groups, dice.rng.permutation(speeds).tolist(), strict=True):
        if len(group):
            sources = clips[group, : length_needed(length, [speed])]
            result[group] = _resampler(speed, clips.device)(sources)[:, :length]
    return result


@cache
def _resampler(speed: int, device: torch.device) -> nn.Module:
    resampler: nn.Module = torchaudio.transforms.Resample(speed, NORMAL_SPEED)
    return resampler.to(device)


def start_late(clips: Tensor, share: float, dice: Dice) -> Tensor:
    """Silence the start of some clips, for up to half their length."""
    length = clips.shape[-1]
    start = dice.uniform(0, length / 2) * dice.chance(share)
    fade = 0.01 * RATE
    return clips * ((torch.arange(length, device=clips.device) - start) / fade + 1).clamp(0, 1)


def frequencies(clips: Tensor) -> Tensor:
    return torch.fft.rfftfreq(clips.shape[-1], 1 / RATE, device=clips.device)  # type: ignore[no-any-return]


def equaliser(hertz: Tensor, range_db: float, share: float, dice: Dice) -> Tensor:
    """Gains (batch, bins): straight lines in dB between random points, denser at the low end."""
    points = dice.uniform(-range_db, range_db, EQUALISER_POINTS) * dice.chance(share)
    position = torch.log1p(hertz / 100) / math.log1p(RATE / 2 / 100) * (EQUALISER_POINTS - 1)
    distance = position - torch.arange(EQUALISER_POINTS, device=hertz.device)[:, None]
    return decibels(points @ F.relu(1 - distance.abs()))


def band_edges(hertz: Tensor, share: float, dice: Dice) -> Tensor:
    """Gains (batch, bins) that cut off the top of some clips, and the bottom of fewer.

    Resampled audio has a gap below 8 kHz. A model that never met one learns to take that band
    as its sign of speech, and removes the speech from every resampled file.
    """
    top = torch.where(dice.chance(0.8), dice.uniform(7000, 7950), dice.uniform(3400, 7000))
    bottom = 30 * 10 ** dice.uniform(0, 1)
    low_pass = torch.sigmoid((top - hertz) / (10 * 15 ** dice.uniform(0, 1)))
    high_pass = torch.sigmoid((hertz - bottom) / (bottom * dice.uniform(0.08, 0.25)))
    low_pass = torch.where(dice.chance(share), low_pass.clamp(min=1e-6), 1)
    return low_pass * torch.where(dice.chance(0.3 * share), high_pass, 1)


def apply_gains(clips: Tensor, gains: Tensor) -> Tensor:
    """Filter without a delay. The gains are smooth, so little wraps round the ends."""
    filtered: Tensor = torch.fft.irfft(torch.fft.rfft(clips) * gains, clips.shape[-1])
    return filtered
