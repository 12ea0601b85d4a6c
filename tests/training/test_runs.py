import random
import shutil

import pytest
import torch

from se_core.errors import INTERRUPTED_STATUS, UserError
from se_core.models.weights import read_weights
from tests.corpus import run_stage
from tests.training import runs


def train(exp, settings):
    run_stage(1, exp, settings)
    run_stage(2, exp, settings)
    return exp


@pytest.fixture(scope="module")
def settings(corpus):
    return [*corpus, *runs.SETTINGS]


@pytest.fixture(scope="module")
def undisturbed(settings, tmp_path_factory):
    return train(tmp_path_factory.mktemp("undisturbed"), settings)


def test_a_run_learns_validates_and_keeps_its_best_weights(undisturbed):
    rows = runs.log_rows(undisturbed)
    validations = [row for row in rows if row["valid/pesq"]]
    assert [row["step"] for row in validations] == ["15", "30"]
    for probe in ("resampled", "clean", "clean_resampled"):
        assert all(1 < float(row[f"valid/pesq_{probe}"]) < 4.7 for row in validations)
    assert float(validations[1]["valid/loss"]) < float(validations[0]["valid/loss"])

    _, about = read_weights(undisturbed / "train/best.safetensors")
    assert about["validation"]["valid/pesq"] == max(float(row["valid/pesq"]) for row in validations)
    assert about["config"]["data"]["speech"] == "speech"  # no path of this machine


@pytest.mark.parametrize(
    ("how", "step", "status"),
    [
        ("SIGKILL", random.Random(0).randrange(1, runs.STEPS), -9),
        ("SIGTERM", 9, INTERRUPTED_STATUS),
        pytest.param("SIGKILL", 15, -9, marks=pytest.mark.slow),  # just after a validation
        pytest.param("SIGKILL", 0, -9, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_resumes_bit_for_bit(how, step, status, settings, undisturbed, tmp_path):
    settings = [*settings, *runs.failing(step=step, how=how, marker=tmp_path / "marker")]
    if how == "SIGTERM":
        settings.append("train.save_seconds=1000")  # so only the signal can have saved it
    run_stage(1, tmp_path, settings)
    assert runs.finish(runs.start(tmp_path, settings))[0] == status
    if step:
        assert runs.checkpoint(tmp_path)["global_step"] == step + (how == "SIGTERM")

    run_stage(2, tmp_path, [*settings, "train.workers=1"])
    runs.assert_same_run(tmp_path, undisturbed)


def test_a_run_killed_after_its_last_step_takes_no_more(settings, undisturbed, tmp_path):
    record = train(tmp_path, settings) / ".stages/02_train.json"
    record.write_text(record.read_text().replace('"finished": true', '"finished": false'))
    run_stage(2, tmp_path, settings)
    runs.assert_same_run(tmp_path, undisturbed)


@pytest.mark.parametrize(
    ("how", "cause"), [("nan", "the loss is nan"), ("nan_gradient", "gradient of")]
)
def test_a_non_finite_step_stops_the_run_and_keeps_the_checkpoint(how, cause, settings, tmp_path):
    with pytest.raises(UserError, match=f"stopped at step 5: .*{cause}"):
        train(tmp_path, [*settings, *runs.failing(step=5, how=how)])
    saved = runs.checkpoint(tmp_path)
    assert saved["global_step"] == 5
    assert all(value.isfinite().all() for value in saved["state_dict"].values())


def test_the_schedule_fits_itself_to_a_time_limit(settings, tmp_path):
    limits = ["train.steps=null", "train.max_time=2s", "train.validations=1"]
    about = runs.checkpoint(train(tmp_path, [*settings, *limits]))["se_core"]
    assert about["training_seconds"] >= 2
    assert runs.log_rows(tmp_path)[-1]["step"] == str(about["steps"])
    assert runs.checkpoint(tmp_path)["callbacks"]["Schedule"]["progress"] == 1


def test_fine_tuning_starts_from_the_weights_and_never_ends_worse(settings, undisturbed, tmp_path):
    source = undisturbed / "train/best.safetensors"
    ruinous = ["train.optimiser.rate=100", "train.steps=2", "train.monitor=valid/loss"]
    ruinous.append("train.validations=1")  # the first step is still harmless
    train(tmp_path, [*settings, *ruinous, f"train.init={source}"])
    (start, earlier), (best, about) = map(
        read_weights, [source, tmp_path / "train/best.safetensors"]
    )
    torch.testing.assert_close(best, start, rtol=0, atol=0)
    assert about["started_from"] == earlier


def test_weights_outlive_their_checkpoint_and_logs(settings, undisturbed, tmp_path):
    exp = shutil.copytree(undisturbed, tmp_path / "exp")
    (exp / "train/last.ckpt").unlink()
    shutil.rmtree(exp / "train/logs")
    run_stage(2, exp, [*settings, "train.steps=1"])
    earlier = undisturbed / "train/best.safetensors"
    assert (exp / "train.1/best.safetensors").read_bytes() == earlier.read_bytes()


def test_wandb_logs_offline_beside_the_csv(settings, tmp_path):
    settings = [*settings, "train.logger=wandb", "train.steps=3"]
    run_stage(1, tmp_path, settings)
    status, messages = runs.finish(runs.start(tmp_path, settings))
    assert status == 0, messages
    run_id = (tmp_path / "train/wandb_id").read_text()
    (log,) = tmp_path.glob(f"train/wandb/offline-run-*/run-{run_id}.wandb")
    assert b"valid/pesq" in log.read_bytes()
    assert runs.log_rows(tmp_path)


def test_a_run_cannot_start_from_the_weights_that_it_would_replace(settings, undisturbed):
    own = undisturbed / "train/best.safetensors"
    with pytest.raises(UserError, match=r"train\.init lies where"):
        run_stage(2, undisturbed, [*settings, f"train.init={own}"])
    assert own.exists()
