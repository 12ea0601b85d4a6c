import pytest
import torch

from se_core.layers import Spectrum, State
from se_core.layers.steering import Steering, look_directions
from se_core.models.cloudboost.array import CIRCLE

HERTZ = torch.linspace(0, 8000, 129)
TETRAHEDRON = [(0, 0, 0.1), (0.09, 0, -0.03), (-0.05, 0.08, -0.03), (-0.05, -0.08, -0.03)]


def heard_from(place, positions):
    """Complex (1, microphones, frames, bins) of a distant source of white noise."""
    distances = (positions - 30 * place).norm(dim=1).float()
    seconds = (distances - distances[0]) / 343
    source = torch.randn(40, 129, dtype=torch.complex64)
    return (source * torch.exp(-2j * torch.pi * seconds[:, None, None] * HERTZ))[None]


@pytest.mark.parametrize("positions", [CIRCLE, TETRAHEDRON])
def test_it_turns_to_the_source_whose_frames_have_the_weight(positions):
    torch.manual_seed(0)
    positions = torch.tensor(positions, dtype=torch.float64)
    steering, directions = Steering(positions, HERTZ), look_directions(positions)
    steering.log_sharpness.data.fill_(8)
    heard = torch.cat([heard_from(directions[x], positions) for x in (80, 51)], 2)
    noisy = Spectrum(heard.real, heard.imag)
    is_first = (torch.arange(80) < 40)[:, None].expand(1, 1, 80, 129)

    for weights, direction in ((is_first, 80), (~is_first, 51)):
        assert steering.locate(noisy, weights + 1e-6, State())[0, -1].argmax() == direction

    # Every beam and every aligned microphone gives that source as the first microphone has it.
    outputs = torch.complex(*steering(noisy, is_first + 1e-6, State()))
    errors = (outputs - heard[:, :1]).abs().square()
    assert errors[:, :, :40].mean((0, 2, 3)).max() < 0.01
    assert outputs[:, 0, 40:].abs().square().mean() < 0.3
