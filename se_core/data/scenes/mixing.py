"""A batch of scenes becomes noisy microphone signals and their targets.

All is done on the spectra of whole clips, (batch, microphones, bins). So the convolutions are
circular: a clip starts with the room already ringing, from the sounds at its own end.
"""

import math

import torch
from torch import Tensor

from se_core.config import MixingConfig, SceneConfig
from se_core.data import effects
from se_core.data.effects import Dice, decibels, rms
from se_core.data.mixing import HIGH_SNR_DB
from se_core.data.scenes.batches import Scenes
from se_core.data.scenes.layouts import layout_of

SOURCE_SPREAD_DB = 10  # between the loudest and the quietest of several noises or talkers
LONGEST_LAG = 0.25  # seconds


class SceneMixer:
    """Mixes one batch."""

    def __init__(self, batch: Scenes, config: MixingConfig, scene: SceneConfig) -> None:
        self.batch, self.config, self.scene, self.layout = batch, config, scene, layout_of(scene)
        self.dice = Dice(batch.seed, batch.target.signals)
        self.hertz = effects.frequencies(batch.target.signals[:, : batch.length])

    def mix(self) -> tuple[Tensor, Tensor]:
        """Return clean (batch, references, samples) and noisy (batch, microphones, samples)."""
        batch, config, scene, dice = self.batch, self.config, self.scene, self.dice
        references = self.layout.references
        dry = self._altered(
            batch.target.signals, effects.SPEECH_SPEEDS, config.late_start_share, 6, 0.4, dice
        )
        speech = self._heard(dry[:, None], batch.target.responses)
        if self.layout.wants_direct:
            clean = self._heard(dry[:, None], batch.direct[:, :, references])
        else:
            clean = speech[:, references]
        noise = self._noise(dry)

        is_high = dice.chance(config.high_snr_share)
        snr_db = torch.where(is_high, dice.uniform(*HIGH_SNR_DB), dice.uniform(*config.snr_db))
        fate = dice.uniform(0, 1)
        has_noise, has_speech = fate >= config.clean_share, fate < 1 - config.noise_only_share
        level = has_noise * _level(clean)
        noisy = self._at_level(noise, level / decibels(snr_db))
        if len(clips := dice.pick(scene.talkers_share)):
            talkers_level = ~is_high * level / decibels(dice.uniform(*scene.sir_db))
            noisy[clips] += self._at_level(self._talkers(clips), talkers_level[clips])
        has_speech = has_speech[..., None]
        return self._record(clean * has_speech, noisy + speech * has_speech)

    def _at_level(self, sound: Tensor, level: Tensor) -> Tensor:
        return sound * (level / _level(sound[:, self.layout.references]))[..., None]

    def _altered(
        self,
        signals: Tensor,
        speeds: tuple[int, ...],
        late_share: float,
        equaliser_db: float,
        edges: float,
        dice: Dice,
    ) -> Tensor:
        """Spectra (signals, bins), each changed on its own. `edges` scales `band_edge_share`."""
        config = self.config
        signals = effects.change_speed(signals, self.batch.length, speeds, config.speed_share, dice)
        signals = effects.start_late(signals / rms(signals), late_share, dice)
        gains = effects.equaliser(self.hertz, equaliser_db, config.equaliser_share, dice)
        gains = gains * effects.band_edges(self.hertz, edges * config.band_edge_share, dice)
        return _spectra(signals) * gains

    def _noise(self, speech: Tensor) -> Tensor:
        config, scene, dice = self.config, self.scene, self.dice
        signals, responses = self.batch.noises
        each = Dice([*self.batch.seed, 1], signals)
        signals, white = signals.clone(), each.pick(config.white_noise_share)
        signals[white] = each.white_noise(len(white), signals.shape[-1])
        late_share = config.late_start_share / 2
        dry = self._altered(signals, effects.NOISE_SPEEDS, late_share, 12, 0.2, each)
        dry = dry.unflatten(0, (dice.batch, -1))

        # The joint spectrum of other clips' speech with random phases is a steady noise.
        voices = (speech.roll(1, 0) + speech.roll(2, 0) + speech.roll(3, 0)) / math.sqrt(3)
        shaped = voices * self._white(dice.batch)
        dry[:, 0] = torch.where(dice.chance(scene.speech_shaped_share), shaped, dry[:, 0])

        several = dice.uniform(2, scene.most_noises + 1).floor()
        counts = torch.where(dice.chance(config.second_noise_share), several, 1)
        noise = self._heard(_shared_out(dry, counts, scene.most_noises, dice), responses)
        # Far apart in time, the microphones' noises have nothing in common within a frame.
        clips = dice.pick(scene.uncorrelated_share)
        lags = dice.uniform(0, LONGEST_LAG, self.layout.microphones)[clips, :, None]
        phases = -2 * math.pi * lags * self.hertz
        noise[clips] *= torch.complex(phases.cos(), phases.sin())
        return noise

    def _talkers(self, clips: Tensor) -> Tensor:
        signals, responses = self.batch.talkers
        signals = signals.unflatten(0, (self.dice.batch, -1))[clips]
        dice = Dice([*self.batch.seed, 3], signals)
        fewest, most = self.scene.talkers
        counts = dice.uniform(fewest, most + 1).floor()
        dry = _shared_out(_spectra(signals / rms(signals)), counts, most, dice)
        return self._heard(dry, responses[clips])

    def _heard(self, dry: Tensor, responses: Tensor) -> Tensor:
        """The sum over the places of dry (batch, places, bins) through their responses."""
        paths = _spectra(responses, self.batch.length)
        heard = dry[:, 0, None] * paths[:, 0]
        for place in range(1, dry.shape[1]):
            heard.addcmul_(dry[:, place, None], paths[:, place])
        return heard

    def _white(self, *shape: int) -> Tensor:
        """Spectra (*shape, bins) with a mean square of 1."""
        parts = self.dice.white_noise(*shape, len(self.hertz), 2)
        return torch.view_as_complex(parts) * math.sqrt(0.5)

    def _record(self, clean: Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
        """What microphones add: their own responses and noise, band limits, offsets, a level."""
        config, scene, dice = self.config, self.scene, self.dice
        references, shape = self.layout.references, noisy.shape[:2]
        each = Dice([*self.batch.seed, 2], noisy.flatten(0, 1))
        error = decibels(each.uniform(-1, 1) * (0.7 * scene.gain_error_db))
        error = error * effects.equaliser(self.hertz, 0.3 * scene.gain_error_db, 1, each)
        error = error.unflatten(0, shape) ** dice.uniform(0, 1)[..., None]
        gains = error * effects.equaliser(self.hertz, 8, config.equaliser_share / 2, dice)[:, None]
        clean, noisy = clean * gains[:, references], noisy * gains

        hiss = _level(noisy) * decibels(dice.uniform(*scene.sensor_noise_db))
        noisy = noisy + hiss[..., None] * self._white(*shape)
        edges = effects.band_edges(self.hertz, config.band_edge_share, dice)[:, None]
        clean, noisy = (torch.fft.irfft(x * edges, self.batch.length) for x in (clean, noisy))

        level = rms(noisy[:, references]).mean(1)
        offsets = level * decibels(dice.uniform(-20, 12)) * dice.uniform(-1, 1, shape[1])
        noisy = noisy + (offsets * dice.chance(config.offset_share))[..., None]
        gain = (decibels(dice.uniform(*config.level_db)) / level)[..., None]
        return clean * gain, noisy * gain


def _shared_out(dry: Tensor, counts: Tensor, most: int, dice: Dice) -> Tensor:
    """What sounds at each place (batch, places, bins) when a clip has `counts` sources.

    Where there are more sources than places, some share a place and borrow other clips' sound.
    """
    places = dry.shape[1]
    result = torch.zeros_like(dry)
    for turn, first in enumerate(range(0, most, places)):
        is_on = torch.arange(first, first + places, device=dry.device) < counts
        gains = is_on * decibels(dice.uniform(-SOURCE_SPREAD_DB, 0, places))
        result += dry.roll(turn, 0) * gains[..., None]
    return result


def _spectra(signals: Tensor, length: int | None = None) -> Tensor:
    spectra: Tensor = torch.fft.rfft(signals, length)
    return spectra


def _level(spectra: Tensor) -> Tensor:
    """(batch, 1): the RMS over microphones and bins. An offset does not count."""
    powers = torch.view_as_real(spectra[..., 1:]).square()
    return (2 * powers.mean((1, 2, 3))).sqrt()[:, None] + 1e-9
