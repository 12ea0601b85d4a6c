import json

import pytest

from se_core import pretrained
from se_core.config import Config, ScoreConfig
from se_core.stages.evaluate import score_experiment
from tests.scoring.material import make_binaural_set


@pytest.fixture
def exp(tmp_path):
    make_binaural_set(tmp_path / "data/test")
    make_binaural_set(tmp_path / "data/more_tests/hard", count=1)
    return tmp_path


@pytest.fixture
def config():
    return Config(score=ScoreConfig(metrics=["si_sir", "si_sar", "ild_error"], workers=1))


def front(noisy, clean):
    return noisy[::2]


def oracle(noisy, clean):
    return {f"{db} dB": clean + (noisy[::2] - clean) * 10 ** (-db / 20) for db in (10, 20)}


def test_files_and_functions_are_scored_on_every_set_and_details_on_the_main_one(config, exp):
    systems = {"mono": pretrained.locate("cofilite"), "front": front}
    score_experiment(config, exp, systems, details={"oracle": oracle})
    scores = json.loads((exp / "scores.json").read_text())

    gains = {name: x["noisy"]["si_sir"]["mean"] for name, x in scores["differences"].items()}
    assert gains.pop("mono") > 5
    assert gains == pytest.approx({"front": 0, "oracle 10 dB": 10, "oracle 20 dB": 20}, abs=0.2)
    hard = scores["more_tests"]["hard"]
    assert (hard["files"], list(hard["systems"])) == (1, ["noisy", "mono", "front"])
    page = (exp / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Each ear", "hard · 1 file", "oracle 20 dB"))


def test_an_outside_set_becomes_the_main_one(config, exp):
    config.data.test = str(make_binaural_set(exp / "outside", count=3))
    score_experiment(config, exp, {"front": front})
    scores = json.loads((exp / "scores.json").read_text())
    assert scores["files"] == 3
    assert [other["files"] for other in scores["more_tests"].values()] == [2, 1]
