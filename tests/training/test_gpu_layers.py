"""The GPU's layers against PyTorch's own. Without a GPU, Triton's interpreter runs the kernels."""

import copy
import json
import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from se_core.layers import GRU, LSTM, GroupedGRU, GroupedLSTM, PointwiseConv, Spectrum, State
from se_core.layers.quantised import quantise_layers
from se_core.layers.quantisers import RangeQuantiser
from se_core.models import CoFiLite
from se_core.training.fused import fuse
from tests.corpus import ROOT
from tests.randomised import randomised

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 1e-2 if DEVICE == "cuda" else 1e-4  # a GPU multiplies with 10 bits of mantissa


@pytest.fixture(scope="module")
def on_gpu():
    return pytest.importorskip("se_core.training.gpu").ON_GPU


class Operations(TorchFunctionMode):
    """Notes the names of the operations that are called."""

    def __init__(self):
        self.names = set()

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.names.add(function.__name__.removesuffix(".default"))
        return function(*arguments, **(options or {}))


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


@pytest.mark.parametrize(
    ("layer", "shape", "operation"),
    [
        (PointwiseConv(3, 6), (2, 3, 9, 33), "pointwise"),
        (PointwiseConv(21, 1), (2, 21, 1, 5), "pointwise"),
        (nn.Conv2d(2, 2, (3, 5), (1, 2), (0, 2), groups=2), (1, 2, 20, 129), "depthwise"),
        (nn.Conv2d(2, 2, (2, 2), (1, 3), 1, groups=2, bias=False), (1, 2, 4, 9), "depthwise"),
        (nn.ConvTranspose2d(2, 2, (3, 3), (1, 2), (2, 1), groups=2), (2, 2, 19, 33), "depthwise"),
        (nn.ConvTranspose2d(3, 3, (1, 4), groups=3), (1, 3, 2, 6), "depthwise"),
    ],
)
def test_narrow_convolutions(on_gpu, layer, shape, operation, monkeypatch):
    def run(layer, x):
        with monkeypatch.context() as patch, Operations() as seen:
            patch.setattr(torch.compiler, "is_compiling", lambda: True)
            y = layer(x)
        assert (operation in seen.names) == (type(layer) in on_gpu.values())
        return [y]

    assert_same_training(on_gpu, layer, torch.randn(shape).mT.contiguous().mT, run)


@pytest.mark.slow
@pytest.mark.parametrize("fusion_width", [4, 130])  # the second is too wide for the kernels
def test_a_compiled_model_has_the_stock_gradients(on_gpu, fusion_width):
    stock = randomised(CoFiLite([6], fusion_width=fusion_width, phase_width=4)).train()
    faster = copy.deepcopy(stock).to(DEVICE)
    fuse(faster, on_gpu)
    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=True):
        backend = "inductor" if DEVICE == "cuda" else "aot_eager"
        compiled = torch.compile(faster, backend=backend, fullgraph=fusion_width == 4)
        noisy, gradients = torch.randn(2, 2, 1, 4, 257), []
        for model, device in ((stock, "cpu"), (compiled, DEVICE)):
            model(Spectrum(*noisy.to(device)), State()).spectrum.power().mean().backward()
            gradients.append(torch.cat([x.grad.flatten().cpu() for x in model.parameters()]))
    expected, found = gradients
    assert (found - expected).norm() <= 10 * TOLERANCE * expected.norm()


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 89, 90])
def test_the_kernels_build_for_real_gpus_in_the_memory_that_is_allowed_for(on_gpu, capability):
    from se_core.training.gpu.recurrent import shared_bytes

    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.training.build_kernels", str(capability)]
    builds = json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))
    assert len({build["kernel"] for build in builds}) == 7
    for build in builds:
        if "GATES" in build:
            assert build["shared"] <= shared_bytes(build["GATES"], build["SIZE"])
        else:
            assert build["shared"] <= 99 * 1024


@pytest.mark.parametrize("shape", [(7, 1), (2, 1, 7, 1), (3, 7, 50)])
def test_the_first_order_recursion(on_gpu, shape):
    from se_core.training.gpu import smoothing

    torch.manual_seed(0)
    tensors = [torch.rand(shape), torch.randn(2, 3, 7, 50), torch.randn(2, 3, 1, 50)]
    for name, count in (("recur", 3), ("recur_backwards", 2)):
        found = getattr(smoothing, name)(*(tensor.to(DEVICE) for tensor in tensors[:count]))
        torch.testing.assert_close(found.cpu(), getattr(torch.ops.se_core, name)(*tensors[:count]))
