import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from se_core.export.counts import count_macs, count_parameters
from se_core.export.preflight import check_streams
from se_core.layers import Spectrum, State, erb_triangles
from se_core.models import CoFiLite, Model
from se_core.plugins import build
from se_core.stages.settings import load_config
from tests.corpus import RECIPE
from tests.models.numpy_cofilite import Reference, erb_matrix
from tests.randomised import randomised

# Thousands of parameters, as published.
ABLATIONS = {
    "fine-by-4": 71.18,
    "fine-by-8": 66.20,
    "coarse-by-8": 95.06,
    "coarse-by-32": 78.14,
    "fine-bins-17": 58.79,
    "fine-bins-33": 66.90,
    "fine-bins-97": 99.35,
}


def configured(*confs):
    torch.manual_seed(0)
    return build(load_config(RECIPE, ["release", *confs], []).train.model, Model, "model").eval()


@pytest.mark.parametrize(
    ("confs", "parameters", "macs"), [([], 83_124, 160_550), (["large"], 221_310, 444_166)]
)
def test_the_budgets_are_the_papers(confs, parameters, macs):
    model = configured(*confs)
    assert (count_parameters(model), count_macs(model)) == (parameters, macs)


def test_torchs_own_counter_agrees_on_the_products():
    def products(frames):
        with FlopCounterMode(display=False) as counter:
            configured()(Spectrum(*torch.randn(2, 1, 1, frames, 257)), State())
        return counter.get_total_flops() // 2

    assert products(2) - products(1) == 160_550


@pytest.mark.parametrize("conf", ABLATIONS)
def test_the_ablations_have_their_published_sizes(conf):
    assert count_parameters(configured(conf)) / 1000 == pytest.approx(ABLATIONS[conf], abs=0.0051)


@pytest.mark.parametrize(
    "conf", [*ABLATIONS, "coarse-only", "fine-only", "no-fusion", "no-fusion-wide", "plus"]
)
def test_every_ablation_streams_and_trains_all_its_weights(conf):
    model = configured(conf)
    check_streams(model)
    model.train().enhance(torch.randn(2, 1, 1000)).square().sum().backward()
    assert all(value.grad.isfinite().all() for value in model.parameters())


def test_the_phase_correction_starts_as_a_plain_mask_and_then_turns_only_the_low_bins():
    torch.manual_seed(0)
    noisy = Spectrum(*torch.randn(2, 1, 1, 5, 257))

    def turns(model):
        with torch.no_grad():
            enhanced = model.eval()(noisy, State()).spectrum
        return (torch.complex(*enhanced) / torch.complex(*noisy)).angle().abs().amax((0, 1, 2))

    assert turns(configured("plus")).max() < 1e-5
    learned = turns(randomised(configured("plus")))
    assert learned[65:].max() < 1e-5 < learned[:65].min()


def test_the_erb_triangles():
    triangles = erb_triangles(64, 257, 65, 16_000)
    np.testing.assert_allclose(triangles, erb_matrix(), atol=1e-6)
    assert triangles.count_nonzero() == 321


@pytest.mark.parametrize("kept", [16, 32, 96])
def test_no_band_is_empty_and_every_bin_is_covered(kept):
    triangles = erb_triangles(kept, 257, 129 - kept, 16_000)
    torch.testing.assert_close(triangles.sum(0), torch.ones(257 - kept))
    assert (triangles.amax(1) == 1).all()


@pytest.mark.parametrize("confs", [[], ["large"]])
def test_it_computes_what_the_formulas_say(confs):
    model, parts = randomised(configured(*confs)), torch.randn(2, 1, 1, 5, 257)
    with torch.no_grad():
        real, imag = model(Spectrum(*parts), State()).spectrum
    expected = Reference(model)(torch.complex(*parts.double())[0, 0].numpy())
    np.testing.assert_allclose((real + 1j * imag)[0, 0], expected, atol=2e-5)


@pytest.mark.parametrize("time", [1023, 1024, 1025, 1150])
def test_input_changes_no_output_more_than_the_latency_before_it(time):
    model, noisy = randomised(configured()), 0.1 * torch.randn(1, 1, 2000)
    changed = noisy.clone()
    changed[..., time:] = 0.1 * torch.randn(2000 - time)
    with torch.no_grad():
        first = (model.enhance(noisy) != model.enhance(changed))[0, 0].nonzero().min()
    assert time - model.framing.latency < first < time
    assert model.framing.latency == 512


@pytest.mark.parametrize(
    "arguments", [{"fine_bins": 64}, {"fine_bins": 129}, {"coarse_widths": [], "fine_widths": []}]
)
def test_impossible_shapes_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        CoFiLite(**arguments)
