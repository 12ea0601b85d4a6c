"""`se new`, and the tutorial in docs/new-paper.md."""

import json
import re

import pytest

from se_core import Enhancer
from se_core.errors import UserError
from se_core.stages.scaffold import create_recipe
from se_core.stages.settings import load_config
from tests.corpus import RECIPE, ROOT, se


def assert_runs_to_c(folder, *settings):
    result = se(
        "run", f"./{folder.name}", "--conf=smoke", "--exp=out", *settings, cwd=folder.parent
    )
    assert result.returncode == 0, result.stderr
    out = folder.parent / "out"
    assert (out / "distill/last.ckpt").exists()
    assert len(json.loads((out / "scores.json").read_text())["systems"]) == 3
    assert se("export", out / "model.int8.onnx", out / "c", "--format=c").returncode == 0
    assert list(out.glob("c/*.h"))
    return Enhancer.load(out / "model.onnx", engine="native").info


@pytest.mark.slow
def test_a_new_recipe_works_as_it_is(tmp_path):
    assert se("new", "demo", cwd=tmp_path).returncode == 0
    assert assert_runs_to_c(tmp_path / "demo").name == "demo"


def test_the_tutorial(tmp_path, corpus):
    page = (ROOT / "docs/new-paper.md").read_text()
    assert se("new", "gated", cwd=tmp_path).returncode == 0
    files = re.findall(r"```\w+\n# (gated/\S+)\n(.*?)```", page, re.DOTALL)
    assert len(files) == 3
    for name, text in files:
        (tmp_path / name).write_text(text)
    info = assert_runs_to_c(tmp_path / "gated", *corpus)
    assert f"{info.parameters:,} parameters" in page


@pytest.mark.parametrize("name", ["no", "a: b #c", "${oops}", "010"])
def test_the_name_stays_text(name, tmp_path):
    create_recipe(tmp_path / name, RECIPE)
    assert load_config(tmp_path / name, [], []).name == name


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "model.py").write_text("mine")
    with pytest.raises(UserError, match="exists"):
        create_recipe(tmp_path, RECIPE)
    assert (tmp_path / "model.py").read_text() == "mine"
