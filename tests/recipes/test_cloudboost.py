import json

import numpy as np
import pytest
import torch

from se_core.models.cloudboost import load_system
from se_core.models.weights import read_weights
from se_core.runtime.audio import read_audio
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_edge, run_server
from tests.corpus import RECIPE, run_stage, se

CLOUDBOOST = RECIPE.with_name("cloudboost")
OVERLAYS = [
    "no-server",
    "large",
    "a",
    "a-b",
    "paper-rule",
    "corrected-rule",
    "96ms",
    "128ms",
    "lean",
]


def run_stages(exp, corpus, settings=(), confs=("smoke",), last=6):
    own = [x for x in corpus if x.startswith(("data.speech", "data.noise"))]
    for number in range(1, last + 1):
        run_stage(number, exp, [*own, *settings], confs, CLOUDBOOST)
    return exp


def systems_of(exp):
    return list(json.loads((exp / "scores.json").read_text())["systems"])


@pytest.fixture(scope="module")
def exp(tmp_path_factory, corpus):
    return run_stages(tmp_path_factory.mktemp("cloudboost"), corpus)


def test_the_smoke_config_scores_every_system_on_every_set(exp):
    scores = json.loads((exp / "scores.json").read_text())
    edges = ["cloudboost", "cloudboost-int8"]
    expected = ["noisy", *edges, *(f"{edge} boosted" for edge in edges), "cloudboost-server"]
    assert list(scores["more_tests"]) == ["challenging", "moving"]
    for test_set in (scores, *scores["more_tests"].values()):
        assert list(test_set["systems"]) == expected
        assert all(system["si_sdr"]["missing"] == 0 for system in test_set["systems"].values())


def test_later_stages_leave_the_server_as_it_was(exp):
    network, boosted, quantised = (
        read_weights(exp / stage / "best.safetensors")[0]
        for stage in ("server", "train", "quantize")
    )
    for name, weight in network.items():
        assert torch.equal(boosted[f"server.network.{name}"], weight)
    adapter = [name for name in boosted if name.startswith("server.adapter")]
    assert boosted["server.adapter.encoded.spread.weight"].any()  # it started at zero
    assert all(torch.equal(boosted[name], quantised[name]) for name in adapter)


def test_the_two_files_compute_what_was_trained(exp):
    noisy, _ = read_audio(exp / "data/test/noisy/0000.wav")
    system, _ = load_system(exp / "train/best.safetensors")
    with torch.no_grad():
        expected, alone = (
            model.enhance(torch.from_numpy(noisy.T)[None])[0].numpy().T
            for model in (system, system.edge)
        )
    served = run_server(load_engine(exp / "server.onnx"), noisy)
    result = run_edge(load_engine(exp / "model.onnx"), noisy, served)
    assert np.linalg.norm(result - expected) < 0.01 * np.linalg.norm(expected)
    assert np.linalg.norm(alone - expected) > 0.1 * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_trains_with_the_data_and_server_of_another_run(exp, tmp_path, overlay):
    for folder in ("data", "server"):
        (tmp_path / folder).symlink_to(exp / folder)
    run_stage(3, tmp_path, ["train.steps=1"], ("smoke", "short", overlay), CLOUDBOOST)
    system, _ = load_system(tmp_path / "train/best.safetensors")
    assert (system.server is None) == (overlay in ("no-server", "large"))


@pytest.mark.slow
def test_the_paper_config_trains_and_scores_its_attention_server(tmp_path, corpus):
    smaller = ["data.simulated_rooms=1", "data.valid_clips=1", "data.test_clips=1"]
    smaller += ["data.more_test_clips=0", "data.test_seconds=1.5", "data.workers=1"]
    smaller += ["server.model.layers=3", "server.model.channels=8", "server.model.hidden=8"]
    for section in ("server", "train"):
        smaller += [f"{section}.{key}=1" for key in ("steps", "batch", "clip_seconds")]
    run_stages(tmp_path, corpus, [*smaller, "score.workers=1"], ["paper"])
    assert systems_of(tmp_path) == [
        "noisy",
        "cloudboost",
        "cloudboost boosted",
        "cloudboost-server",
    ]
    assert not (tmp_path / "server.onnx").exists()


@pytest.mark.slow
def test_a_users_own_array(tmp_path, corpus):
    line = "data.scene.microphones=[[0,0,0],[0.04,0,0],[0.08,0,0]]"
    run_stages(tmp_path, corpus, [line, "quantize.mode=none"])
    assert "cloudboost boosted" in systems_of(tmp_path)
    assert len(load_engine(tmp_path / "server.onnx").info.inputs) == 3


@pytest.mark.slow
def test_the_demo_gains_from_its_server(tmp_path):
    result = se("run", "cloudboost", "--exp", tmp_path)
    assert result.returncode == 0, result.stderr
    systems = json.loads((tmp_path / "scores.json").read_text())["systems"]
    noisy, alone, boosted = (
        systems[name]["si_sdr"]["mean"] for name in ("noisy", "cloudboost", "cloudboost boosted")
    )
    assert boosted > max(noisy, alone) + 1
