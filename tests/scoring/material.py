"""Speech and folders of files for the scoring tests."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile

import se_core

RATE = 16000
DEMO_CORPUS = Path(se_core.__file__).parent / "demo_corpus"


@cache
def _all_speech():
    paths = sorted((DEMO_CORPUS / "speech/test").rglob("*.opus"))
    return np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths])


def speech(seconds, start=0):
    return 0.5 * _all_speech()[round(start * RATE) :][: round(seconds * RATE)]


def with_noise(clean, snr_db, seed=0):
    noise = np.random.default_rng(seed).normal(size=clean.shape)
    return (clean + noise * clean.std() * 10 ** (-snr_db / 20)).astype(np.float32)


def write(path, audio, rate=RATE, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, audio, rate, subtype, format=path.suffix[1:])
    return path


def make_folders(root, names=("a.wav", "b.wav", "c.wav", "d.wav")):
    """Clean and noisy files at 0, 10, 0, ... dB, and two systems that gain 12 and 6 dB."""
    for index, name in enumerate(names):
        clean = speech(2, start=7 * index) * 10 ** -(index % 2)
        write(root / "clean" / name, clean)
        for folder, gain_db in (("noisy", 0), ("good", 12), ("fair", 6)):
            write(root / folder / name, with_noise(clean, 10 * (index % 2) + gain_db, seed=index))
    return root


def make_binaural_set(root, count=2):
    """Four microphones at 0, -9, 6 and -9 dB SNR, and the speech at the first and the third."""
    for index in range(count):
        left = speech(2, start=7 * index)
        right = 0.5 * np.roll(left, 5)
        heard = zip([left, left, right, right], [0, -9, 6, -9], strict=True)
        noisy = [with_noise(x, snr_db, seed) for seed, (x, snr_db) in enumerate(heard)]
        write(root / f"clean/{index}.wav", np.stack([left, right], 1), subtype="FLOAT")
        write(root / f"noisy/{index}.wav", np.stack(noisy, 1), subtype="FLOAT")
    return root
