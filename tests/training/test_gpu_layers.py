"""The GPU's layers against PyTorch's own. Without a GPU, Triton's interpreter runs the kernels."""

import copy

import pytest
import torch
from torch import nn

from se_core.layers import GRU, LSTM, GroupedGRU, GroupedLSTM, State
from se_core.layers.quantised import quantise_layers
from se_core.layers.quantisers import RangeQuantiser
from se_core.training.fused import fuse
from tests.randomised import randomised

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 1e-2 if DEVICE == "cuda" else 1e-4  # a GPU multiplies with 10 bits of mantissa


@pytest.fixture(scope="module")
def on_gpu():
    return pytest.importorskip("se_core.training.gpu").ON_GPU


def assert_same_training(on_gpu, stock, x, run):
    faster = copy.deepcopy(stock).to(DEVICE)
    fuse(faster, on_gpu)
    assert type(faster) is not type(stock)
    results = []
    for layer, device in ((stock, "cpu"), (faster, DEVICE)):
        given = x.detach().to(device).requires_grad_()
        y, *rest = run(layer, given)
        (y.cpu() * torch.linspace(-1, 1, y.numel()).view(y.shape)).sum().backward()
        results.append([y, *rest, given.grad, *(value.grad for value in layer.parameters())])
    for expected, found in zip(*results, strict=True):
        assert (found.cpu() - expected).norm() <= TOLERANCE * expected.norm()


@pytest.mark.parametrize(
    ("kind", "arguments", "quantised"),
    [
        (GRU, (6, 5), False),
        (LSTM, (6, 33), False),
        (GroupedGRU, (6, 2), True),
        (GroupedLSTM, (6, 3), True),
    ],
)
def test_recurrent_layers(on_gpu, kind, arguments, quantised):
    torch.manual_seed(0)
    layer = randomised(kind(*arguments)).train()
    if quantised:
        quantise_layers(layer, activations=True)
        for group in layer.groups:
            assert isinstance(group.quantise_input, RangeQuantiser)
            group.quantise_input = nn.Identity()

    def run(layer, x):
        state = State()
        return layer(x, state), *state.memories.values()

    assert_same_training(on_gpu, layer, torch.randn(18, 5, 6), run)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv1d(6, 9, 1, groups=3), (2, 6, 7)),
        (nn.Conv2d(6, 4, (3, 2), (1, 2), (0, 1), groups=2), (2, 6, 7, 9)),
        (nn.ConvTranspose2d(6, 9, (3, 5), (1, 2), (2, 2), groups=3), (2, 6, 7, 9)),
    ],
)
def test_grouped_convolutions(on_gpu, layer, shape):
    assert_same_training(on_gpu, layer, torch.randn(shape), lambda layer, x: [layer(x)])


@pytest.mark.parametrize("shape", [(7, 1), (2, 1, 7, 1), (3, 7, 50)])
def test_the_first_order_recursion(on_gpu, shape):
    from se_core.training.gpu import smoothing

    torch.manual_seed(0)
    tensors = [torch.rand(shape), torch.randn(2, 3, 7, 50), torch.randn(2, 3, 1, 50)]
    for name, count in (("recur", 3), ("recur_backwards", 2)):
        found = getattr(smoothing, name)(*(tensor.to(DEVICE) for tensor in tensors[:count]))
        torch.testing.assert_close(found.cpu(), getattr(torch.ops.se_core, name)(*tensors[:count]))
