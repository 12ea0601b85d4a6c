"""The shipped models, on audio that they were not trained on."""

import json

import numpy as np
import pytest
import soxr
import torch

from se_core import Enhancer, pretrained
from se_core.models.weights import load_model
from se_core.runtime.audio import find_audio, read_audio
from se_core.scoring.metrics import measure
from se_core.stages.settings import DEMO_CORPUS
from tests.corpus import se


@pytest.fixture(scope="module")
def pairs():
    """Four (clean, noisy) pairs of 4 s at 5 dB SNR."""
    speech, noises = (
        [read_audio(path)[0][:64_000, 0] for path in find_audio(DEMO_CORPUS / kind / "test")[::4]]
        for kind in ("speech", "noise")
    )
    return [(s, s + n * 0.56 * s.std() / n.std()) for s, n in zip(speech, noises, strict=True)]


@pytest.fixture(scope="module", params=pretrained.names())
def enhancer(request):
    return Enhancer.load(request.param)


def mean(metric, pairs, process):
    return np.mean([measure(process(heard), clean, [metric])[metric] for clean, heard in pairs])


def through_48_khz(samples):
    return soxr.resample(soxr.resample(samples, 16_000, 48_000), 48_000, 16_000)


def test_it_removes_noise_also_from_resampled_audio(enhancer, pairs):
    def enhance(x):
        return enhancer.enhance(x, 16_000)

    assert mean("si_sdr", pairs, enhance) > mean("si_sdr", pairs, np.copy) + 5
    pesq = mean("pesq", pairs, enhance)
    assert pesq > mean("pesq", pairs, np.copy) + 0.4
    assert mean("pesq", pairs, lambda x: enhance(through_48_khz(x))) > pesq - 0.1


@pytest.mark.parametrize("level_db", [-45, -10])
def test_clean_speech_comes_through(enhancer, pairs, level_db):
    clean = pairs[0][0] * 10 ** (level_db / 20) / pairs[0][0].std()
    enhanced = enhancer.enhance(clean, 16_000)
    assert measure(enhanced, clean, ["pesq"])["pesq"] > 4
    assert abs(20 * np.log10(enhanced.std() / clean.std())) < 1


def test_the_weights_are_those_of_the_model_file(enhancer, pairs):
    model, noisy = load_model(enhancer.info.name)[0], pairs[0][1][:16_000]
    with torch.no_grad():
        expected = model.enhance(torch.from_numpy(noisy)[None, None])[0, 0].numpy()
    assert (enhancer.enhance(noisy, 16_000) - expected).std() < 0.03 * expected.std()


def test_se_models_lists_them():
    listed = {row["name"]: row for row in json.loads(se("models", "--json").stdout)}
    assert list(listed) == pretrained.names()
    base = listed["cofilite"]
    assert (base["parameters"], base["mmac_per_second"], base["latency_ms"]) == (83_124, 10.03, 32)
    assert f"{base['scores']['pesq']:.2f}" in se("models").stdout
