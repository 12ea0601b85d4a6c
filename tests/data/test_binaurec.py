"""BinauRec, on a miniature of its layout."""

import numpy as np
import pytest
import soundfile

from se_core.data import binaurec
from se_core.errors import UserError
from tests.corpus import write
from tests.data.miniatures import write_binaurec

SCENE = "data/measured/with_head/scenarioA_snr-5_11100"


@pytest.mark.parametrize("rear", ["rear", "back"])
def test_the_noisy_side_is_target_plus_noise_in_our_channel_order(tmp_path, rear):
    root = write_binaurec(tmp_path / "BinauRec", rear)
    assert binaurec.is_binaurec(root)
    binaurec.write_pairs(root, tmp_path / "pairs")
    names = sorted(path.stem for path in tmp_path.glob("pairs/noisy/*"))
    assert names == [f"scenarioA_snr-5_11100_noise_{kind}" for kind in ("freesound", "ssn")]

    microphones = ["left_front", f"left_{rear}", "right_front", f"right_{rear}"]
    target, noise = (
        np.array([soundfile.read(root / SCENE / f"{signal}_{x}.wav")[0] for x in microphones]).T
        for signal in ("target", "noise_ssn")
    )
    clean, noisy = (
        soundfile.read(tmp_path / "pairs" / side / f"{names[1]}.wav")[0]
        for side in ("clean", "noisy")
    )
    np.testing.assert_allclose(clean, target[:, ::2], atol=1e-4)
    np.testing.assert_allclose(noisy, target + noise, atol=1e-4)


def test_a_missing_microphone_is_named_with_what_was_found(tmp_path):
    root = write_binaurec(tmp_path)
    (root / SCENE / "noise_ssn_right_rear.wav").unlink()
    with pytest.raises(UserError, match=r"noise_ssn_right_\*.wav, and holds .*target_left_rear"):
        binaurec.list_mixtures(root)


def test_files_of_unequal_length_are_refused(tmp_path):
    root = write_binaurec(tmp_path / "BinauRec")
    write(root / SCENE / "target_left_rear.wav", seconds=1)
    with pytest.raises(UserError, match="from 16000 to 24000 samples"):
        binaurec.write_pairs(root, tmp_path / "pairs")
