import numpy as np
import pytest
import torch

from se_core.errors import UserError
from se_core.export.counts import count_macs, count_parameters
from se_core.export.preflight import check_streams
from se_core.layers import Spectrum, State
from se_core.link import rounding
from se_core.models.base import Received
from se_core.models.cloudboost import CloudBoost, GuidedSpatialNet, SpatialNet, TinyGRU
from se_core.models.cloudboost.downlink import Answer, Downlink, rounded
from se_core.models.cloudboost.outages import draw_presence
from tests.randomised import randomised

A = {"late_input": True}
AB = {**A, "film": "vectors"}
ABC = {**AB, "fusion": "paper"}
CORRECTED = {**AB, "fusion": "corrected"}
SHIPPED = {**AB, "fusion": "matched", "relative": True, "leak": 0.004, "helped_leak": 0.025}
SMALL = {"layers": 3, "channels": 8, "hidden": 8, "squeezed": 2}
LINE_OF_THREE = [[0, 0, 0], [0.05, 0, 0], [0.1, 0, 0]]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def system(edge, **shared):
    edge = {"type": "se_core.models.cloudboost.TinyGRU", **edge, **shared}
    server = {"type": "se_core.models.cloudboost.GuidedSpatialNet", **SMALL, **shared}
    return randomised(CloudBoost(edge, server))


def random_frames(count, microphones=8):
    return Spectrum(*torch.randn(2, 1, microphones, count, 129))


@pytest.mark.parametrize(
    ("settings", "parameters", "macs", "published_thousands", "published_mmacs"),
    [
        ({}, 145_467, 263_052, 145.1, 32.9),
        (A, 147_531, 265_116, 147.2, 33.2),
        (AB, 147_531, 265_500, 147.2, 33.3),
        (ABC, 147_628, 269_724, 147.3, 33.7),
        ({"hidden": 192}, 433_467, 550_092, 432.4, 68.77),
        ({**CORRECTED, "relative": True}, 147_628, 269_724, 147.3, 33.7),
    ],
)
def test_the_budgets(settings, parameters, macs, published_thousands, published_mmacs):
    """The filter's share of the MACs is a booked constant, and no count of what runs."""
    edge = TinyGRU(**settings)
    assert (count_parameters(edge), count_macs(edge)) == (parameters, macs)
    assert parameters / 1e3 == pytest.approx(published_thousands, rel=0.01)
    assert macs * 125 / 1e6 == pytest.approx(published_mmacs, rel=0.01)


@pytest.mark.parametrize(("widths", "millions"), [((192, 384, 16), 6.51), ((96, 192, 8), 1.72)])
def test_spatialnet_has_its_published_sizes(widths, millions):
    network = SpatialNet(**dict(zip(("channels", "hidden", "squeezed"), widths, strict=True)))
    assert count_parameters(network) / 1e6 == pytest.approx(millions, abs=0.005)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SpatialNet(**SMALL),
        lambda: SpatialNet(**SMALL, along_time="gru"),
        lambda: GuidedSpatialNet(**SMALL),
        lambda: system({**ABC, "delay": 2}),
        lambda: system({**CORRECTED, "delay": 6}),
        lambda: system({**SHIPPED, "film": "scalars", "delay": 0}, microphones=LINE_OF_THREE),
    ],
)
def test_chunks_equal_a_whole_run(make):
    check_streams(make())


@pytest.mark.parametrize("delay", [0, 1, 8, 16])
@pytest.mark.parametrize(
    "switches", [A, {"film": "vectors"}, {"fusion": "paper"}, {"fusion": "corrected"}, SHIPPED]
)
def test_a_server_frame_first_reaches_the_edge_after_the_delay(switches, delay):
    model, noisy, frame = system({**switches, "delay": delay}), random_frames(24), 5
    altered = Spectrum(noisy.real.clone(), noisy.imag)
    altered.real[:, :, frame] += 1
    with torch.no_grad():
        before, after = (model(noisy, State(), heard).spectrum.real for heard in (noisy, altered))
    changed = (before != after).any(-1).flatten()
    assert changed.nonzero()[0] == frame + delay


