"""The runner, on a toy recipe whose stages take no time."""

import os
import subprocess
import sys
import time

import pytest

from se_core.errors import UserError
from se_core.stages.runner import run_recipe
from tests.corpus import se

SCRIPT = """
import os, time
from se_core.stages import stage

@stage({declaration})
def main(config, exp):
    with (exp / "ran").open("a") as file:
        file.write("{number}")
    {body}

if __name__ == "__main__":
    main()
"""
STAGES = {
    "01_first.py": (
        'settings=["data.seed"], sources=["data.speech"], writes=["first"]',
        '(exp / "first").write_text(str(config.data.seed))',
    ),
    "02_second.py": (
        'settings=["train"], reads=["first"], writes=["train/w.ckpt"], '
        'local_code=True, keeps="train"',
        '(exp / "train").mkdir(exist_ok=True);'
        '(exp / "train/w.ckpt").write_text(str(config.train.steps));'
        'time.sleep(float(os.environ.get("TOY_SLEEP", 0)))',
    ),
}


@pytest.fixture
def recipe(tmp_path):
    folder = tmp_path / "toy"
    (folder / "conf").mkdir(parents=True)
    (folder / "speech").mkdir()
    (folder / "conf/base.yaml").write_text(f"data:\n  speech: {folder / 'speech'}")
    (folder / "conf/demo.yaml").write_text("train:\n  steps: 1")
    for name, (declaration, body) in STAGES.items():
        (folder / name).write_text(
            SCRIPT.format(declaration=declaration, number=name[1], body=body)
        )
    return folder


def ran(recipe, *overrides, **limits):
    """The numbers of the stages that did their work."""
    exp = recipe.parent / "exp"
    (exp / "ran").unlink(missing_ok=True)
    run_recipe(recipe, [], overrides, exp, **limits)
    return (exp / "ran").read_text() if (exp / "ran").exists() else ""


def test_a_stage_runs_again_only_when_something_that_it_uses_changed(recipe):
    assert ran(recipe) == "12"
    assert ran(recipe) == ""
    assert ran(recipe, "train.workers=3", "train.logger=wandb", "score.workers=1") == ""

    (recipe / "speech/new.wav").touch()
    assert ran(recipe) == "1"  # with the same result, so the second stage stands
    (recipe / "model.py").write_text("WIDTH = 2")
    assert ran(recipe) == "2"
    with (recipe / "01_first.py").open("a") as script:
        script.write("# changed")
    assert ran(recipe) == "1"
    (recipe.parent / "exp/first").unlink()
    assert ran(recipe) == "1"
    assert ran(recipe, "data.seed=5", last=1) == "1"
    assert ran(recipe, "data.seed=5") == "2"


def test_earlier_training_is_set_aside_and_the_change_is_named(recipe, capfd):
    ran(recipe)
    assert ran(recipe, "train.steps=2") == "2"
    exp = recipe.parent / "exp"
    assert [(exp / name / "w.ckpt").read_text() for name in ("train.1", "train")] == ["1", "2"]
    messages = capfd.readouterr().err
    assert "change in train.steps" in messages
    assert "kept in" in messages

    (exp / "train.1/mark").touch()
    ran(recipe)  # the first settings again, as after a typo
    assert (exp / "train/mark").exists()
    assert (exp / "train.2/w.ckpt").read_text() == "2"


def test_a_script_runs_alone_and_the_runner_knows(recipe):
    alone = [sys.executable, recipe / "01_first.py", "data.seed=3", "--exp", recipe.parent / "exp"]
    subprocess.run(alone, check=True)
    assert ran(recipe, "data.seed=3") == "2"


def test_a_stage_without_its_input_says_so(recipe, capfd):
    with pytest.raises(UserError, match=r"02_second\.py failed"):
        ran(recipe, first=2)
    assert "Run the stages before" in capfd.readouterr().err

    ran(recipe, last=1)
    record = recipe.parent / "exp/.stages/01_first.json"
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    with pytest.raises(UserError):
        ran(recipe, first=2)
    assert "01_first did not finish" in capfd.readouterr().err


def test_a_second_run_is_kept_out_and_a_killed_one_is_not_taken_for_finished(recipe):
    exp = recipe.parent / "exp"
    command = [sys.executable, "-m", "se_core.cli", "run", recipe, "--exp", exp]
    with subprocess.Popen(command, env={**os.environ, "TOY_SLEEP": "300"}) as first:
        try:
            while not (exp / "train/w.ckpt").exists() and first.poll() is None:
                time.sleep(0.05)
            with pytest.raises(UserError, match="Another run"):
                ran(recipe)
        finally:
            first.kill()  # only the runner: its stage has to notice
    assert ran(recipe) == "2"
    assert not (exp / "train.1").exists()  # it went on in the same folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cofilte"], "cofilite"),
        (["cofilite", "--conf", "relase"], "release"),
        (["cofilite", "--stage", "7"], "1, 2"),
    ],
)
def test_the_command_answers_mistakes_in_one_line(arguments, message, tmp_path):
    result = se("run", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr


def test_a_stage_leaves_alone_what_it_did_not_write(recipe, capfd):
    mine = recipe.parent / "exp/first"
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(UserError):
        ran(recipe)
    assert mine.read_text() == "mine"
    assert "did not write it" in capfd.readouterr().err


def test_a_change_to_audio_in_a_kaldi_list_is_noticed(recipe, tmp_path):
    (tmp_path / "a.wav").write_text("1")
    (recipe / "speech/wav.scp").write_text(f"a {tmp_path / 'a.wav'}")
    assert ran(recipe, last=1) == "1"
    (tmp_path / "a.wav").write_text("22")
    assert ran(recipe, last=1) == "1"
