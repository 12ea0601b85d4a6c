"""The bad networks that the edge trains on. To the edge, a late answer is a lost one."""

import torch
from torch import Tensor

# Shares of the clips. But for the first, a clip may suffer several kinds.
NO_SERVER = 0.2
CUT = 0.25  # one stretch, which may reach the start or the end
STALLS = 0.15  # bursts of losses
JITTER = 0.2  # single losses
STALL_FRAMES = 16


def draw_presence(like: Tensor) -> Tensor:
    """For (batch, frames, ...): (batch, frames, 1), with 1 for an answer that comes in time."""
    batch, frames = like.shape[:2]

    def uniform(count: int = 1) -> Tensor:
        return torch.rand(batch, count, device=like.device)

    def losses(share: float, count: int) -> Tensor:
        rate = uniform() ** 2  # mostly mild
        return (uniform() < share) & (uniform(count) < rate)

    place = torch.arange(frames, device=like.device) / frames
    is_cut = (uniform() < CUT) & ((place - uniform()).abs() < 0.5 * uniform())
    stalls = losses(STALLS, frames // STALL_FRAMES + 1).repeat_interleave(STALL_FRAMES, 1)
    is_lost = (uniform() < NO_SERVER) | is_cut | stalls[:, :frames] | losses(JITTER, frames)
    return (~is_lost).to(like.dtype)[..., None]
