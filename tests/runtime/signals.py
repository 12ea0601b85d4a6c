"""Test signals and measures."""

import subprocess

import numpy as np


def noise(*shape, level=0.1, seed=0):
    return (level * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def tones(rate, seconds=1.0, channels=1):
    """(samples, channels): a swelling chord that never repeats and that every codec can carry."""
    time = np.arange(round(rate * seconds))[:, None] / rate
    pitch = 1 + np.arange(channels) / 7
    chord = sum(np.sin(2 * np.pi * hz * pitch * time * (1 + time / 9)) for hz in (211, 587, 1301))
    return (0.2 * chord * np.sin(np.pi * time / seconds) ** 2).astype(np.float32)


def level_db(signal):
    return 10 * np.log10(np.mean(np.square(signal, dtype=np.float64)) + 1e-30)


def agreement_db(signal, reference):
    assert signal.shape == reference.shape
    return level_db(reference) - level_db(signal - reference)


def band(signal, rate, low, high):
    spectrum = np.fft.rfft(signal, axis=0)
    frequencies = np.fft.rfftfreq(len(signal), 1 / rate)
    spectrum[(frequencies < low) | (frequencies > high)] = 0
    return np.fft.irfft(spectrum, len(signal), axis=0)


def ffmpeg(*arguments):
    """What ffmpeg writes to its standard output."""
    command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout
