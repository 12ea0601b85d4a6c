import math

import numpy as np
import onnx
import pytest
import torch

from se_core.config import TrainConfig
from se_core.errors import UserError
from se_core.export.counts import count_macs, count_parameters
from se_core.export.preflight import check_streams
from se_core.export.write import export
from se_core.layers import State
from se_core.models import Model
from se_core.models.base import Received
from se_core.models.tango import Ear, Tango
from se_core.plugins import build
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_ears
from se_core.stages.settings import load_config
from se_core.training.module import Supervised
from se_core.training.quantisation import quantise
from tests.corpus import RECIPE
from tests.randomised import randomised

TWO_NETWORKS = 1_057_415, 1_050_498
G2, G8 = (150_149, 172_674), (51_845, 74_370)
# Configs and settings, with the trainable parameters and the products of one ear for each frame.
VARIANTS = {
    "paper two-stage": TWO_NETWORKS,
    "paper two-stage mask-only": TWO_NETWORKS,
    "paper inverted": TWO_NETWORKS,
    "paper inverted-reference": TWO_NETWORKS,
    "paper": (496_006, 492_674),
    "paper train.model.groups=2": G2,
    "paper train.model.groups=4": (84_613, 107_138),
    "paper train.model.groups=6": (60_871, 82_658),
    "paper train.model.groups=8": G8,
    "paper train.model.groups=10": (46_667, 69_930),
    "smoke": G2,
    "smoke tiny": G8,
    "smoke lowlatency": G8,
}


def configured(words):
    confs = [word for word in words.split() if "=" not in word]
    settings = [word for word in words.split() if "=" in word]
    settings += ["data.speech=.", "data.noise=.", "data.test=null"]
    train = load_config(RECIPE.with_name("tango"), confs, settings).train
    torch.manual_seed(0)
    return build(train.model, Model, "model"), build(train.loss, torch.nn.Module, "loss")


def scene(samples):
    """A pulsing sound from ahead and a steady one from the right, on the grid of 16 bits."""
    talker, noise, *sensors = torch.randn(6, samples, generator=torch.Generator().manual_seed(0))
    talker = talker * torch.sin(torch.arange(samples) / 300).clamp(min=0)
    speech = torch.stack([talker.roll(lag) for lag in (0, 1, 0, 1)])
    others = torch.stack([noise.roll(lag) for lag in (9, 9, 0, 0)]) + 0.2 * torch.stack(sensors)
    noisy = torch.round(0.05 * (speech + 0.5 * others) * 2**15) / 2**15
    return 0.05 * speech[None, ::2], noisy[None]


def decibels_apart(found, expected):
    return 20 * math.log10(np.linalg.norm(expected) / (np.linalg.norm(found - expected) + 1e-30))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_has_its_published_size_streams_and_learns(variant):
    model, loss = configured(variant)
    parameters, macs = VARIANTS[variant]
    assert (count_parameters(model), count_macs(model.eval())) == (parameters, 2 * macs)
    check_streams(model)

    module, batch = Supervised(model, loss, TrainConfig()).train(), scene(3000)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    losses = []
    for _ in range(4):
        torch.manual_seed(0)
        optimiser.zero_grad()
        losses.append(module.training_step(batch, 0))
        losses[-1].backward()
        optimiser.step()
    assert all(weight.grad.any() for weight in model.parameters())
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("variant", ["smoke", "paper two-stage", "paper inverted"])
@torch.no_grad()
def test_the_ears_are_mirror_images_and_clips_do_not_mix(variant):
    model, (_, noisy) = randomised(configured(variant)[0]), scene(2000)
    both = model.enhance(torch.cat([noisy, noisy[:, [2, 3, 0, 1]]]))
    alone = model.enhance(noisy)[0]
    assert decibels_apart(both[0], alone) > 50
    assert decibels_apart(both[1].flip(0), alone) > 50


@torch.no_grad()
def test_with_cues_neither_the_level_nor_leading_silence_matters():
    model, (_, noisy) = randomised(configured("smoke")[0]), scene(6000)
    expected = model.enhance(noisy)
    for gain in (0.02, 8):
        assert decibels_apart(model.enhance(gain * noisy) / gain, expected) > 40

    cues, late = model.multi_node.network.cues, torch.nn.functional.pad(noisy, (2560, 0))
    at_once, later = (cues(model.framing.analyse_clip(x[:, :3]), State()) for x in (noisy, late))
    for first, second in zip(at_once, later, strict=True):
        torch.testing.assert_close(second[..., 10:, :], first, atol=1e-3, rtol=0)


