# /// script
# requires-python = ">=3.11"
# dependencies = ["huggingface_hub", "piper-tts>=1.3", "scipy", "soundfile>=0.13", "soxr"]
# ///
"""Synthesise the speech, noise and room responses of se_core/demo_corpus.

Run it with `uv run tools/make_demo_corpus.py [FOLDER]` or `pipx run`. It downloads three voices.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from demo_noises import KINDS, RATE, TIME, Signal, band
from huggingface_hub import hf_hub_download
from numpy.random import Generator
from piper import PiperVoice, SynthesisConfig

SEED = 0
TOOLS = Path(__file__).parent
TEST_SENTENCES = 24
CLIPS_PER_SPEAKER = 8
NOISES_PER_KIND = {"train": 3, "test": 1}
REVERBERATION_SECONDS = (0.15, 0.2, 0.3, 0.4, 0.5, 0.7)
OPUS_COMPRESSION = 0.92  # about 26 kbit/s

# Split, path in rhasspy/piper-voices, and the pitch in percent of each speaker made from it.
VOICES = [
    ("train", "en/en_US/john/medium/en_US-john-medium", (85, 92, 100, 108, 118, 130)),
    ("train", "en/en_US/ljspeech/medium/en_US-ljspeech-medium", (76, 84, 92, 100, 108, 116)),
    ("test", "en/en_GB/cori/high/en_GB-cori-high", (85, 100)),
]


def write_opus(path: Path, signal: Signal) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    signal = 0.7 * signal / np.abs(signal).max()
    soundfile.write(path, signal, RATE, "OPUS", format="OGG", compression_level=OPUS_COMPRESSION)


def load_voice(name: str) -> PiperVoice:
    model, config = (
        hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model, config)


def speak(voice: PiperVoice, sentences: list[str], pitch: float, random: Generator) -> Signal:
    """Read sentences with pauses. Resampling moves pitch and formants, as a new speaker would."""
    config = SynthesisConfig(length_scale=pitch * random.uniform(0.9, 1.15))
    parts = []
    for chunk in voice.synthesize(" ".join(sentences), config):
        parts.append(np.zeros(int(random.uniform(0.1, 0.4) * RATE)))
        parts.append(soxr.resample(chunk.audio_float_array, chunk.sample_rate * pitch, RATE))
    return np.concatenate(parts)


def make_speech(folder: Path, random: Generator) -> None:
    lines = (TOOLS / "demo_sentences.txt").read_text(encoding="utf-8").splitlines()
    sentences = {"train": lines[:-TEST_SENTENCES], "test": lines[-TEST_SENTENCES:]}
    for split, name, pitches in VOICES:
        voice = load_voice(name)
        for pitch in pitches:
            speaker = f"{name.split('/')[2]}{pitch:03}"
            texts = random.choice(sentences[split], (CLIPS_PER_SPEAKER, 2), replace=False)
            for number, text in enumerate(texts):
                path = folder / split / speaker / f"{speaker}_{number}.opus"
                write_opus(path, speak(voice, list(text), pitch / 100, random))


def make_noise(folder: Path, random: Generator) -> None:
    for split, count in NOISES_PER_KIND.items():
        for kind in KINDS:
            for number in range(count):
                name = kind.__name__
                write_opus(folder / split / name / f"{name}_{split}{number}.opus", kind(random))


def room_response(seconds: float, random: Generator) -> Signal:
    """A direct sound, a few early echoes, and a tail whose high bands die away sooner."""
    tail = np.zeros(len(TIME))
    for centre in (125, 250, 500, 1000, 2000, 4000, 7000):
        decay = seconds * (centre / 1000) ** -0.2
        tail += centre**0.5 * band(random, centre, 0.5) * 10 ** (-3 * TIME / decay)
    tail *= np.minimum(TIME / 0.02, 1)
    direct_to_tail_db = random.uniform(0, 10)
    response = tail / np.linalg.norm(tail) * 10 ** (-direct_to_tail_db / 20)
    response[random.integers(50, 500, 6)] += random.uniform(-0.3, 0.3, 6)
    response[0] = 1
    return 0.9 * response[: int(seconds * RATE)]


def make_responses(folder: Path, random: Generator) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seconds in REVERBERATION_SECONDS:
        path = folder / f"room_{round(1000 * seconds)}ms.flac"
        soundfile.write(path, room_response(seconds, random), RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=TOOLS.parent / "se_core/demo_corpus"
    )
    folder = parser.parse_args().folder
    onnxruntime.set_seed(SEED)  # the voices draw their own noise inside the graph
    speech, noise, rooms = np.random.default_rng(SEED).spawn(3)
    make_noise(folder / "noise", noise)
    make_responses(folder / "responses", rooms)
    make_speech(folder / "speech", speech)


if __name__ == "__main__":
    main()
