import json

import numpy as np
import pytest

from se_core import Enhancer
from se_core.runtime.audio import read_audio
from se_core.runtime.engines import load_engine
from se_core.runtime.simulation import run_ears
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
