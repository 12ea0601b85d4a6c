import copy

import pytest
import torch
from torch import nn

from se_core.layers import GRU, LSTM, State
from se_core.layers.quantised import QuantisedGRU, QuantisedLSTM, quantise_layers
from se_core.layers.quantisers import RangeQuantiser, WeightQuantiser


def observed(bits, x):
    quantiser = RangeQuantiser(bits)
    quantiser.observing = True
    assert quantiser(x) is x
    quantiser.observing = False
    return quantiser


def test_weights_round_as_torchs_own_fake_quantiser_does():
    weight = torch.randn(5, 7) * torch.logspace(-2, 2, 5)[:, None]
    steps, zeros = weight.abs().amax(1) / 127, torch.zeros(5, dtype=torch.int32)
    expected = torch.fake_quantize_per_channel_affine(weight, steps, zeros, 0, -127, 127)
    torch.testing.assert_close(WeightQuantiser()(weight), expected)


@pytest.mark.parametrize("bits", [8, 16])
def test_activations_round_and_clip_as_torchs_own_fake_quantiser_does(bits):
    quantiser, top = observed(bits, torch.tensor([-1.0, 3.0])), 2**bits - 1
    x = torch.linspace(-2, 4, 997)
    expected = torch.fake_quantize_per_tensor_affine(x, 4 / top, round(top / 4), 0, top)
    torch.testing.assert_close(quantiser(x), expected, atol=1e-6 + (bits == 16) * 4 / top, rtol=0)


def test_a_range_that_clips_learns_to_grow():
    quantiser, x = observed(8, torch.tensor([0.0, 1.0])), torch.linspace(0, 2, 100)
    (quantiser(x) - x).square().mean().backward()
    assert quantiser.log_stretch.grad[1] < 0


@pytest.mark.parametrize(("kind", "quantised_kind"), [(GRU, QuantisedGRU), (LSTM, QuantisedLSTM)])
def test_a_recurrence_differs_from_torchs_only_by_its_rounding(kind, quantised_kind):
    torch.manual_seed(0)
    layer, x = kind(3, 5), torch.randn(2, 20, 3)
    quantised = quantised_kind(copy.deepcopy(layer), bits=None)
    with torch.no_grad():
        for value, rounded in zip(layer.parameters(), quantised.weights(), strict=True):
            value.copy_(rounded)
    expected = layer(x, State())
    torch.testing.assert_close(quantised(x, State()), expected)

    quantised = quantised_kind(layer, bits=8)
    quantised.quantise_input = nn.Identity()
    assert 1e-4 < (quantised(x, State()) - expected).abs().max() < 1e-2


@pytest.mark.parametrize("layer", [nn.LSTM(2, 2), nn.Embedding(2, 2), nn.Bilinear(2, 2, 2)])
def test_a_layer_that_cannot_be_quantised_is_refused_by_name(layer):
    model = nn.ModuleDict({"fine": nn.Linear(2, 2), "block": nn.ModuleDict({"odd": layer})})
    with pytest.raises(ValueError, match=rf"block\.odd \({type(layer).__name__}\)"):
        quantise_layers(model, activations=True)
