import pytest
import torch
import torch.nn.functional as F

from se_core.layers import State
from se_core.layers.film import film
from se_core.layers.per_bin import PerBinLinear
from se_core.layers.spatialnet import FrameGroupNorm, TimeAttention
from tests.randomised import randomised


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_per_bin_matrices_are_a_grouped_convolution():
    layer, x = PerBinLinear(bins=5, inputs=4, outputs=3), torch.randn(2, 5, 7, 4)
    expected = F.conv1d(x.mT.flatten(1, 2), layer.weight, layer.bias, groups=5)
    torch.testing.assert_close(layer(x).mT.flatten(1, 2), expected)


@pytest.mark.parametrize("width", [1, 6])
def test_film_scales_and_shifts_only_where_it_is_present(width):
    x, gain, shift = torch.randn(1, 2, 6), torch.randn(1, 2, width), torch.randn(1, 2, width)
    y = film(x, torch.cat([gain, shift], -1), torch.tensor([[[1.0], [0.0]]]))
    torch.testing.assert_close(y[:, 0], (gain.sigmoid() * x + shift)[:, 0])
    assert torch.equal(y[:, 1], x[:, 1])


def test_the_frame_norm_is_a_group_norm_of_each_frame():
    norm, x = randomised(FrameGroupNorm(16)), torch.randn(1, 5, 3, 16)
    expected = F.group_norm(x[0].permute(1, 2, 0), 8, norm.gain, norm.bias)
    torch.testing.assert_close(norm(x)[0].permute(1, 2, 0), expected)


@pytest.mark.parametrize("frame", [0, 100, 250, 290])
def test_attention_sees_the_last_251_frames(frame):
    layer, x = randomised(TimeAttention(8)), torch.randn(1, 2, 300, 8)
    window = x[0, :, max(frame - 250, 0) : frame + 1]
    queries = layer.queries(window[:, -1]).unflatten(-1, (4, 2))
    keys, values = layer.memories(window).unflatten(-1, (2, 4, 2)).unbind(2)
    weights = (torch.einsum("fhc,fthc->fth", queries, keys) / 2**0.5).softmax(1)
    expected = layer.project(torch.einsum("fth,fthc->fhc", weights, values).flatten(1))
    torch.testing.assert_close(layer(x, State())[0, :, frame], expected)
