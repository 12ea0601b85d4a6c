import numpy as np
import pytest
import scipy.signal
import torch

from se_core.layers import Framing, Spectrum
from se_core.layers.fft import RealFFT


@pytest.mark.parametrize("size", [64, 256, 512, 960])
def test_the_matrix_fft_matches_numpy_both_ways(size):
    rng = np.random.default_rng(size)
    frames = rng.standard_normal((2, 3, size)).astype(np.float32)
    real, imag = RealFFT(size).forward_by_matrices(torch.from_numpy(frames))
    np.testing.assert_allclose(real + 1j * imag, np.fft.rfft(frames), atol=1e-4)

    # Any spectrum, as a model may give one that no real signal has.
    real, imag = rng.standard_normal((2, 3, size // 2 + 1)).astype(np.float32)
    back = RealFFT(size).inverse_by_matrices(Spectrum(torch.tensor(real), torch.tensor(imag)))
    np.testing.assert_allclose(back, np.fft.irfft(real + 1j * imag), atol=1e-6)


def test_analysis_is_an_stft_that_starts_from_zeros():
    samples = np.random.default_rng(0).standard_normal(2048).astype(np.float32)
    real, imag = Framing(256).analyse_clip(torch.from_numpy(samples)[None, None])

    window = np.sqrt(scipy.signal.get_window("hann", 512))
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 256), 512)[::256]
    np.testing.assert_allclose((real + 1j * imag)[0, 0], np.fft.rfft(frames * window), atol=1e-4)


@pytest.mark.parametrize("length", [1, 255, 256, 257, 3000])
@pytest.mark.parametrize(("hop", "size"), [(256, None), (64, 512), (32, 96)])
def test_a_clip_of_any_length_comes_back_aligned(hop, size, length):
    framing, samples = Framing(hop, size), torch.randn(2, 3, length)
    back = framing.synthesise_clip(framing.analyse_clip(samples), length)
    torch.testing.assert_close(back, samples, atol=1e-5, rtol=0)


def test_a_long_frame_rises_slowly_and_falls_within_one_hop():
    samples = np.random.default_rng(0).standard_normal(1024).astype(np.float32)
    real, imag = Framing(64, 512).analyse_clip(torch.from_numpy(samples)[None, None])

    rising, falling = (np.sqrt(scipy.signal.get_window("hann", size)) for size in (896, 128))
    window = np.concatenate([rising[:448], falling[64:]])
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (448, 64)), 512)[::64]
    np.testing.assert_allclose((real + 1j * imag)[0, 0], np.fft.rfft(frames * window), atol=1e-4)
