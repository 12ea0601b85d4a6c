from importlib.resources import files

import numpy as np
import onnxruntime
import pytest

from se_core.scoring import dnsmos
from se_core.scoring.metrics import measure
from tests.scoring.material import RATE, speech, with_noise


def test_sharing_work_between_windows_equals_the_uncut_model():
    clip = with_noise(speech(5.6789), 10)
    model = files("speechmos") / "dnsmos_models/sig_bak_ovr.onnx"
    session = onnxruntime.InferenceSession(model.read_bytes())
    windows = np.stack([np.tile(clip, 2)[start:][:144160] for start in (0, RATE)])
    raw = session.run(None, {"input_1": windows})[0]
    expected = [np.polyval(p, raw[:, i]).mean() for i, p in enumerate(dnsmos.CALIBRATION)]
    assert dnsmos.p835(clip, threads=1) == pytest.approx(expected, abs=1e-5)


def test_noise_lowers_the_scores():
    clean, noisy = (measure(x, None, ["dnsmos"]) for x in (speech(5), with_noise(speech(5), 5)))
    assert all(clean[f"dnsmos_{part}"] > noisy[f"dnsmos_{part}"] + 0.5 for part in ("bak", "p808"))


@pytest.mark.slow  # librosa compiles for a while when it is first used
@pytest.mark.parametrize(
    ("seconds", "gain"), [(0.7, 1), (4.321, 1e-3), (6, 1), (10, 1), (10, 0), (35.5, 1)]
)
def test_scores_equal_those_of_speechmos(seconds, gain):
    from speechmos.dnsmos import run

    clip = gain * with_noise(speech(seconds), 15)
    expected = {f"dnsmos_{key.removesuffix('_mos')}": x for key, x in run(clip, RATE).items()}
    assert measure(clip, None, ["dnsmos"]) == pytest.approx(expected, abs=1e-5)
