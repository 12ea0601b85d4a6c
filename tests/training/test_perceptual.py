"""Each term against the score that it imitates."""

import numpy as np
import pytest
import torch

from se_core.data.pieces import read_mono
from se_core.layers import Framing
from se_core.scoring.metrics import measure
from se_core.stages.settings import DEMO_CORPUS
from se_core.training.losses import Comparison, Signal
from se_core.training.perceptual import BINS, Disturbance, EnvelopeMismatch, PerceptualLoss

FRAMING = Framing(256)


def signal(samples):
    samples = torch.as_tensor(samples, dtype=torch.float32)[None, None]
    return Signal(samples, FRAMING.analyse_clip(samples))


def clips(kind):
    files = sorted(path for path in (DEMO_CORPUS / kind).rglob("*.*") if path.suffix != ".md")
    found = [np.resize(read_mono(path), 40_000) for path in files[:: len(files) // 3][:3]]
    return [0.05 * clip / clip.std() for clip in found]


@pytest.mark.parametrize(("term", "score"), [(Disturbance, "pesq"), (EnvelopeMismatch, "stoi")])
def test_a_term_falls_as_its_score_rises(term, score):
    terms, scores = [], []
    for speech, noise in zip(clips("speech"), clips("noise"), strict=True):
        for gain in (0.03, 0.1, 0.3, 1):
            noisy = speech + gain * noise
            terms.append(term(BINS)(*(signal(x).spectrum.power() for x in (noisy, speech))).item())
            scores.append(measure(noisy, speech, [score])[score])
    assert np.corrcoef(terms, scores)[0, 1] < -0.9


@pytest.mark.parametrize(("heard", "wanted"), [(0, 0), (0, 1), (1, 0), (1, 1), (100, 1e-3)])
def test_silence_and_perfection_give_finite_gradients(heard, wanted):
    speech = torch.from_numpy(clips("speech")[0])
    estimate, target = (heard * speech).requires_grad_(), signal(wanted * speech)
    PerceptualLoss()(Comparison(signal(estimate), target, target, {})).backward()
    assert estimate.grad.isfinite().all()
