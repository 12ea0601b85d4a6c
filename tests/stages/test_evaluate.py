import json

import pytest

from se_core import pretrained
from se_core.config import Config, ScoreConfig
from se_core.errors import UserError
from se_core.stages.evaluate import score_experiment
from tests.scoring.material import make_binaural_set, speech, with_noise, write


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


def test_an_outside_set_becomes_the_main_one_and_the_others_can_be_chosen(config, exp):
    config.data.test = str(make_binaural_set(exp / "outside", count=3))
    config.score.more_tests = ["test"]
    score_experiment(config, exp, {"front": front})
    scores = json.loads((exp / "scores.json").read_text())
    assert scores["files"] == 3
    assert {name: other["files"] for name, other in scores["more_tests"].items()} == {"test": 2}

    config.score.more_tests = ["hrad"]
    with pytest.raises(UserError, match=r"hrad.*hard"):
        score_experiment(config, exp, {"front": front})


def test_binaurec_is_scored_as_it_is_unpacked(config, exp):
    scene = exp / "BinauRec/data/measured/with_head/scenarioA_snr5_1"
    for seed, place in enumerate(["left_front", "left_rear", "right_front", "right_rear"]):
        target = 0.5 * speech(1, start=seed / 16000)
        write(scene / f"target_{place}.wav", target)
        write(scene / f"noise_ssn_{place}.wav", with_noise(target, 5, seed) - target)
    config.data.test, config.score.more_tests = str(exp / "BinauRec"), []
    score_experiment(config, exp, {"front": front})
    scores = json.loads((exp / "scores.json").read_text())
    assert scores["by_ear"]["right"]["systems"]["front"]["si_sir"]["mean"] == pytest.approx(
        5, abs=0.3
    )
