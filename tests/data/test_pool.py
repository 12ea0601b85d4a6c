import numpy as np
import pytest
import torch

from se_core.data.pool import _gathered, _sliced


@pytest.mark.parametrize("cut", [_sliced, _gathered])
@pytest.mark.parametrize("channels", [(), (2,)])
@pytest.mark.parametrize("loop", [False, True])
def test_short_excerpts_loop_or_end_in_silence(cut, channels, loop):
    audio = np.random.default_rng(0).integers(-999, 999, (30, *channels), np.int16)
    starts, lengths = np.array([0, 4, 22, 29, 27]), np.array([8, 3, 8, 1, 3])
    clips = cut(torch.from_numpy(audio), starts, lengths, 8, loop)
    for clip, start, length in zip(clips, starts, lengths, strict=True):
        padding = [(0, 8 - length), *[(0, 0)] * len(channels)]
        expected = np.pad(audio[start : start + length], padding, "wrap" if loop else "constant")
        np.testing.assert_array_equal(clip, expected, strict=True)
