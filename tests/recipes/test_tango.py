import json

import numpy as np
import pytest

from se_core import Enhancer, pretrained
from se_core.config import SceneConfig
from se_core.data.scenes.conditions import sets_for
from se_core.data.scenes.rendering import Dry, render
from se_core.runtime.audio import find_audio, read_audio
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_ears
from se_core.scoring.metrics import measure
from se_core.stages.settings import DEMO_CORPUS
from tests.corpus import RECIPE, run_stage, se

TANGO = RECIPE.with_name("tango")


def run_stages(exp, corpus, settings=(), confs=("smoke",)):
    own = [x for x in corpus if x.startswith(("data.speech", "data.noise"))]
    for number in range(1, 7):
        run_stage(number, exp, [*own, *settings], confs, TANGO)
    return json.loads((exp / "scores.json").read_text())


def test_the_smoke_config_runs_every_stage(tmp_path, corpus):
    scores = run_stages(tmp_path, corpus, ["quantize.mode=none"])
    systems = scores["systems"]
    assert list(systems) == [
        "noisy",
        "tango",
        "tango link down",
        "causal mask",
        "causal filter",
        "whole-clip filter",
        "whole-clip SDW-MWF",
        "oracle mask",
        "oracle causal",
        "oracle whole-clip",
    ]
    assert list(scores["more_tests"]["hard"]["systems"]) == ["noisy", "tango"]
    for oracle in ("oracle mask", "oracle causal", "oracle whole-clip"):
        assert systems[oracle]["si_sir"]["mean"] > systems["noisy"]["si_sir"]["mean"] + 8

    noisy, rate = read_audio(tmp_path / "data/test/noisy/0000.wav")
    joint = Enhancer.load(tmp_path / "model.onnx", engine="native").enhance(noisy, rate)
    ears = run_ears(load_engine(tmp_path / "ear.onnx"), noisy)
    assert np.linalg.norm(ears - joint) < 0.01 * np.linalg.norm(joint)


@pytest.fixture(scope="module")
def scene():
    """Clean and noisy, 4 s as in the test set."""
    speech, noise = (
        read_audio(find_audio(DEMO_CORPUS / kind / "test")[0])[0][:64_000].T
        for kind in ("speech", "noise")
    )
    conditions = sets_for(SceneConfig(layout="head"))["test"]
    return render(conditions, 0, Dry(speech, noise, speech[:0]), None, np.random.default_rng(0))


@pytest.mark.parametrize(
    "lost", [True, np.arange(160) >= 80, np.arange(10) == 0], ids=["down", "down and up", "1 in 10"]
)
def test_each_shipped_ear_beats_its_input_while_the_link_fails(scene, lost):
    clean, noisy = scene
    output = run_ears(load_engine(pretrained.FOLDER / "tango/ear.onnx", "onnx"), noisy, lost)
    for speech, heard, estimate in zip(clean.T, noisy.T[::2], output.T, strict=True):
        before, after = (measure(x, speech, ["si_sir"], noisy=heard) for x in (heard, estimate))
        assert after["si_sir"] > before["si_sir"] + 3


def test_the_shipped_model_leaves_clean_speech_whole(scene):
    clean, _ = scene
    output = Enhancer.load("tango", engine="onnx").enhance(clean[:, [0, 0, 1, 1]], 16_000)
    assert np.linalg.norm(output - clean) < 0.1 * np.linalg.norm(clean)


@pytest.mark.slow
def test_the_papers_two_stage_model_is_scored_after_each_step(tmp_path, corpus):
    smaller = ["data.simulated_rooms=1", "data.valid_clips=1", "data.test_clips=1"]
    smaller += ["data.more_test_clips=0", "data.test_seconds=1.5", "data.test=null"]
    smaller += ["train.steps=1", "train.batch=1", "train.clip_seconds=1", "train.validations=1"]
    smaller += ["quantize.steps=1", "quantize.calibration_batches=1", "quantize.validations=1"]
    scores = run_stages(tmp_path, corpus, smaller, ["paper", "two-stage"])
    steps = ["first mask", "first filter", "mask"]
    expected = {f"{model}causal {step}" for model in ("", "int8 ") for step in steps}
    assert expected | {"tango", "tango-int8", "whole-clip first filter"} < set(scores["systems"])
    assert not (tmp_path / "ear.onnx").exists()


@pytest.mark.slow
def test_the_demo_improves_on_its_input_in_float_and_in_8_bits(tmp_path):
    result = se("run", "tango", "--exp", tmp_path)
    assert result.returncode == 0, result.stderr
    systems = json.loads((tmp_path / "scores.json").read_text())["systems"]
    for name in ("tango", "tango-int8"):
        assert systems[name]["si_sir"]["mean"] > systems["noisy"]["si_sir"]["mean"] + 5
    assert (tmp_path / "ear.int8.onnx").exists()
