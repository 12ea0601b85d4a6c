"""Two microphones behind each ear of a head: left front, left rear, right front, right rear."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import scipy.fft
import scipy.signal

from se_core.config import SceneConfig
from se_core.data.scenes import tables
from se_core.data.scenes.shoebox import (
    LEAD_IN,
    SPEED_OF_SOUND,
    TAIL_HERTZ,
    Complexes,
    Floats,
    Pose,
    Room,
    all_around,
)
from se_core.model_file import RATE
from se_core.runtime.engine import Samples

FRONTS = slice(0, 4, 2)
MIRRORED = [2, 3, 0, 1]
TAPS = 128
HERTZ = np.fft.rfftfreq(TAPS, 1 / RATE)
DEEPEST_SHADOW = 0.4  # how much is added to a shadow in dB, as a share of it
NECK_DB = 2.7  # the most that a neck and shoulders add to one ear and take from the other
RIPPLE_HERTZ = (0, 700, 1500, 2500, 4000, 6000, 8000)
RIPPLE_DB = (0, 1, 2, 3, 4, 4, 4)  # outer ears and shoulders matter more at short wavelengths
# The images all have one sign, so together they would boost rumble and offsets.
HIGH_PASS = scipy.signal.butter(1, 30, "highpass", fs=RATE)


@dataclass(frozen=True)
class Head:
    directions: Floats  # (directions, 3)
    spectra: Complexes  # (directions, 4, bins) at HERTZ

    @classmethod
    def from_table(cls, table: tables.Table, size: float = 1) -> Self:
        """A head that is `size` times as large does at f what the table's does at `size` * f."""
        seconds = np.arange(table.responses.shape[-1]) / table.rate - tables.ONSET_SECONDS
        cycles = np.outer(seconds, np.minimum(size * HERTZ, table.rate / 2))
        transform = np.exp(-2j * math.pi * (cycles + HERTZ * LEAD_IN / RATE)).astype(np.complex64)
        parts = table.responses.reshape(-1, len(seconds)) @ transform.view(np.float32)
        return cls(table.directions, parts.view(np.complex64).reshape(-1, 4, len(HERTZ)))

    @classmethod
    def random(cls, config: SceneConfig, rng: np.random.Generator) -> Self:
        if config.sofa:
            path = Path(config.sofa)
            table = tables.read_sofa(path, tuple(config.sofa_receivers), path.stat().st_mtime_ns)
        else:
            table = tables.sphere(
                rng.uniform(88, 108), rng.uniform(-5, 20), rng.uniform(0.007, 0.02)
            )
        head = cls.from_table(table, rng.uniform(*config.head_size))
        gains_db = head._deeper_shadow(rng) + rng.uniform(0, 1) * head._ripple(rng)
        gains = 10 ** (config.head_variation / 20 * gains_db.astype(np.float32))
        return cls(head.directions, (head.spectra * gains).astype(np.complex64))

    def responses(self, room: Room, pose: Pose, sources: Floats) -> Samples:
        """Each image of each source, heard through the table's nearest direction."""
        shoebox = room.with_sources(sources)
        shoebox.add_microphone(pose.centre).image_source_model()
        images = pose.from_room(np.array([source.images.T for source in shoebox.sources]))
        damping = np.array([source.damping[0] for source in shoebox.sources])
        distances = np.linalg.norm(images, axis=-1)
        fractions, starts = np.modf(distances * (RATE / SPEED_OF_SOUND))

        shifts = np.exp(-2j * math.pi * (fractions[..., None] * HERTZ / RATE).astype(np.float32))
        shifts *= (damping / distances)[..., None]
        kernels = scipy.fft.irfft(self.spectra[self.nearest(images)] * shifts[:, :, None])
        kernels *= scipy.signal.windows.tukey(TAPS, 0.3).astype(np.float32)
        responses = np.zeros((len(sources), 4, int(starts.max()) + TAPS), np.float32)
        for source, image in np.ndindex(starts.shape):
            start = int(starts[source, image])
            responses[source, :, start : start + TAPS] += kernels[source, image]
        return np.asarray(scipy.signal.lfilter(*HIGH_PASS, responses), np.float32)

    def diffuse_field(self) -> Complexes:
        heard = self.spectra[self.nearest(all_around(400))].transpose(2, 1, 0)
        covariance = heard @ heard.conj().transpose(0, 2, 1) / heard.shape[-1]
        below, above = np.divmod(TAIL_HERTZ / HERTZ[1], 1)
        rows, weights = below.astype(int), above[:, None, None]
        between = (1 - weights) * covariance[rows] + weights * covariance[rows + 1]
        return np.asarray(between, np.complex64)

    def nearest(self, vectors: Floats) -> np.ndarray:
        products = vectors.astype(np.float32) @ self.directions.T.astype(np.float32)
        return np.asarray(products.argmax(axis=-1))

    def _deeper_shadow(self, rng: np.random.Generator) -> Floats:
        """Gains in dB. Measured heads shade the far ear more than a sphere does."""
        levels = 20 * np.log10(np.abs(self.spectra[:, FRONTS]) + 1e-9)
        shadow = np.clip(levels - levels.mean(axis=(0, 1)), -15, 15)
        sideways = np.tanh(2 * self.directions[:, 1, None, None]) * [[1], [-1]]
        neck = rng.uniform(0, NECK_DB) * sideways * np.interp(HERTZ, [0, 500, 3000], [0, 1, 0.5])
        return np.repeat(rng.uniform(0, DEEPEST_SHADOW) * shadow + neck, 2, axis=1)

    def _ripple(self, rng: np.random.Generator) -> Floats:
        """Gains in dB, smooth over direction and frequency, and mostly alike for both ears."""
        shape = (8, len(RIPPLE_HERTZ))
        weights = rng.normal(size=shape) + 0.25 * rng.normal(size=(2, 1, *shape))
        weights = (weights + 0.1 * rng.normal(size=(2, 2, *shape))) * RIPPLE_DB / math.sqrt(2)
        lines = np.array([np.interp(HERTZ, RIPPLE_HERTZ, row) for row in np.eye(shape[1])])
        ears = []
        for side, own in zip((1, -1), weights, strict=True):
            x, y, z = (self.directions * [1, side, 1]).T
            patterns = np.stack([x, y, z, 2 * x * y, 2 * x * z, 2 * y * z, x * x - y * y, z * z], 1)
            ears.append(patterns @ (own @ lines))
        return np.concatenate(ears).transpose(1, 0, 2)
