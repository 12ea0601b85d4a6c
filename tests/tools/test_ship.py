import json
import shutil

import pytest

from se_core import Enhancer, pretrained
from se_core.config import Config, ScoreConfig
from se_core.errors import UserError
from se_core.stages.evaluate import model_files, score_test_set
from tests.scoring.material import make_folders

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exp(tmp_path_factory):
    """As if it had made the shipped cofilite."""
    exp = tmp_path_factory.mktemp("exp")
    test = make_folders(exp / "data/test", ["a.wav", "b.wav"])
    shutil.copy(pretrained.locate("cofilite"), exp / "model.onnx")
    for stage, name in {"a": "cofilite-int8", "b": "cofilite"}.items():
        (exp / stage).mkdir()
        weights = pretrained.locate(name, "weights.safetensors")
        shutil.copy(weights, exp / stage / "best.safetensors")
    systems = model_files(Config(name="cofilite"), exp)
    config = ScoreConfig(metrics=["pesq", "stoi", "si_sdr"], workers=1)
    score_test_set(systems, test, exp / "enhanced", config).write_json(exp / "scores.json")
    return exp


@pytest.fixture
def ship(tool, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "FOLDER", tmp_path)
    monkeypatch.setattr(tool("probes"), "PAIRS", 1)
    return tool("ship")


def test_a_model_ships_under_a_new_name_with_its_weights_scores_and_card(ship, exp, tmp_path):
    ship.main.callback(exp, ["model=cofilite-new"], test=None)
    folder = tmp_path / "cofilite-new"
    info = Enhancer.load("cofilite-new").info
    assert info.name == "cofilite-new"
    assert (folder / "weights.safetensors").read_bytes() == (
        exp / "b/best.safetensors"
    ).read_bytes()

    measured = json.loads((exp / "scores.json").read_text())["systems"]["cofilite"]["si_sdr"]
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert f"| {measured['mean']:.2f} ±{measured['high'] - measured['mean']:.2f} |" in card
    assert f"{info.provenance['hours_seen']:,.0f} hours" in card

    cases = json.loads((folder / "scores.json").read_text())["probes"]["cases"]
    before = [cases[case]["pesq"]["before"]["mean"] for case in ("20 dB SNR", "40 dB SNR")]
    assert before[0] + 1 < before[1] < cases["No noise"]["pesq"]["before"]["mean"]


def test_nothing_ships_with_other_test_pairs_or_over_the_budget(ship, exp, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="not about the pairs"):
        ship.main.callback(exp, ["model=cofilite"], test=make_folders(exp / "other"))
    monkeypatch.setattr(ship, "BUDGET_BYTES", 1000)
    with pytest.raises(UserError, match="1,000 are allowed"):
        ship.main.callback(exp, ["model=cofilite"], test=None)
    assert list(tmp_path.iterdir()) == []
