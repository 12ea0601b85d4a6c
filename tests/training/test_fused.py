"""The fused kernels against PyTorch's own."""

import copy

import pytest
import torch

from se_core.layers import GRU, State
from se_core.layers.quantised import QuantisedGRU
from se_core.models import CoFiLite
from se_core.training.fused import FUSED, fuse
from tests.randomised import randomised


def assert_same_training(stock, run):
    fused = copy.deepcopy(stock)
    fuse(fused)
    assert not any(type(layer) in FUSED for layer in fused.modules())
    outputs = []
    for model in (stock, fused):
        outputs.append(run(model.train()))
        (outputs[-1] * torch.linspace(-1, 1, outputs[-1].shape[-1])).square().sum().backward()

    torch.testing.assert_close(*outputs, atol=2e-5, rtol=1e-4)
    torch.testing.assert_close(stock.state_dict(), fused.state_dict())
    gradients = [{name: x.grad for name, x in m.named_parameters()} for m in (stock, fused)]
    largest = max(gradient.abs().max() for gradient in gradients[0].values())
    torch.testing.assert_close(*gradients, atol=2e-5 * largest, rtol=1e-3)


@pytest.mark.parametrize(("batch", "samples"), [(1, 300), (3, 4000)])
def test_a_whole_model_gives_the_same_outputs_gradients_and_statistics(batch, samples):
    torch.manual_seed(0)
    noisy = 0.1 * torch.randn(batch, 1, samples)
    model = randomised(CoFiLite(coarse_widths=[3, 5], fine_widths=[4], fusion_width=6))
    assert_same_training(model, lambda model: model.enhance(noisy))


@pytest.mark.parametrize(("scale", "quantised"), [(1, False), (100, False), (1, True)])
def test_a_gru_in_two_calls_and_in_saturation(scale, quantised):
    torch.manual_seed(0)
    gru, x = randomised(GRU(3, 7)), scale * torch.randn(5, 12, 3)
    if quantised:
        gru = QuantisedGRU(gru, bits=8)
        gru.quantise_input = torch.nn.Identity()

    def run(layer):
        state = State()
        return torch.cat([layer(part, state) for part in x.split([4, 8], 1)], 1)

    assert_same_training(gru, run)