@pytest.mark.parametrize("settings", [ABC, CORRECTED, SHIPPED])
def test_without_answers_the_edge_is_one_that_has_no_server(settings):
    edge = randomised(TinyGRU(**settings))
    weights = edge.state_dict()
    weights["funnel.first.weight"] = weights["funnel.first.weight"][:, :16]
    weights |= {name: weights[name][:-1] for name in ("head.weight", "head.bias")}
    plain = TinyGRU(**{key: settings[key] for key in ("relative", "leak") if key in settings})
    plain.load_state_dict(weights)

    noisy, absent = random_frames(30), Received(torch.zeros(1, 30, 1026), torch.zeros(1, 30, 1))
    expected = plain(noisy, State()).spectrum
    for received in (None, absent):
        result = edge(noisy, State(), received).spectrum
        torch.testing.assert_close(result, expected, atol=0.01, rtol=0)


def test_the_level_does_not_matter():
    model, noisy = system(SHIPPED), torch.randn(1, 8, 6000)
    spectrum = model.framing.analyse(noisy[..., :5120], State())
    with torch.no_grad():
        loud, quiet = (model(spectrum.scaled(x), State()).spectrum.real / x for x in (0.3, 3e-4))
    assert (loud - quiet).norm() < 0.03 * loud.norm()


def test_boosting_trains_the_edge_and_the_adapter_even_through_silence():
    model, noisy = system(SHIPPED).train(), 0.1 * torch.randn(4, 8, 4000)
    noisy[..., :1000] = noisy[:, 3] = 0
    model.enhance(noisy).square().sum().backward()
    for name, weight in model.named_parameters():
        if name.startswith("server.network"):
            assert weight.grad is None
        else:
            assert weight.grad.isfinite().all(), name
            assert weight.grad.any(), name


@pytest.mark.parametrize("network", [SpatialNet, GuidedSpatialNet])
def test_a_server_has_finite_gradients_through_silence(network):
    model, noisy = randomised(network(**SMALL)), 0.1 * torch.randn(1, 8, 3000)
    noisy[..., :1000] = noisy[:, 3] = 0
    model.enhance(noisy).square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize(("width", "kbits_a_second"), [(96, 1026), (1, 266), (0, 258)])
def test_the_downlink_carries_an_answer_in_bytes(width, kbits_a_second):
    downlink = Downlink(129, width, delay=8)
    controls = list(torch.randn(4, 1, 9, 2 * width)) if width else []
    sent = Answer(random_frames(9, microphones=1), controls)
    link = downlink.link()
    assert link.size * link.bits * 125 / 1000 == kbits_a_second

    got = downlink.unpack(rounded(downlink.pack(sent), link.bits))
    for part, expected in zip(
        [*got.estimate, *got.controls], [*sent.estimate, *controls], strict=True
    ):
        assert (part - expected).norm() < 0.03 * expected.norm()
    assert downlink.unpack(-torch.ones(1, 1, link.size)).estimate.real.isfinite().all()


@pytest.mark.parametrize("bits", [8, 16])
def test_training_rounds_as_the_real_link_does(bits):
    values = torch.randn(1000)
    assert np.array_equal(rounded(values, bits), rounding.rounded(values.numpy(), bits))


def test_training_meets_every_kind_of_outage():
    present = draw_presence(torch.zeros(2000, 500, 1))[..., 0]
    switches = present.diff().abs().sum(1)
    kinds = {
        "all there": present.all(1),
        "none there": ~present.any(1),
        "gone for good": (switches == 1) & (present[:, 0] == 1),
        "joins late": (switches == 1) & (present[:, 0] == 0),
        "one gap": (switches == 2) & (present[:, 0] == 1),
        "bursts": (switches > 4) & (switches < 30),
        "single losses": switches > 50,
    }
    for kind, clips in kinds.items():
        assert 0.01 < clips.float().mean() < 0.5, kind


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        ({"fusion": "corected"}, "paper, corrected, matched or null"),
        ({"film": True}, "vectors, scalars or null"),
        ({"delay": -1}, "0 or more"),
        ({"dealy": 4}, "Did you mean train.model.edge.delay"),
    ],
)
def test_wrong_settings_are_named(edge, message):
    with pytest.raises(UserError, match=message):
        system(edge)
