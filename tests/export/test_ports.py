"""Side ports, from PyTorch to both engines and to firmware."""

import ctypes
import json
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner
from torch import nn

from se_core import Ear, Enhancer, UserError
from se_core.cli import app
from se_core.export.write import export
from se_core.layers import Framing, Spectrum
from se_core.model_file import ModelInfo
from se_core.models import Estimate, Model
from se_core.models.base import Link, Received
from se_core.runtime.engine import Arrivals
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_ears

HOP, WAIT = 16, 2
ENGINES = ["native", "onnx"]


class Adder(Model):
    """An ear that adds its front microphone and the other's, and sends a few bins too."""

    inputs, outputs = ("front", "rear"), ("out",)
    receives, sends, wait_hops = Link("other", HOP, 16, WAIT), Link("low", 3, 8, 0), WAIT

    def __init__(self):
        super().__init__(Framing(HOP))
        self.their_framing = Framing(HOP)
        self.gain = nn.Parameter(torch.tensor(0.5))

    def forward(self, noisy, state, received=None):
        shape = (*noisy.real.shape[::2], HOP)
        received = received or Received(torch.zeros(shape), torch.zeros(*shape[:2], 1))
        theirs = self.their_framing.analyse(received.values.flatten(1)[:, None], state)
        real, imag = (own[:, :1] + self.gain * x for own, x in zip(noisy, theirs, strict=True))
        return Estimate(Spectrum(real, imag), {"low": real[:, 0, :, :3].tanh() * received.present})


@pytest.fixture(scope="module")
def ear(tmp_path_factory):
    path = tmp_path_factory.mktemp("ear") / "ear.onnx"
    export(Adder(), path, "adder", {})
    return path


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.4, 0.4, shape).astype(np.float32)


@pytest.mark.parametrize("engine", ENGINES)
def test_two_ears_meet_in_step(engine, ear):
    noisy, loaded = noise(1000, 4), load_engine(ear, engine)
    fronts = noisy[:, ::2]
    np.testing.assert_allclose(run_ears(loaded, noisy), fronts + fronts[:, ::-1] / 2, atol=2e-5)
    np.testing.assert_allclose(run_ears(loaded, noisy, lost=True), fronts, atol=1e-6)
    alone = Enhancer(loaded).enhance(noisy[:, :2], 16000)
    np.testing.assert_allclose(alone, fronts[:, :1], atol=1e-6)


def test_an_ear_hop_by_hop_with_a_link_that_drops(ear):
    noisy, left = noise(40 * HOP, 4), Ear(ear)
    assert (left.link_delay, left.info.delay, left.info.latency) == (WAIT, 3 * HOP, 4 * HOP)
    lost = np.arange(40) % 7 == 3
    sent = [
        None if gone else hop for hop, gone in zip(np.split(noisy[:, 2], 40), lost, strict=True)
    ]
    pairs = zip(np.split(noisy[:, :2], 40), [None] * WAIT + sent, strict=False)
    output = np.concatenate([left.process(own, received) for own, received in pairs])
    expected = run_ears(load_engine(ear), noisy, lost)[: -3 * HOP, 0]
    np.testing.assert_allclose(output[3 * HOP :], expected, atol=2e-5)

    with pytest.raises(UserError, match="multiple of 16"):
        left.process(noisy[:17, :2], None)
    with pytest.raises(UserError, match=r"\(16,\) is expected"):
        left.process(noisy[:16, :2], noisy[:32, 2])
    with pytest.raises(UserError, match="not a model for one ear"):
        Ear("cofilite", engine="onnx")


@pytest.mark.parametrize("engine", ENGINES)
def test_bad_values_count_as_absent_and_large_ones_are_clipped(engine, ear):
    samples, values, present = noise(9 * HOP, 2), noise(9, HOP), np.ones((9, 1), np.float32)
    bad, flags = values.copy(), present.copy()
    bad[1, 3], bad[2, 0], bad[3, 5], flags[4], flags[5] = np.nan, -np.inf, 70, np.nan, 9
    present[[1, 2, 4]], values[3, 5] = 0, 1
    start = load_engine(ear, engine).start
    results = start(0).exchange(samples, Arrivals(bad, flags))
    expected = start(0).exchange(samples, Arrivals(values, present))
    for result, wanted in zip(results, expected, strict=True):
        assert np.isfinite(result).all()
        np.testing.assert_array_equal(result, wanted)


def test_firmware_receives_and_sends(ear, tmp_path):
    CliRunner().invoke(app, ["export", str(ear), str(tmp_path)], catch_exceptions=False)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    sources = ["adder.c", "adder_self_test.c"]
    subprocess.run(["cc", *strict, *sources, "-o", "adder.so"], cwd=tmp_path, check=True)
    library, state = ctypes.CDLL(tmp_path / "adder.so"), (ctypes.c_float * 10000)()
    assert library.adder_self_test(state) == 0

    samples, codes = noise(6, HOP, 2), (noise(6, HOP) * 32768).astype(np.int16)
    present = np.float32([[0], [1], [1], [0], [1], [0]])
    output, sent = np.zeros((6, HOP), np.float32), np.zeros((6, 3), np.int8)
    for hop in range(6):
        if present[hop]:
            library.adder_receive(state, codes[hop].ctypes)
        library.adder_process(state, samples[hop].ctypes, output[hop].ctypes)
        library.adder_send(state, sent[hop].ctypes)
    session = load_engine(ear, "onnx").start(0)
    expected = session.exchange(samples.reshape(-1, 2), Arrivals(codes / 32768, present))
    np.testing.assert_allclose(output.ravel(), expected[0].ravel(), atol=1e-6)
    np.testing.assert_allclose(sent, np.clip(expected[1] * 128, -127, 127), atol=0.51)


def rewritten(ear, path, **changes):
    model = onnx.load(ear)
    info = replace(load_engine(ear, "onnx").info, **changes)
    onnx.helper.set_model_props(model, info.to_metadata())
    onnx.save(model, path)
    return path


def test_only_a_file_with_ports_needs_version_2(ear):
    info = load_engine(ear, "onnx").info
    assert ModelInfo.from_metadata(info.to_metadata(), "") == info
    descriptions = [x.to_metadata()["se_core"] for x in (info, replace(info, ports=[]))]
    assert [json.loads(text)["format_version"] for text in descriptions] == [2, 1]


@pytest.mark.parametrize("change", [{"shape": [5]}, {"bits": 32}, {"delay": "1\n#error"}])
def test_ports_are_held_to_the_graph(change, ear, tmp_path):
    receives, sends = load_engine(ear, "onnx").info.ports
    path = rewritten(ear, tmp_path / "bad.onnx", ports=[replace(receives, **change), sends])
    with pytest.raises(UserError, match="Export the model again"):
        load_engine(path)


def test_a_large_model_goes_to_onnx_runtime_in_silence(ear, tmp_path, capsys):
    path = rewritten(ear, tmp_path / "large.onnx", macs_per_hop=90_000_000)
    assert load_engine(path).name == "onnx"
    assert capsys.readouterr().err == ""
    with pytest.raises(UserError, match="90,000,000 multiply-adds"):
        load_engine(path, "native")
