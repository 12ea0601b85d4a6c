"""The shipped models, on audio that they were not trained on."""

import json
from functools import cache

import numpy as np
import pytest
import soxr
import torch

from se_core import Enhancer, pretrained
from se_core.config import SceneConfig
from se_core.data.scenes.conditions import sets_for
from se_core.data.scenes.rendering import Dry, render
from se_core.models.weights import load_model
from se_core.runtime.audio import find_audio, read_audio
from se_core.scoring.metrics import measure
from se_core.stages.settings import DEMO_CORPUS
from tests.corpus import se

RATE = 16_000


def shipped(recipe):
    return [name for name in pretrained.names() if name.startswith(recipe)]


@cache
def enhancer(name):
    """On ONNX Runtime, since building C for every model would take minutes."""
    return Enhancer.load(name, engine="onnx")


@cache
def sounds(kind):
    """Four clips of 4 s."""
    paths = find_audio(DEMO_CORPUS / kind / "test")[::4]
    return [read_audio(path)[0][: 4 * RATE, 0] for path in paths]


@cache
def pairs(microphones):
    """(clean, noisy), each (samples, channels): at 5 dB SNR, or as in the recipe's test set."""
    dry = list(zip(sounds("speech"), sounds("noise"), strict=True))
    if microphones == 1:
        return [(s[:, None], (s + n * 0.56 * s.std() / n.std())[:, None]) for s, n in dry]
    scene = SceneConfig(layout="head" if microphones == 4 else "array")
    conditions, rng = sets_for(scene)["test"], np.random.default_rng(0)
    sources = [Dry(s[None], n[None], s[None][:0]) for s, n in dry[:2]]
    return [render(conditions, i, one, None, rng) for i, one in enumerate(sources)]


def before_and_after(name, metrics, change=np.asarray):
    """Mean scores of the input and of the model, by metric."""
    info, scores = enhancer(name).info, []
    for clean, noisy in pairs(len(info.inputs)):
        heard = noisy[:, info.references].T
        sides = heard, enhancer(name).enhance(change(noisy), RATE).T
        scores.append([[*measure(x, clean.T, metrics, noisy=heard).values()] for x in sides])
    return [dict(zip(metrics, side, strict=True)) for side in np.mean(scores, axis=0)]


def through_48_khz(samples):
    return soxr.resample(soxr.resample(samples, RATE, 48_000), 48_000, RATE)


@pytest.mark.parametrize("name", shipped("cofilite"))
def test_one_microphone_loses_its_noise_also_when_resampled(name):
    before, after = before_and_after(name, ["pesq", "si_sdr"])
    assert after["si_sdr"] > before["si_sdr"] + 5
    assert after["pesq"] > before["pesq"] + 0.4
    assert before_and_after(name, ["pesq"], through_48_khz)[1]["pesq"] > after["pesq"] - 0.1


@pytest.mark.parametrize("name", shipped("cofilite"))
@pytest.mark.parametrize("level_db", [-45, -10])
def test_clean_speech_comes_through(name, level_db):
    speech = sounds("speech")[0]
    clean = speech * 10 ** (level_db / 20) / speech.std()
    enhanced = enhancer(name).enhance(clean, RATE)
    assert measure(enhanced, clean, ["pesq"])["pesq"] > 4
    assert abs(20 * np.log10(enhanced.std() / clean.std())) < 1


@pytest.mark.parametrize("name", shipped("tango"))
def test_two_ears_lose_their_noise_and_keep_their_level_difference(name):
    before, after = before_and_after(name, ["si_sir", "si_sdr", "ild_error"])
    assert after["si_sir"] > before["si_sir"] + 12
    assert after["si_sdr"] > before["si_sdr"] + 3
    assert after["ild_error"] < 3


@pytest.mark.parametrize("name", shipped("cloudboost"))
def test_an_array_comes_closer_to_the_direct_sound(name):
    before, after = before_and_after(name, ["si_sdr", "stoi"])
    assert after["si_sdr"] > before["si_sdr"] + 3.5
    assert after["stoi"] > before["stoi"] + 0.03


@pytest.mark.parametrize("name", pretrained.names())
def test_the_weights_are_those_of_the_model_file(name):
    model = load_model(name)[0]
    model = getattr(model, "edge", model)  # cloudboost's weights hold its server too
    noisy = pairs(len(model.inputs))[0][1][:RATE].astype(np.float32)
    with torch.no_grad():
        expected = model.enhance(torch.from_numpy(noisy).T[None])[0].T.numpy()
    assert (enhancer(name).enhance(noisy, RATE) - expected).std() < 0.03 * expected.std()


def test_together_they_stay_under_25_mb():
    files = [path for path in pretrained.FOLDER.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 25_000_000


def test_se_models_lists_them():
    listed = {row["name"]: row for row in json.loads(se("models", "--json").stdout)}
    assert list(listed) == pretrained.names()
    base = listed["cofilite"]
    assert (base["parameters"], base["mmac_per_second"], base["latency_ms"]) == (83_124, 10.03, 32)
    assert f"{base['scores']['pesq']:.2f}" in se("models").stdout