@torch.no_grad()
def test_the_cues_tell_ahead_from_the_side_and_from_behind():
    model = configured("smoke")[0].eval()
    sound, *sensors = torch.randn(4, 8000, generator=torch.Generator().manual_seed(0))

    def cues_of(rear_lag, other_lag):
        mixture = torch.stack([sound.roll(lag) for lag in (0, rear_lag, other_lag)])
        spectrum = model.framing.analyse_clip((mixture + 0.05 * torch.stack(sensors))[None])
        cues = model.multi_node.network.cues(spectrum, State())
        likeness, _, share, frontness = cues.bands.view(-1, 4).mean(0)
        return cues.ahead.mean(), likeness, share, frontness

    ahead, behind, side = cues_of(1, 0), cues_of(-1, 0), cues_of(0, 10)
    assert all(first > second + 1 for first, second in zip(ahead, side, strict=True))
    assert behind[-1] < -1


@pytest.mark.parametrize("variant", ["smoke", "smoke lowlatency", "paper"])
@torch.no_grad()
def test_an_ear_equals_its_side_of_the_joint_model_with_the_link_up_or_down(variant):
    model, (_, noisy) = randomised(configured(variant)[0]), scene(2560)
    ear, hop = Ear(model).eval(), model.framing.hop
    own = ear.framing.analyse(noisy[:, :2], State())
    sent = noisy[:, 2].view(1, -1, hop)

    def joint(samples):
        return torch.stack(model(model.framing.analyse(samples, State()), State()).spectrum)

    linked = ear(own, State(), Received(sent, torch.ones_like(sent[..., :1]))).spectrum
    assert decibels_apart(torch.stack(linked), joint(noisy)[:, :, :1]) > 50
    lone = joint(noisy * torch.tensor([1, 1, 0, 0])[:, None])[:, :, :1]
    assert decibels_apart(torch.stack(ear(own, State()).spectrum), lone) > 50
    assert decibels_apart(torch.stack(linked), lone) < 20


def test_only_the_multi_node_variant_runs_as_one_ear():
    with pytest.raises(UserError, match="two-stage"):
        Ear(Tango("two-stage"))


@pytest.mark.parametrize(("variant", "milliseconds"), [("smoke", 32), ("smoke lowlatency", 8)])
@torch.no_grad()
def test_the_delay_measured_hop_by_hop(variant, milliseconds):
    """A sample waits for its hop to fill, and then comes out as late as the correlation shows."""
    model, (_, noisy) = configured(variant)[0].eval(), scene(4096)
    framing, state = model.framing, State()
    hops = [
        framing.synthesise(model(framing.analyse(hop, state), state).spectrum, state)
        for hop in noisy.split(framing.hop, -1)
    ]
    output, heard = torch.cat(hops, -1)[0, 0].numpy(), noisy[0, 0].numpy()
    lag = np.correlate(output, heard, "full").argmax() - (len(heard) - 1)
    assert lag + framing.hop == 16 * milliseconds == framing.latency


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """An 8-bit model with eight groups, and the file of one ear whose link takes two hops."""
    model = randomised(configured("smoke tiny")[0])
    quantise(model, activations=True, clips=[scene(8000)[1]])
    path = tmp_path_factory.mktemp("tango") / "ear.onnx"
    export(Ear(model, link_delay=2), path, "ear", {})
    return model, path


def test_two_compiled_ears_with_a_late_link_give_the_joint_models_audio(tiny):
    (model, path), (_, noisy) = tiny, scene(16_000)
    with torch.no_grad():
        expected = model.enhance(noisy)[0].T.numpy()
    engine = load_engine(path, "native")
    assert decibels_apart(run_ears(engine, noisy[0].T.numpy()), expected) > 30
    assert engine.info.latency == 512 + 2 * 256


def test_the_weights_of_eight_groups_take_at_most_90_kb_with_scales_and_erb_maps(tiny):
    graph = onnx.load(tiny[1]).graph
    used = {name for node in graph.node if "network" in node.name for name in node.input}
    stored = [tensor for tensor in graph.initializer if tensor.name in used]
    codes = [tensor for tensor in stored if tensor.data_type == onnx.TensorProto.INT8]
    assert sum(len(tensor.raw_data) for tensor in codes) == 2 + 32_768 + 16_384
    assert sum(len(tensor.raw_data) for tensor in stored) < 90_000
