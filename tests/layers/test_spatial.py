import numpy as np
import pytest
import scipy.linalg
import torch

from se_core.layers import Spectrum, State
from se_core.layers.spatial import SpatialFilter

BINS = 24
CAUSAL = [{"kind": kind} for kind in ("sdw-mwf", "gevd-tracked", "gevd-exact")] + [
    {"kind": "gevd", "steps": 3, "post_filter": (0.2, 10)}
]
WHOLE_CLIP = [{"kind": kind, "forgetting": None} for kind in ("sdw-mwf", "gevd", "gevd-exact")]


def scene(frames, channels=3):
    """A talker who pauses and a noise, each with an echo, in faint sensor noise.

    Returns the speech at channel 0, the mixture and the ideal mask.
    """
    rng = np.random.default_rng(0)

    def gaussian(*shape):
        return rng.normal(size=shape) + 1j * rng.normal(size=shape)

    def image(envelope):
        direct, echo = gaussian(2, channels, 1, BINS) * gaussian(2, 1, frames, BINS) * envelope
        return direct + 0.2 * echo

    speech = image(np.exp(rng.normal(size=(frames, BINS))) * (np.arange(frames)[:, None] % 20 < 12))
    noise = image(1.5) + 0.03 * gaussian(channels, frames, BINS)
    mask = abs(speech[0]) / (abs(speech[0]) + abs(noise[0]))
    return speech[0], speech + noise, mask


def as_spectrum(mixture):
    return Spectrum(*(torch.tensor(part[None]).float() for part in (mixture.real, mixture.imag)))


def filtered(settings, mixture, mask):
    mask = torch.tensor(mask).float()[None, None]
    output = SpatialFilter(**settings)(as_spectrum(mixture), mask, State())
    return torch.complex(*output)[0, 0].numpy()


def by_scipy(kind, forgetting, mixture, mask, trade_off):
    """The last frame's output, from the textbook formulas."""
    channels, frames, _ = mixture.shape
    ages = np.arange(frames)[::-1]
    weights = (1 - forgetting) * forgetting**ages if forgetting else np.full(frames, 1 / frames)
    outputs = []
    for y, m in zip(mixture.transpose(2, 0, 1), mask.T, strict=True):
        speech, noise = ((y * weights * share**2) @ y.conj().T for share in (m, 1 - m))
        noise += (1e-5 * np.trace(noise).real / channels + 1e-10) * np.eye(channels)
        if kind == "sdw-mwf":
            w = scipy.linalg.solve(speech + trade_off * noise, speech[:, 0])
        else:
            values, vectors = scipy.linalg.eigh(speech, noise)
            q = vectors[:, -1]
            w = values[-1] / (values[-1] + trade_off) * q * (noise @ q)[0].conj()
        outputs.append(w.conj() @ y[:, -1])
    return np.array(outputs)


def si_sdr(estimate, target):
    projection = target * np.vdot(target, estimate).real / np.vdot(target, target).real
    return 20 * np.log10(np.linalg.norm(projection) / np.linalg.norm(estimate - projection))


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("forgetting", [None, 0.97])
@pytest.mark.parametrize(("kind", "steps"), [("sdw-mwf", 1), ("gevd-exact", 1), ("gevd", 100)])
def test_filters_match_scipy(kind, steps, forgetting, channels):
    _, mixture, mask = scene(70, channels)
    settings = {"kind": kind, "steps": steps, "forgetting": forgetting, "trade_off": 2}
    expected = by_scipy(kind, forgetting, mixture, mask, trade_off=2)
    found = filtered(settings, mixture, mask)[-1]
    np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("settings", [{"kind": "gevd-tracked"}, {"kind": "gevd", "steps": 2}])
def test_streaming_forms_come_within_half_a_decibel_of_the_exact_filter(settings):
    speech, mixture, mask = scene(250)
    exact = si_sdr(filtered({"kind": "gevd-exact"}, mixture, mask), speech)
    assert exact > si_sdr(mixture[0], speech) + 6
    assert abs(si_sdr(filtered(settings, mixture, mask), speech) - exact) < 0.5


@pytest.mark.parametrize("settings", CAUSAL, ids=str)
def test_frames_in_chunks_equal_frames_in_one_go(settings):
    _, mixture, mask = scene(30)
    layer, state = SpatialFilter(**settings), State()
    chunks = [
        layer(as_spectrum(mixture[:, part]), torch.tensor(mask[part]).float()[None, None], state)
        for part in (slice(0, 1), slice(1, 12), slice(12, 30))
    ]
    found = torch.cat([torch.complex(*chunk)[0, 0] for chunk in chunks]).numpy()
    expected = filtered(settings, mixture, mask)
    np.testing.assert_allclose(found, expected, atol=1e-2 * abs(expected).max())


FAULTS = {
    "none": lambda y: y,
    "silence": lambda y: 0 * y,
    "silence in the middle": lambda y: y * (abs(np.arange(8) - 4) > 1)[:, None],
    "dead reference": lambda y: y * np.array([0, 1, 1])[:, None, None],
    "dead microphone": lambda y: y * np.array([1, 0, 1])[:, None, None],
    "identical microphones": lambda y: y[[0, 0, 2]],
    "all identical": lambda y: y[[0, 0, 0]],
    "very loud": lambda y: 1e3 * y,
    "very quiet": lambda y: 1e-7 * y,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("settings", CAUSAL + WHOLE_CLIP, ids=str)
def test_outputs_and_gradients_stay_finite(settings, fault):
    _, mixture, ideal = scene(8)
    for values in (ideal, 0 * ideal, 0 * ideal + 0.5, 0 * ideal + 1):
        mask = torch.tensor(values).float()[None, None].requires_grad_()
        spectrum = Spectrum(*(x.requires_grad_() for x in as_spectrum(FAULTS[fault](mixture))))
        output = SpatialFilter(**settings)(spectrum, mask, State())
        gradients = torch.autograd.grad((output.power() + output.real).sum(), [mask, *spectrum])
        assert all(value.isfinite().all() for value in (*output, *gradients))


def test_a_channel_that_falls_silent_leaves_the_filter_at_once():
    _, mixture, mask = scene(60)
    mixture[2, 40:] = 0
    expected = filtered({"kind": "gevd", "steps": 2}, mixture[:2], mask)[40:]
    found = filtered({"kind": "gevd", "steps": 2}, mixture, mask)[40:]
    np.testing.assert_allclose(found, expected, atol=1e-2 * abs(expected).max())


def test_the_post_filter_leaves_the_microphone_as_it_is_where_the_mask_is_one():
    _, mixture, mask = scene(40)
    mask[30:] = 1
    rank_one = filtered({"kind": "gevd"}, mixture, mask)[30:]
    restored = filtered({"kind": "gevd", "post_filter": (0.2, 10)}, mixture, mask)[30:]
    assert si_sdr(rank_one, mixture[0, 30:]) < 20
    np.testing.assert_allclose(restored, mixture[0, 30:], atol=1e-4)


@pytest.mark.parametrize(
    "setting", [{"kind": "mvdr"}, {"forgetting": 1}, {"loading": 0}, {"post_filter": (0, 1)}]
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SpatialFilter(**setting)
