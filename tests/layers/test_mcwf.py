import numpy as np
import pytest
import scipy.signal
import scipy.special
import torch

from se_core.layers import Spectrum, State
from se_core.layers.mcwf import (
    MCWF,
    CorrectedFusion,
    LateEstimate,
    Leak,
    MatchedFusion,
    PaperFusion,
)
from tests.randomised import randomised

MICROPHONES, LOADING = 8, 1e-4
FRAMES_IN_A_MINUTE = 7500


def gaussian(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def as_spectrum(values):
    """From complex (frames, bins, channels)."""
    values = torch.from_numpy(values).permute(2, 0, 1)[None]
    return Spectrum(values.real.float(), values.imag.float())


def as_array(spectrum):
    return torch.complex(*spectrum)[0].permute(1, 2, 0).numpy()


def delayed(values, frames):
    return np.concatenate([np.zeros_like(values[:frames]), values])[: len(values)]


def snr_db(estimate, target):
    return 20 * np.log10(np.linalg.norm(target) / np.linalg.norm(estimate - target))


def filtered(noisy, covariance, cross_covariance):
    """W^H Y in float64, for every frame and bin at once."""
    amount = LOADING * np.trace(covariance, axis1=-2, axis2=-1).real / MICROPHONES + 1e-12
    loaded = covariance + amount[..., None, None] * np.eye(MICROPHONES)
    weights = np.linalg.solve(loaded, cross_covariance[..., None])[..., 0]
    return (weights.conj() * noisy).sum(-1, keepdims=True)


def ages(weight, leak):
    """(t, s, bins): what frame s weighs in a recursive average at frame t."""
    result = np.zeros((len(weight), *weight.shape))
    for t, s in zip(*np.tril_indices(len(weight)), strict=True):
        result[t, s] = weight[s] * np.prod(
            (1 - weight[s + 1 : t + 1]) * (1 - leak[s + 1 : t + 1]), axis=0
        )
    return result


@pytest.mark.parametrize(
    ("rule", "delay"),
    [(None, 0), ("paper", 8), ("matched", 8), *(("corrected", x) for x in (0, 1, 8, 16))],
)
def test_it_matches_the_sums_written_out_in_float64(rule, delay):
    rng, frames, bins = np.random.default_rng(0), 60, 5
    noisy = gaussian(rng, frames, bins, MICROPHONES)
    own, better = gaussian(rng, 2, frames, bins, 1)
    inertia = rng.standard_normal((2, frames, 1))
    trust = rng.random((frames, 1, 1)) * (rng.random((frames, 1, 1)) < 0.7)
    rules = {
        "paper": PaperFusion(),
        "corrected": CorrectedFusion(delay),
        "matched": MatchedFusion(),
    }
    layer = randomised(MCWF(MICROPHONES, bins, LOADING, Leak(0.01, 0.1), rules.get(rule)))

    smoothing = torch.stack([layer.noisy_smoothing, layer.cross_smoothing]).detach().numpy()
    weights = scipy.special.expit(smoothing[:, None] * np.logaddexp(0, inertia))
    leak = 0.01 + 0.1 * scipy.signal.lfilter([0.01], [1, -0.99], trust[:, 0], axis=0)
    products = noisy[..., None] * noisy[..., None, :].conj()
    if rule == "matched":
        products += trust[..., None] * (delayed(products, delay) - products)
    covariance = np.einsum("tsf,sfij->tfij", ages(weights[0], leak), products)
    terms = np.tile(noisy * own.conj(), (frames, 1, 1, 1))  # of each frame s, as known at t
    better_terms = noisy * better.conj()
    if rule in ("paper", "matched"):
        terms += trust * (delayed(better_terms, delay) - terms)
    if rule == "corrected":
        for s in range(frames - delay):
            terms[s + delay :, s] += trust[s + delay] * (better_terms[s] - terms[s, s])
    expected = filtered(
        noisy, covariance, np.einsum("tsf,tsfi->tfi", ages(weights[1], leak), terms)
    )

    late = LateEstimate(
        as_spectrum(delayed(noisy, delay)),
        as_spectrum(delayed(better, delay)),
        torch.from_numpy(trust[None, None, ..., 0]).float(),
    )
    inertia = torch.from_numpy(inertia[None]).float()
    with torch.no_grad():
        result = layer(as_spectrum(noisy), as_spectrum(own), inertia, State(), late)
    assert snr_db(as_array(result), expected) > 50


@pytest.mark.parametrize("minutes", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_it_stays_with_float64_through_silence_and_a_dead_microphone(minutes):
    rng, bins = np.random.default_rng(0), 2
    layer, state = MCWF(MICROPHONES, bins, LOADING, Leak()), State()
    weight = scipy.special.expit(layer.cross_smoothing[0].item() * np.log(2))
    paths = gaussian(rng, 3, 1, bins, MICROPHONES)
    paths[:, :, 0] = 1 + 0.03 * paths[:, :, 0]  # as in a low bin, where microphones nearly agree
    memories = [np.zeros((1, bins, MICROPHONES, MICROPHONES)), np.zeros((1, bins, MICROPHONES))]

    def average(index, terms):
        means, memories[index] = scipy.signal.lfilter(
            [weight], [1, weight - 1], terms, axis=0, zi=memories[index]
        )
        return means

    for minute in range(minutes):
        sources = 0.05 * gaussian(rng, 3, FRAMES_IN_A_MINUTE, bins, 1) * paths
        noisy = sources.sum(0) + 1e-5 * gaussian(rng, FRAMES_IN_A_MINUTE, bins, MICROPHONES)
        speech = sources[0, ..., :1]
        if minute % 3 == 1:
            noisy[:-1000] = speech[:-1000] = 0
        if minute % 3 == 2:
            noisy[..., 3] = 0
        estimate = speech + 0.3 * noisy[..., :1]

        covariance = average(0, noisy[..., None] * noisy[..., None, :].conj())
        expected = filtered(noisy, covariance, average(1, noisy * estimate.conj()))
        inertia = torch.zeros(1, 2, FRAMES_IN_A_MINUTE, 1)
        with torch.no_grad():
            result = as_array(layer(as_spectrum(noisy), as_spectrum(estimate), inertia, state))
        assert np.isfinite(result).all()
        assert snr_db(result, speech) == pytest.approx(snr_db(expected, speech), abs=0.5)
        assert snr_db(result, expected) > 40
