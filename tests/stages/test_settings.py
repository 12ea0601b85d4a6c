import shutil

import pytest

from se_core.config import parse_duration
from se_core.errors import UserError
from se_core.models import Model
from se_core.plugins import build
from se_core.stages.settings import load_config
from tests.corpus import RECIPE


def load(*overrides, confs=()):
    return load_config(RECIPE, confs, overrides)


def test_an_overlay_goes_on_the_demo_unless_another_run_is_named():
    on_demo, on_release = load(confs=["large"]), load(confs=["large", "release"])
    assert on_demo.data.speech.endswith("demo_corpus/speech")
    assert on_release.data.speech is None
    assert on_demo.train.model == on_release.train.model != load().train.model


def test_a_copy_of_a_whole_run_is_not_laid_over_the_demo(tmp_path):
    copy = shutil.copy(RECIPE / "conf/paper.yaml", tmp_path / "mine.yaml")
    assert load(confs=[str(copy)]) == load(confs=["paper"])


def test_a_limit_replaces_the_inherited_one_unless_both_are_given():
    def limits(*overrides):
        train = load(*overrides, confs=["release"]).train
        return train.steps, train.max_time

    assert limits("train.steps=9") == (9, None)
    assert limits("train.steps=9", "train.max_time=1h") == (9, "1h")
    assert load("distill.max_time=5h", confs=["release"]).distill.steps is None


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=3", r"Did you mean train\.steps\?"),
        ("trian.steps=3", r"Did you mean train\.steps\?"),
        ("data.mixing.reverb=1", r"Did you mean data\.mixing\.reverb_share\?"),
        ("train.steps=many", r"train\.steps does not fit"),
        ("train.steps=0", "from 1 to"),
        ("train.steps", "key=value"),
        ("train=3", "does not fit"),
        ("train.logger=tensorboard", "csv, wandb"),
        ("train.max_time=1:30", "like 90s"),
        ("train.max_time=null", "no end"),
        ("train.init=cofilte", "Shipped: .*cofilite"),
        ("data.mixing.snr_db=[20,-5]", "lowest, highest"),
        ("data.test=/no/such/set", "starts with clean"),
        ("score.metrics=[psq]", "pesq"),
    ],
)
def test_a_bad_setting_is_refused_with_the_remedy(override, message):
    with pytest.raises(UserError, match=message):
        load(override)


def test_a_misspelt_argument_of_the_model_is_refused_too():
    with pytest.raises(UserError, match=r"Did you mean train\.model\.fusion_width\?"):
        build(load("train.model.fusion_widht=4").train.model, Model, "train.model")


def test_another_class_drops_the_arguments_of_the_first():
    assert load("train.model.type=model.Mine", confs=["large"]).train.model == {
        "type": "model.Mine"
    }


@pytest.mark.parametrize("folder", ["010", "no", "my data #2", "a: b", "${HOME}", "語音,1", "[a"])
def test_a_path_on_the_command_line_stays_text(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(f"data.speech={folder}").data.speech == str(tmp_path / folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_as_editors_save_it(encoding, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes("name: café\r\ntrain:\r\n  optimiser:\r\n    rate: 1e-4\r\n".encode(encoding))
    config = load(confs=[str(path)])
    assert (config.name, config.train.optimiser.rate) == ("café", 1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n\tsteps: 3", "not valid YAML"),
        ("- a", "a list"),
        ("", "is empty"),
        ("train:\n  step: 3", r"train\.steps"),
        ("data:\n  speech: 010", "in quotes"),
        ("train:\n  max_time: 1:30", "like 90s"),
    ],
)
def test_a_bad_config_file_is_refused(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load(confs=[str(tmp_path / "mine.yaml")])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("20 min", 1200),
        ("1.5H", 5400),
        ("1h30m", 5400),
        ("01:30:00", 5400),
        ("2-00:00:01", 172_801),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds
