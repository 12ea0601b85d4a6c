"""Synthetic noises for the demo corpus. Each kind draws one (SAMPLES,) recording at 16 kHz."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import fftconvolve, sawtooth

RATE = 16000
SAMPLES = 8 * RATE
TIME = np.arange(SAMPLES) / RATE
HERTZ = np.maximum(np.fft.rfftfreq(SAMPLES, 1 / RATE), 30)
Signal = NDArray[np.floating]


def unit(signal: Signal) -> Signal:
    return signal / float(signal.std())


def shaped(signal: Signal, gains: Signal) -> Signal:
    return unit(np.fft.irfft(np.fft.rfft(signal) * gains))


def coloured(random: Generator, slope: float) -> Signal:
    """Noise whose power falls as frequency ** -slope: 0 is white, 1 pink, 2 brown."""
    return shaped(random.normal(size=SAMPLES), HERTZ ** (-slope / 2))


def band(random: Generator, centre: float, octaves: float) -> Signal:
    gains = 1 / (1 + (np.log2(HERTZ / centre) / octaves) ** 4)
    return shaped(random.normal(size=SAMPLES), gains)


def drift(random: Generator, per_second: float) -> Signal:
    """A random curve around zero that takes a new direction this often."""
    knots = np.arange(0, TIME[-1] + 1 / per_second, 1 / per_second)
    return np.asarray(np.interp(TIME, knots, random.normal(size=len(knots))))


def phase(hertz: Signal) -> Signal:
    return 2 * np.pi * np.cumsum(hertz) / RATE


def harmonics(random: Generator, pitch: Signal, count: int) -> Signal:
    angle = phase(pitch)
    orders = range(1, min(count, int(RATE / 2 / pitch.max())) + 1)
    return unit(np.sum([random.random() / k**0.7 * np.sin(k * angle) for k in orders], axis=0))


def strikes(random: Generator, per_second: float, sound: Signal, decay: float) -> Signal:
    """`sound` struck at random moments, dying away with a time constant of `decay` seconds."""
    count = max(2, round(per_second * TIME[-1]))
    moments = np.zeros(SAMPLES)
    moments[random.integers(SAMPLES - RATE // 4, size=count)] = random.uniform(0.3, 1, count)
    return unit(fftconvolve(moments, sound * np.exp(-TIME / decay))[:SAMPLES])


def hiss(random: Generator) -> Signal:
    return coloured(random, random.uniform(-0.3, 1.2))


def rumble(random: Generator) -> Signal:
    return coloured(random, random.uniform(1.4, 2.2))


def fan(random: Generator) -> Signal:
    blades = harmonics(random, random.uniform(60, 240) * (1 + 0.003 * drift(random, 1)), 8)
    return np.asarray(
        band(random, random.uniform(300, 1500), 1.5) + 0.5 * blades + 0.2 * hiss(random)
    )


def hum(random: Generator) -> Signal:
    return harmonics(random, np.full(SAMPLES, random.choice([50, 60, 100, 120])), 60)


def engine(random: Generator) -> Signal:
    firing = random.uniform(25, 70) * np.exp(0.2 * drift(random, 0.5))
    return harmonics(random, firing, 40) + 0.7 * rumble(random)


def wind(random: Generator) -> Signal:
    layers = [band(random, hertz, 0.8) * np.exp(drift(random, 1.5)) for hertz in (120, 400, 1200)]
    return np.asarray(layers[0] + 0.6 * layers[1] + 0.3 * layers[2])


def traffic(random: Generator) -> Signal:
    passing = 1 / (1 + (TIME - random.uniform(1, 7)) ** 2)
    return rumble(random) + 4 * passing * band(random, random.uniform(600, 1400), 1.3)


def rain(random: Generator) -> Signal:
    drops = strikes(random, random.uniform(30, 200), band(random, 3000, 1), 0.002)
    return drops + band(random, random.uniform(1500, 4000), 1.5)


def murmur(random: Generator) -> Signal:
    """Bands of the speech range that swell at the pace of syllables, like a distant crowd."""
    centres = np.geomspace(200, 4000, 10)
    layers = [band(random, c, 0.25) * np.exp(0.6 * drift(random, 6)) / c**0.6 for c in centres]
    return np.asarray(np.sum(layers, axis=0))


def typing(random: Generator) -> Signal:
    keys = [strikes(random, 2, band(random, random.uniform(800, 5000), 1), 0.008) for _ in range(4)]
    return np.asarray(np.asarray(np.sum(keys, axis=0)) + 0.2 * rumble(random))


def dishes(random: Generator) -> Signal:
    total = 0.2 * hiss(random)
    for _ in range(4):
        ring = np.sin(2 * np.pi * random.uniform(900, 7000, (5, 1)) * TIME).sum(axis=0)
        total += strikes(random, 0.8, ring, random.uniform(0.02, 0.15))
    return total


def knocks(random: Generator) -> Signal:
    thud = band(random, random.uniform(120, 600), 1.2)
    return strikes(random, random.uniform(2, 4), thud, 0.05) + 0.1 * hiss(random)


def alarm(random: Generator) -> Signal:
    sweep = sawtooth(2 * np.pi * random.uniform(0.3, 3) * TIME, width=random.random())
    tone = harmonics(random, random.uniform(600, 1800) * (1 + random.uniform(0, 0.3) * sweep), 4)
    gate = np.clip(20 * (np.sin(2 * np.pi * random.uniform(0.5, 3) * TIME) + 0.5), 0, 1)
    return np.asarray(tone * gate + 0.2 * rumble(random))


def birds(random: Generator) -> Signal:
    total = 0.3 * coloured(random, 1)
    for _ in range(3):
        song = np.sin(phase(random.uniform(2200, 4500) * np.exp(0.15 * drift(random, 25))))
        total += song * np.maximum(drift(random, 8) - 0.3, 0) * 3
    return total


def chimes(random: Generator) -> Signal:
    root = random.uniform(130, 400)
    total = 0.05 * hiss(random)
    for semitones in (0, 4, 7, 9, 12, 16):
        note = harmonics(random, np.full(SAMPLES, root * 2 ** (semitones / 12)), 8)
        total += strikes(random, 0.6, note, 0.4)
    return total


def drill(random: Generator) -> Signal:
    motor = harmonics(random, random.uniform(250, 600) * np.exp(0.04 * drift(random, 2)), 25)
    running = np.clip(4 * drift(random, 1) + 3, 0.05, 1)
    return running * (motor + band(random, 3000, 1.2))


KINDS: list[Callable[[Generator], Signal]] = [
    *(hiss, rumble, fan, hum, engine, wind, traffic, rain),
    *(murmur, typing, dishes, knocks, alarm, birds, chimes, drill),
]
