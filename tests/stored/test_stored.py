"""What version 0.1.0 wrote still opens.

The archive has parts of its smoke run of a tiny CoFi-Lite on made-up audio, and a recipe from its
`se new`. Never make it again with newer code.
"""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from se_core import Enhancer
from se_core.data.shards import Index, Store
from se_core.models.weights import load_model, read_weights
from se_core.stages import steps
from se_core.stages.records import Needs, Record
from se_core.stages.settings import load_config
from tests.corpus import RECIPE, TINY_MODEL, hiss, se, voice

NOISY = np.float32(voice(0) + hiss(0))


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def through_pytorch(weights, noisy=NOISY):
    with torch.no_grad():
        return load_model(weights)[0].enhance(torch.from_numpy(noisy)[None, None])[0, 0].numpy()


@pytest.mark.parametrize("engine", ["onnx", pytest.param("native", marks=pytest.mark.slow)])
def test_its_model_file_and_its_weights_still_give_the_same_audio(stored, engine):
    from_file = Enhancer.load(stored / "model.onnx", engine=engine).enhance(NOISY, 16_000)
    for weights in ("best.safetensors", "last.ckpt"):
        np.testing.assert_allclose(
            through_pytorch(stored / "train" / weights), from_file, atol=1e-4
        )


def test_its_8_bit_weights_give_the_audio_that_they_gave(stored):
    noisy, enhanced = np.load(stored / "quantize/noisy_and_enhanced.npy")
    error = through_pytorch(stored / "quantize/best.safetensors", noisy) - enhanced
    assert error.std() < 0.01 * enhanced.std()


def test_its_shards_are_read_whole_and_written_alike(stored):
    store = Store(stored / "data/shards")
    shards = Index.read(stored / "data/index.json").shards
    assert len(shards) == 6
    for shard in shards:
        assert store.write_shard(shard.kind, shard.split, 0, store.read_shard(shard)) == shard


def test_training_resumes_from_its_checkpoint(stored):
    config = load_config(RECIPE, ["smoke"], [*TINY_MODEL, "train.steps=6"])
    checkpoint = torch.load(stored / "train/last.ckpt")
    checkpoint["callbacks"]["Schedule"] |= {"progress": 4 / 6, "validations": 0}  # as if stopped
    torch.save(checkpoint, stored / "train/last.ckpt")
    steps.learn(*steps.start(config.train), config.train, config, stored / "train")

    resumed = torch.load(stored / "train/last.ckpt")
    counts = {int(state["step"]) for state in resumed["optimizer_states"][0]["state"].values()}
    assert max(counts) == read_weights(stored / "train/last.ckpt")[1]["steps"] == 6
    before, after = (x["callbacks"]["Checkpoints"]["hours_seen"] for x in (checkpoint, resumed))
    assert after == pytest.approx(1.5 * before)


def test_settings_that_it_did_not_know_restart_nothing_while_at_their_defaults(stored):
    fields = json.loads((stored / "02_train.json").read_bytes())
    record = Record(Needs(**fields.pop("needs")), **fields)
    config = load_config(RECIPE, ["smoke"], TINY_MODEL)
    script = stored / "02_train.py"
    shutil.rmtree(stored / "recipe")  # or its modules would count as the script's own
    assert record.changes(record.needs.fingerprint(script, config, stored)) == []
    config.train = replace(config.train, precision="bf16")
    assert record.changes(record.needs.fingerprint(script, config, stored)) == ["train.precision"]


@pytest.mark.slow
def test_a_recipe_from_its_se_new_runs_every_stage(stored):
    result = se("run", stored / "recipe", "--conf", "smoke", "--exp", stored / "exp")
    assert result.returncode == 0, result.stderr
    scores = json.loads((stored / "exp/scores.json").read_bytes())
    assert set(scores["systems"]) == {"noisy", "gated", "gated-int8"}
