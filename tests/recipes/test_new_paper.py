"""`se new`, and the tutorial in docs/new-paper.md."""

import json
import re
import sys

import pytest

from se_core import Enhancer
from se_core.errors import UserError
from se_core.models import Model
from se_core.plugins import build
from se_core.stages.scaffold import create_recipe
from se_core.stages.settings import load_config
from tests.corpus import RECIPE, ROOT, run_stage, se


def assert_reached_c(exp):
    assert (exp / "distill/last.ckpt").exists()
    assert len(json.loads((exp / "scores.json").read_text())["systems"]) == 3
    assert se("export", exp / "model.int8.onnx", exp / "c", "--format=c").returncode == 0
    assert list(exp.glob("c/*.h"))
    return Enhancer.load(exp / "model.onnx", engine="native").info


@pytest.mark.slow
def test_a_new_recipe_works_as_it_is(tmp_path):
    assert se("new", "demo", cwd=tmp_path).returncode == 0
    result = se("run", "./demo", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert assert_reached_c(tmp_path / "exp/demo-demo").name == "demo"


def test_the_tutorial(tmp_path, corpus, monkeypatch):
    page = (ROOT / "docs/new-paper.md").read_text()
    assert se("new", "gated", cwd=tmp_path).returncode == 0
    files = re.findall(r"```\w+\n# (gated/\S+)\n(.*?)```", page, re.DOTALL)
    assert len(files) == 3
    for name, text in files:
        (tmp_path / name).write_text(text)

    monkeypatch.syspath_prepend(tmp_path / "gated")  # as for a script that runs from there
    for number in range(1, 7):
        run_stage(number, tmp_path / "exp", corpus, recipe=tmp_path / "gated")
    assert f"{assert_reached_c(tmp_path / 'exp').parameters:,} parameters" in page


@pytest.mark.parametrize("name", ["no", "a: b #c", "${oops}", "010"])
def test_the_name_stays_text(name, tmp_path):
    create_recipe(tmp_path / name, RECIPE)
    assert load_config(tmp_path / name, [], []).name == name


@pytest.mark.parametrize(("source", "name"), [("tango", "MyTango"), ("cloudboost", "MyTinyGRU")])
def test_a_recipe_for_several_microphones_passes_its_model_on(source, name, tmp_path, monkeypatch):
    create_recipe(tmp_path, RECIPE.parent / source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "model", raising=False)
    model = build(load_config(tmp_path, ["smoke"], []).train.model, Model, "train.model")
    del sys.modules["model"]
    assert name in [type(layer).__name__ for layer in model.modules()]
    assert len(model.inputs) > 1


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "model.py").write_text("mine")
    with pytest.raises(UserError, match="exists"):
        create_recipe(tmp_path, RECIPE)
    assert (tmp_path / "model.py").read_text() == "mine"
