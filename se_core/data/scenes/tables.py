"""A head as a table of responses, one for each direction: from a rigid sphere or a SOFA file."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.special

from se_core.data.scenes.shoebox import SPEED_OF_SOUND, Floats, all_around, unit_vectors
from se_core.errors import UserError
from se_core.runtime.engine import Samples

MICROPHONES = ["left front", "left rear", "right front", "right rear"]
ONSET_SECONDS = 0.001  # when the sound arrives, in every table
TABLE_SECONDS = 0.005
RADIUS = 0.0875  # of an average head
SPHERE_RATE = 32_000  # leaves room to scale the head
SPHERE_COSINES = np.cos(np.linspace(0, math.pi, 1441))
DIRECTIONS = np.concatenate([unit_vectors(np.arange(0, 360, 5)), all_around(800)])


@dataclass(frozen=True)
class Table:
    directions: Floats  # (directions, 3) unit vectors towards the source
    responses: Samples  # (directions, MICROPHONES, taps)
    rate: float


def sphere(azimuth: float = 100, elevation: float = 10, spacing: float = 0.012) -> Table:
    """Each ear's two microphones lie `spacing` metres apart, round these angles in degrees."""
    half = math.degrees(spacing / 2 / RADIUS) / math.cos(math.radians(elevation))
    left = np.array([azimuth - half, azimuth + half])
    microphones = unit_vectors(np.concatenate([left, -left]), elevation)
    angles = np.arccos(np.clip(DIRECTIONS @ microphones.T, -1, 1))
    rows = np.rint(angles / math.pi * (len(SPHERE_COSINES) - 1)).astype(int)
    return Table(DIRECTIONS, _sphere_by_angle()[rows], SPHERE_RATE)


def pressure_on_sphere(hertz: Floats, cosines: Floats) -> np.ndarray:
    """Rayleigh's series, (cosines, hertz): a plane wave on a rigid sphere, relative to no sphere.

    The cosines are of the angle between the source and the point on the surface.
    """
    size = np.maximum(2 * math.pi * hertz * RADIUS / SPEED_OF_SOUND, 1e-2)
    orders = np.arange(int(size.max()) + 20)[:, None]
    slope = scipy.special.spherical_jn(orders, size, derivative=True)
    slope = slope - 1j * scipy.special.spherical_yn(orders, size, derivative=True)
    weights = (2 * orders + 1) * 1j ** (orders - 1) / (size**2 * slope)
    return np.asarray(scipy.special.eval_legendre(orders, cosines).T @ weights)


@functools.cache
def _sphere_by_angle() -> Samples:
    hertz = np.fft.rfftfreq(round(TABLE_SECONDS * SPHERE_RATE), 1 / SPHERE_RATE)
    fade = np.cos(math.pi / 2 * np.clip((hertz - 11_000) / 5000, 0, 1)) ** 2  # keeps them short
    delay = np.exp(-2j * math.pi * hertz * ONSET_SECONDS)
    return np.fft.irfft(pressure_on_sphere(hertz, SPHERE_COSINES) * fade * delay).astype(np.float32)


@functools.lru_cache(maxsize=1)
def read_sofa(path: Path, receivers: Sequence[int], modified: int) -> Table:
    """`modified` is the file's time, so that the cache notices a change."""
    import sofar

    try:
        sofa = sofar.read_sofa(str(path), verify=False, verbose=False)
        responses = np.asarray(sofa.Data_IR, np.float32)
        rate, delays = float(np.ravel(sofa.Data_SamplingRate)[0]), sofa.Data_Delay
        places, is_spherical = sofa.SourcePosition, sofa.SourcePosition_Type == "spherical"
    except (OSError, ValueError, AttributeError) as error:
        raise UserError(
            f"data.scene.sofa is {path}, which cannot be read as impulse responses: {error}. "
            "Give a .sofa file of the convention SimpleFreeFieldHRIR or GeneralFIR."
        ) from error
    places = np.atleast_2d(np.asarray(places, float))
    if responses.ndim != 3 or len(places) != len(responses) or not np.isfinite(responses).all():
        raise UserError(
            f"{path} has {len(places)} source positions and responses of the shape "
            f"{responses.shape}. It needs finite responses, one set for each source position."
        )
    if max(receivers) >= responses.shape[1]:
        raise UserError(
            f"{path} has {responses.shape[1]} receivers, and data.scene.sofa_receivers is "
            f"{list(receivers)}. Give a file with two microphones at each ear, and their numbers."
        )
    delays = np.broadcast_to(np.asarray(delays, float), responses.shape[:2])[:, receivers]
    directions = unit_vectors(places[:, 0], places[:, 1]) if is_spherical else places
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    table = Table(directions, _trimmed(responses[:, receivers], delays, rate), rate)
    _check_order(table, path)
    return table


def _trimmed(responses: Samples, delays: Floats, rate: float) -> Samples:
    """Apply the file's delays, in samples, and cut all alike to the sound's arrival."""
    taps = round(TABLE_SECONDS * rate)
    onset = np.median(np.abs(responses).argmax(axis=-1) + delays)
    length = responses.shape[-1] + taps + math.ceil(np.ptp(delays))
    shifts = (delays - onset + ONSET_SECONDS * rate)[..., None].astype(np.float32)
    cycles = np.fft.rfftfreq(length).astype(np.float32)
    spectra = np.fft.rfft(responses, length) * np.exp(-2j * math.pi * cycles * shifts)
    fade = np.minimum(np.linspace(4, 0, taps, dtype=np.float32), 1)
    return np.asarray(np.fft.irfft(spectra, length)[..., :taps] * fade)


def _check_order(table: Table, path: Path) -> None:
    """Receivers in the wrong order would train a model that no hearing aid fits."""
    ahead, leftwards, _ = table.directions.T
    energy = (table.responses**2).sum(axis=-1)
    is_left = energy[leftwards.argmax()] > energy[leftwards.argmin()]
    spectra = np.fft.rfft(table.responses[ahead.argmax()])
    low = spectra[:, np.fft.rfftfreq(table.responses.shape[-1], 1 / table.rate) < 2000]
    is_front = (low * low[[1, 0, 3, 2]].conj()).imag.sum(axis=1) > 0  # it leads its neighbour
    found = [
        f"{'left' if left else 'right'} {'front' if front else 'rear'}"
        for left, front in zip(is_left, is_front, strict=True)
    ]
    if found != MICROPHONES:
        raise UserError(
            f"The receivers chosen from {path} sound like {', '.join(found)}. "
            f"Set data.scene.sofa_receivers to its {', '.join(MICROPHONES)}."
        )
