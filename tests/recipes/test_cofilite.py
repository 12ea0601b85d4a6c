import json
import shutil
import subprocess

import onnx
import pytest
import soundfile
import torch

from se_core import Enhancer, pretrained
from se_core.data.shards import Index
from se_core.models.weights import load_model
from tests.corpus import RECIPE, TINY_MODEL, echo, hiss, run_stage, se, voice, write


def scores_of(exp):
    return json.loads((exp / "scores.json").read_text())


def test_the_smoke_config_runs_every_stage(tmp_path):
    result = se("run", "cofilite", "--conf", "smoke", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert "SI-SDR" in result.stdout

    exp = tmp_path / "exp/cofilite-smoke"
    scores = scores_of(exp)
    assert list(scores["systems"]) == ["noisy", "cofilite", "cofilite-int8"]
    assert all(system["pesq"]["count"] == 3 for system in scores["systems"].values())
    assert not any(file["delays_ms"] for file in scores["per_file"])
    assert "valid/pesq" in (exp / "report.html").read_text()

    for file in ("model.onnx", "model.int8.onnx"):
        info = Enhancer.load(exp / file, engine="native").info
        assert (info.parameters, info.macs_per_hop) == (83_124, 160_550)
    weights = onnx.load(exp / "model.int8.onnx").graph.initializer
    assert sum(len(x.raw_data) for x in weights if x.data_type == onnx.TensorProto.INT8) > 65_000

    again = se("run", "cofilite", "--conf", "smoke", cwd=tmp_path)
    assert again.stderr.count("up to date") == 6


def test_the_paper_config_on_a_miniature_of_its_corpora(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dns = tmp_path / "corpora/dns3/datasets"
    for reader in range(4):
        write(dns / f"clean/read_speech/book_00000_chp_0009_reader_0670{reader}_0.wav")
    others = ["emotional_speech", "french_data", "german_speech", "singing_voice"]
    for name in [*others, *(f"{x}_speech" for x in ("italian", "mandarin", "russian", "spanish"))]:
        write(dns / "clean" / name / "by_book/female" / f"{name} (1).wav")
        (dns / "clean" / name / "info.txt").write_text("not audio")
    write(tmp_path / "corpora/didispeech/00004519/00004519-00000001.WAV", rate=48_000)
    for number in range(4):
        write(dns / f"noise/zzznDcamMp{number}.wav", hiss)
        room = f"smallroom/Room19{number}/Room19{number}-00034.wav"
        write(dns / "impulse_responses/SLR26/simulated_rirs_16k" / room, echo, 0.3)

    smaller = ["data.fixed_mixtures=4", "data.valid_clips=1", "data.test_clips=1", "data.workers=1"]
    smaller += ["train.steps=2", "train.batch=1", "train.validations=1", *TINY_MODEL]
    for number in (1, 2):
        run_stage(number, tmp_path / "exp", smaller, confs=["paper"])
    shards = Index.read(tmp_path / "exp/data/index.json").shards
    assert sum(shard.pieces for shard in shards if shard.kind == "speech") == 13
    assert [shard.seconds for shard in shards if shard.kind == "pair"] == [40]
    assert (tmp_path / "exp/train/best.safetensors").exists()


@pytest.mark.parametrize("mode", ["after", "weights", "w8a8"])
def test_each_quantisation_mode_stays_close_to_the_shipped_model(mode, corpus, tmp_path):
    settings = [
        *corpus,
        f"quantize.mode={mode}",
        "quantize.teacher=null",
        "quantize.calibration_batches=10",
    ]
    run_stage(1, tmp_path, settings)
    (tmp_path / "distill").mkdir()
    shutil.copy(
        pretrained.locate("cofilite", "weights.safetensors"), tmp_path / "distill/best.safetensors"
    )
    run_stage(4, tmp_path, settings)

    noisy = torch.tensor(voice(0) + 0.3 * hiss(0), dtype=torch.float32)[None, None]
    exact, rounded = (
        load_model(tmp_path / f"{x}/best.safetensors")[0].enhance(noisy)
        for x in ("distill", "quantize")
    )
    assert 0 < (rounded - exact).std() < 0.2 * noisy.std()


def test_an_outside_test_set_at_48_khz(corpus, tmp_path):
    for side, noise in {"clean": 0, "noisy": 1}.items():
        (folder := tmp_path / f"voicebank/{side}_testset_wav").mkdir(parents=True)
        for take in (1, 3):
            samples = voice(take, 2, 48_000) + noise * hiss(take, 2, 48_000)
            soundfile.write(folder / f"p232_00{take}.wav", samples, 48_000)
    settings = [*corpus, f"data.test={tmp_path / 'voicebank'}"]
    run_stage(1, tmp_path, settings)
    for file in ("model.onnx", "model.int8.onnx"):
        shutil.copy(pretrained.locate("cofilite"), tmp_path / file)
    run_stage(6, tmp_path, settings)
    assert [file["name"] for file in scores_of(tmp_path)["per_file"]] == [
        "p232_001.wav",
        "p232_003.wav",
    ]


@pytest.mark.slow
def test_the_demo_beats_the_noisy_input(tmp_path):
    subprocess.run([RECIPE / "run.sh", "--exp", tmp_path], check=True)
    assert scores_of(tmp_path)["differences"]["cofilite"]["noisy"]["si_sdr"]["mean"] >= 3
