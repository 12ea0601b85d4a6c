"""How far the differences between the ears, by which a listener places a talker, have moved."""

import math

import numpy as np

from se_core.scoring.signals import RATE, Signal, spectrogram, third_octaves

FRAME = 512
BANDS = 17  # centred on 150 Hz to 6 kHz
# Hearing follows the phase difference only at low frequencies.
PHASE_HZ = (130, 1500)
# The target is active in a cell within this range of its frequency's loudest,
ACTIVE_RANGE_DB = 20
# unless it is this far below the loudest cell of all.
AUDIBLE_RANGE_DB = 60


def cue_errors(estimate: Signal, reference: Signal) -> tuple[float, float]:
    """The errors in level difference (dB) and phase difference (degrees), of (2, samples) signals.

    Both differences are taken over all the cells in which the target is active.
    """
    heard, clean = (spectrogram(x, FRAME, FRAME // 2) for x in (estimate, reference))
    power = (np.abs(clean) ** 2).sum(axis=0)
    is_active = power > power.max(axis=0) * 10 ** (-ACTIVE_RANGE_DB / 10)
    is_active &= power > power.max() * 10 ** (-AUDIBLE_RANGE_DB / 10)
    heard, clean = heard * is_active, clean * is_active
    has_target = is_active.any(axis=0)

    bands = third_octaves(BANDS, FRAME, RATE)
    bands = bands[:, has_target @ bands > 0]
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    low_bins = has_target & (PHASE_HZ[0] <= hertz) & (hertz <= PHASE_HZ[1])
    if not low_bins.any():
        return math.nan, math.nan

    def level_difference(ears: np.ndarray) -> Signal:
        """(bands,)"""
        energy = (np.abs(ears) ** 2).sum(axis=1) @ bands
        left, right = 10 * np.log10(energy + 1e-20)
        return np.asarray(left - right)

    def cross_spectrum(ears: np.ndarray) -> np.ndarray:
        """(low bins,)"""
        return np.asarray((ears[0] * ears[1].conj()).sum(axis=0)[low_bins])

    level_errors = level_difference(heard) - level_difference(clean)
    phase_errors = np.angle(cross_spectrum(heard) * cross_spectrum(clean).conj(), deg=True)
    return float(np.abs(level_errors).mean()), float(np.abs(phase_errors).mean())
