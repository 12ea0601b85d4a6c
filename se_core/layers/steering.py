"""Finding the talker's direction from an array's geometry, and turning the array towards it."""

import math

import torch
from torch import Tensor, nn

from se_core.layers import hermitian
from se_core.layers.relative import RunningMean, bin_level, join
from se_core.layers.spectrum import Spectrum
from se_core.layers.state import State

SPEED_OF_SOUND = 343.0  # m/s
DIRECTIONS = 96
LISTENED_BINS = slice(4, 68)  # lower bins hardly tell directions apart, and higher ones alias
BEAM_LOADINGS = (1e-2, 1e-3)  # less gives a narrower beam that needs better microphones


def look_directions(positions: Tensor) -> Tensor:
    """Unit vectors (DIRECTIONS, 3) on an even spiral. A flat array cannot tell up from down."""
    is_flat = positions[:, 2].std() < 1e-4
    steps = torch.arange(DIRECTIONS, dtype=torch.float64) + 0.5
    height = 1 - (1 if is_flat else 2) * steps / DIRECTIONS
    azimuth = math.pi * (3 - math.sqrt(5)) * steps
    radius = (1 - height**2).sqrt()
    return torch.stack([radius * azimuth.cos(), radius * azimuth.sin(), height], 1)


def plane_waves(positions: Tensor, frequencies: Tensor) -> Tensor:
    """What each microphone hears relative to the first: complex (directions, bins, microphones)."""
    lead = look_directions(positions) @ (positions - positions[0]).T / SPEED_OF_SOUND
    return torch.exp(2j * math.pi * frequencies[:, None] * lead[:, None])


def superdirective(positions: Tensor, frequencies: Tensor, loading: float) -> Tensor:
    """The filters that pass each plane wave and the least diffuse sound, in the waves' shape."""
    waves = plane_waves(positions, frequencies)
    distances = torch.cdist(positions, positions)
    coherence = torch.sinc(2 * frequencies[:, None, None] * distances / SPEED_OF_SOUND)
    coherence = coherence + loading * torch.eye(len(positions))
    filters: Tensor = torch.linalg.solve(coherence.to(waves.dtype), waves[..., None])[..., 0]
    return filters / (waves.conj() * filters).sum(-1, keepdim=True)


def _as_spectrum(values: Tensor) -> Spectrum:
    """Complex (directions, bins, microphones) as a batch of directions with one frame each."""
    values = values.transpose(1, 2)[:, :, None]
    return Spectrum(values.real.float(), values.imag.float())


class Steering(nn.Module):
    """A steered-response localiser whose evidence a network weighs, and beams that follow it.

    `positions` is (microphones, 3) in metres, and `frequencies` has each bin's, in Hz.
    """

    def __init__(self, positions: Tensor, frequencies: Tensor) -> None:
        super().__init__()
        positions, frequencies = positions.double(), frequencies.double()
        self.microphones = len(positions)
        self.outputs = len(BEAM_LOADINGS) + self.microphones
        waves = _as_spectrum(plane_waves(positions, frequencies))
        beams = [_as_spectrum(superdirective(positions, frequencies, x)) for x in BEAM_LOADINGS]
        # The product of two packed matrices a a^H and y y^H is the power of the beam a^H y.
        patterns = hermitian.outer(waves)[..., LISTENED_BINS] / self.microphones**2
        filters = torch.cat(join(*beams, waves), 1)
        self.patterns = nn.Buffer(patterns.flatten(1).T.contiguous(), persistent=False)
        self.filters = nn.Buffer(filters.flatten(1), persistent=False)

        self.evidence = RunningMean(keep=0.97)
        self.log_sharpness = nn.Parameter(torch.tensor(3.5))

    def forward(self, noisy: Spectrum, weights: Tensor, state: State) -> Spectrum:
        """The beams, followed by the microphones aligned so that the talker is in phase in all.

        `weights`, (batch, 1, frames, bins), says how much each value tells about the talker.
        """
        chosen = self.locate(noisy, weights, state) @ self.filters
        chosen = chosen.unflatten(-1, (-1, noisy.real.shape[-1])).transpose(1, 2)
        by_filter = (part.split(self.microphones, 1) for part in chosen.chunk(2, 1))
        *beams, wave = (Spectrum(*parts) for parts in zip(*by_filter, strict=True))
        aligned = noisy.times(wave.conjugate())
        return join(*(hermitian.inner(beam, noisy) for beam in beams), aligned)

    def locate(self, noisy: Spectrum, weights: Tensor, state: State) -> Tensor:
        """The probability of each direction, (batch, frames, DIRECTIONS)."""
        heard = Spectrum(*(part[..., LISTENED_BINS] for part in noisy))
        weights = weights[..., LISTENED_BINS]
        pairs = hermitian.outer(heard.scaled(1 / bin_level(heard))) * weights[:, None]
        powers = pairs.permute(0, 3, 1, 2, 4).flatten(2) @ self.patterns
        mean_power = self.evidence(powers, weights.sum(-1).transpose(1, 2), state)
        return torch.softmax(mean_power * self.log_sharpness.exp(), -1)
