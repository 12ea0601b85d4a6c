"""Speech, noise and a room become a noisy clip and its target."""

import torch
import torchaudio.functional
from torch import Tensor

from se_core.config import MixingConfig
from se_core.data import effects
from se_core.data.batches import Pairs, Sources
from se_core.data.effects import Dice, decibels, rms
from se_core.model_file import RATE

EARLY_SAMPLES = RATE // 10  # reflections this early help the listener, so the target keeps them
HIGH_SNR_DB = (20, 45)


def mix(batch: Sources | Pairs, config: MixingConfig) -> tuple[Tensor, Tensor]:
    """Return (clean, noisy), each (batch, samples). Ready-made pairs only get a new microphone."""
    if isinstance(batch, Pairs):
        return _record(batch.clean, batch.noisy, config, Dice(batch.seed, batch.clean))

    dice = Dice(batch.seed, batch.speech)
    clean, speech = _reverberate(_speech(batch, config, dice), batch.response, config, dice)
    noise = _noise(batch, config, dice)

    is_high = dice.chance(config.high_snr_share)
    snr_db = torch.where(is_high, dice.uniform(*HIGH_SNR_DB), dice.uniform(*config.snr_db))
    noise = noise * (rms(speech) / rms(noise) / decibels(snr_db))
    fate = dice.uniform(0, 1)
    has_noise, has_speech = fate >= config.clean_share, fate < 1 - config.noise_only_share
    return _record(clean * has_speech, speech * has_speech + noise * has_noise, config, dice)


def _speech(batch: Sources, config: MixingConfig, dice: Dice) -> Tensor:
    speeds = effects.SPEECH_SPEEDS
    speech = effects.change_speed(batch.speech, batch.length, speeds, config.speed_share, dice)
    speech = effects.start_late(speech, config.late_start_share, dice)
    hertz = effects.frequencies(speech)
    colour = effects.equaliser(hertz, 6, config.equaliser_share, dice)
    edges = effects.band_edges(hertz, 0.4 * config.band_edge_share, dice)
    return effects.apply_gains(speech, colour * edges)


def _noise(batch: Sources, config: MixingConfig, dice: Dice) -> Tensor:
    first, second = batch.noises.unbind(1)
    first = first / rms(first)
    white = dice.pick(config.white_noise_share)
    first[white] = dice.white_noise(len(white), first.shape[-1])
    second_gain = decibels(dice.uniform(-12, 0)) * dice.chance(config.second_noise_share)
    noise = first + second * (second_gain / rms(second))

    speeds = effects.NOISE_SPEEDS
    noise = effects.change_speed(noise, batch.length, speeds, config.speed_share, dice)
    noise = effects.start_late(noise, config.late_start_share / 2, dice)
    hertz = effects.frequencies(noise)
    colour = effects.equaliser(hertz, 12, config.equaliser_share, dice)
    edges = effects.band_edges(hertz, 0.2 * config.band_edge_share, dice)
    return effects.apply_gains(noise, colour * edges)


def _reverberate(
    dry: Tensor, response: Tensor, config: MixingConfig, dice: Dice
) -> tuple[Tensor, Tensor]:
    """Return the speech with its early reflections, and with all of them."""
    early, full = dry.clone(), dry.clone()
    if len(clips := dice.pick(config.reverb_share)):
        responses = response[clips, None].repeat(1, 2, 1)
        responses[:, 0, EARLY_SAMPLES:] = 0
        wet = torchaudio.functional.fftconvolve(dry[clips, None], responses)
        early[clips], full[clips] = wet[..., : dry.shape[-1]].unbind(1)
    return early, full


def _record(
    clean: Tensor, noisy: Tensor, config: MixingConfig, dice: Dice
) -> tuple[Tensor, Tensor]:
    """What the recording chain does to speech and noise alike: band limits, an offset, a level."""
    edges = effects.band_edges(effects.frequencies(noisy), config.band_edge_share, dice)
    clean, noisy = effects.apply_gains(clean, edges), effects.apply_gains(noisy, edges)

    level = rms(noisy)
    offset = level * decibels(dice.uniform(-20, 12)) * dice.uniform(-1, 1).sign()
    noisy = noisy + offset * dice.chance(config.offset_share)
    # Loud clips may pass full scale, as float audio does. Turned down, none would be loud.
    gain = decibels(dice.uniform(*config.level_db)) / level
    return clean * gain, noisy * gain
