import numpy as np
import pesq
import pystoi
import pytest

from se_core.errors import UserError
from se_core.scoring.metrics import choose_metrics, measure
from tests.scoring.material import RATE, speech, with_noise

INTRUSIVE = ["pesq", "stoi", "estoi", "si_sdr"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_values_are_those_of_the_reference_libraries():
    clean = speech(4)
    noisy = with_noise(clean, 15)
    correlation = np.corrcoef(noisy, clean)[0, 1]
    assert measure(noisy, clean, [*INTRUSIVE, "pesq_nb"]) == pytest.approx(
        {
            "pesq_nb": pesq.pesq(RATE, clean, noisy, "nb"),
            "pesq": pesq.pesq(RATE, clean, noisy, "wb"),
            "stoi": pystoi.stoi(clean, noisy, RATE),
            "estoi": pystoi.stoi(clean, noisy, RATE, extended=True),
            "si_sdr": 10 * np.log10(correlation**2 / (1 - correlation**2)),
        }
    )


def test_si_sdr_ignores_gain_and_offset_and_stays_finite():
    clean = speech(2)
    assert measure(0.1 - 3 * with_noise(clean, 7), clean, ["si_sdr"]) == pytest.approx(
        {"si_sdr": 7}, abs=0.1
    )
    assert measure(clean, clean, ["si_sdr"]) == pytest.approx({"si_sdr": 100})


@pytest.mark.parametrize("fault", ["silent", "constant", "nan", "infinite"])
@pytest.mark.parametrize("side", ["estimate", "reference"])
def test_undefined_scores_are_missing(fault, side):
    signals = {"estimate": with_noise(speech(2), 10), "reference": speech(2)}
    if fault in ("silent", "constant"):
        signals[side][:] = 0.1 * (fault == "constant")
    else:
        signals[side][100] = {"nan": np.nan, "infinite": np.inf}[fault]
    assert measure(**signals, names=INTRUSIVE) == dict.fromkeys(INTRUSIVE)


@pytest.mark.parametrize("samples", [0, 1, 200, 512, 3999])
def test_clips_too_short_for_a_metric_are_missing(samples):
    clean = speech(1, start=1)[:samples]
    names = ["pesq", "stoi", "estoi"]
    assert measure(0.5 * clean, clean, names) == dict.fromkeys(names)


def test_too_little_speech_in_a_long_clip_gives_no_made_up_stoi():
    clean = np.pad(speech(0.2, start=1), RATE)
    assert measure(with_noise(clean, 10), clean, ["stoi"]) == {"stoi": None}


@pytest.mark.parametrize("seed", range(6))
def test_stoi_is_that_of_pystoi_at_any_length_and_with_pauses(seed):
    rng = np.random.default_rng(seed)
    clean = speech(rng.uniform(1, 3), start=rng.uniform(0, 40))
    clean = np.insert(clean, RATE // 2, np.zeros(rng.integers(RATE)))
    heard = with_noise(clean, rng.uniform(-10, 20), seed) * rng.uniform(0.01, 3)
    expected = {"stoi": pystoi.stoi(clean, heard, RATE)}
    expected["estoi"] = pystoi.stoi(clean, heard, RATE, extended=True)
    assert measure(heard, clean, expected) == pytest.approx(expected, abs=1e-9)


def test_si_sir_and_si_sar_are_those_of_a_least_squares_fit():
    clean = speech(2).astype(float)
    noise = speech(2, start=20) + 0.3 * clean  # not at right angles to the speech
    estimate = with_noise(0.7 * clean + 0.1 * noise, 12) + 0.2

    s, n, y = (x - x.mean() for x in (clean, noise, estimate))
    target, explained = (a @ np.linalg.lstsq(a, y)[0] for a in (s[:, None], np.c_[s, n]))
    rest = {"si_sir": explained - target, "si_sar": y - explained, "si_sdr": y - target}
    expected = {name: 10 * np.log10(target.var() / part.var()) for name, part in rest.items()}
    assert measure(estimate, clean, expected, noisy=clean + noise) == pytest.approx(expected)


def test_the_input_has_no_si_sar_and_clean_input_gives_no_si_sir():
    clean, names = speech(2), ["si_sir", "si_sar"]
    noisy = with_noise(clean, 5)
    five = pytest.approx(5, abs=0.1)
    assert measure(noisy, clean, names, noisy=noisy) == {"si_sir": five, "si_sar": None}
    assert measure(noisy, clean, names, noisy=clean) == {"si_sir": None, "si_sar": five}
    with pytest.raises(UserError, match="si_sir needs the noisy input"):
        measure(noisy, clean, names)


def test_cue_errors_are_the_gain_and_the_phase_shift_of_one_ear():
    left = speech(3)
    right = 0.5 * np.roll(left, 4)
    turned = np.fft.irfft(np.fft.rfft(right) * np.exp(1j * np.radians(40)))

    def errors(*ears):
        scores = measure(np.stack(ears), np.stack([left, right]), ["ild_error", "ipd_error"])
        return list(scores.values())

    assert errors(3 * left, 3 * right) == pytest.approx([0, 0], abs=1e-3)
    assert errors(left, right * 10 ** (-3 / 20)) == pytest.approx([3, 0], abs=1e-3)
    assert errors(left, turned) == pytest.approx([0, 40], abs=0.1)
    assert errors(left, left)[0] == pytest.approx(6, abs=0.1)
    assert errors(left, 0 * right) == [None, None]
    assert measure(left, left, ["ild_error"]) == {"ild_error": None}


def test_pesq_survives_more_utterances_than_its_arrays_hold():
    burst = np.random.default_rng(0).normal(0, 0.1, round(0.22 * RATE))
    clean = np.tile(np.pad(burst, (0, round(0.22 * RATE))), 82)
    noisy = with_noise(clean, 30)
    short = measure(noisy[: 8 * RATE], clean[: 8 * RATE], ["pesq"])
    assert measure(noisy, clean, ["pesq"]) == pytest.approx(short, abs=0.15)


def test_a_long_pause_does_not_count_but_muted_speech_does():
    clean = speech(12)
    noisy = with_noise(clean, 20)
    pause = np.random.default_rng(1).normal(0, 1e-5, len(clean)).astype(np.float32)
    paused = measure(np.r_[noisy, 100 * pause], np.r_[clean, pause], ["pesq"])
    assert paused == pytest.approx(measure(noisy, clean, ["pesq"]))
    assert measure(np.r_[noisy, 0 * noisy], np.r_[clean, clean], ["pesq"]) == {"pesq": None}


def test_speech_lost_is_the_share_of_speech_removed():
    clean = np.tile(speech(2), 4)
    quarter_muted = clean * np.repeat([1, 0.1, 1, 1], 2 * RATE)
    whistle = 0.3 * np.sin(2 * np.pi * 7000 * np.arange(len(clean)) / RATE)

    def lost(estimate):
        return measure(estimate, clean, ["speech_lost"])["speech_lost"]

    assert lost(0.5 * clean) == 0
    assert lost(with_noise(clean, 0)) < 1
    assert lost(quarter_muted) == pytest.approx(25, abs=1)
    assert lost(quarter_muted + whistle) == pytest.approx(25, abs=2)
    assert lost(0 * clean) == 100


def test_choosing_metrics():
    dnsmos = ["dnsmos_sig", "dnsmos_bak", "dnsmos_ovrl", "dnsmos_p808"]
    assert choose_metrics(["pesq", "dnsmos", "dnsmos_sig"]) == ["pesq", *dnsmos]
    assert choose_metrics(None, has_reference=False) == dnsmos
    with pytest.raises(UserError, match=r"'psq'.*pesq"):
        choose_metrics(["psq"])
    with pytest.raises(UserError, match="pesq needs clean speech"):
        choose_metrics(["pesq"], has_reference=False)
    with pytest.raises(UserError, match="empty"):
        choose_metrics([])


def test_unequal_lengths_are_refused():
    with pytest.raises(UserError, match=r"16000.*32000"):
        measure(speech(1), speech(2), ["si_sdr"])
    with pytest.raises(UserError, match="channels, samples"):
        measure(np.ones((RATE, 2)), np.ones((RATE, 2)), ["si_sdr"])
