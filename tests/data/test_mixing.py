from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import torch

from se_core.config import MixingConfig, plain_mixing
from se_core.data.batches import Sources
from se_core.data.mixing import mix
from se_core.data.pieces import Piece
from se_core.data.pool import Pool
from se_core.data.shards import Store
from tests.corpus import echo

LENGTH = 8000


def sources(batch, seed=0):
    generator = torch.Generator().manual_seed(seed)
    speech = torch.randn(batch, 2 * LENGTH, generator=generator)
    noises = torch.randn(batch, 2, 2 * LENGTH, generator=generator)
    response = torch.tensor(echo(0)[20:], dtype=torch.float32).expand(batch, -1)
    return Sources([seed], LENGTH, speech, noises, response)


def level_db(x):
    return 20 * x.std(-1).log10()


def test_the_snr_and_the_level_are_as_set():
    config = replace(plain_mixing(), snr_db=(7, 7), level_db=(-30, -30))
    clean, noisy = mix(sources(4), config)
    torch.testing.assert_close(level_db(noisy), torch.full((4,), -30.0), atol=0.01, rtol=0)
    snr = level_db(clean) - level_db(noisy - clean)
    torch.testing.assert_close(snr, torch.full((4,), 7.0), atol=0.01, rtol=0)


def test_the_target_keeps_the_first_100_ms_of_the_room():
    batch = sources(1)
    clean, noisy = mix(batch, replace(plain_mixing(), reverb_share=1, clean_share=1))
    dry, response = batch.speech[0, :LENGTH].numpy(), batch.response[0].numpy()
    early, full = (
        scipy.signal.convolve(dry, part)[:LENGTH] for part in (response[:1600], response)
    )
    gain = noisy.std().item() / full.std()
    np.testing.assert_allclose(noisy[0], gain * full, atol=1e-4)
    np.testing.assert_allclose(clean[0], gain * early, atol=1e-4)


def test_the_defaults_cover_what_a_model_must_meet():
    clean, noisy = mix(sources(400), MixingConfig())
    assert -45.01 < level_db(noisy).min() < -44
    assert -10.5 < level_db(noisy).max() < -9.99
    assert 2 <= (clean == 0).all(1).sum() <= 20  # noise alone
    assert 3 <= (clean == noisy).all(1).sum() <= 30  # speech alone

    power = torch.fft.rfft(noisy).abs().square()  # bins of 2 Hz
    top_db = 10 * (power[:, 3980:].mean(1) / power[:, 1000:1500].mean(1)).log10()
    assert 0.35 < (top_db < -20).float().mean() < 0.65  # a gap below 8 kHz, as after resampling


def test_the_seed_alone_decides():
    first = mix(sources(8), MixingConfig())
    torch.manual_seed(99)
    torch.testing.assert_close(mix(sources(8), MixingConfig()), first, atol=0, rtol=0)
    assert not torch.equal(mix(sources(8)._replace(seed=[1]), MixingConfig())[1], first[1])


def test_silent_sources_give_finite_clips():
    batch = sources(50)
    batch.speech[:30], batch.noises[20:] = 0, 0
    assert all(side.isfinite().all() for side in mix(batch, MixingConfig()))


def shards_of(folder, groups, per_shard):
    """A store with a piece of one second for each entry of `groups`."""
    store, ramp = Store(folder), np.linspace(-1, 1, 16_000, dtype=np.float32)
    pieces = [Piece.as_it_is(str(number), group, ramp) for number, group in enumerate(groups)]
    starts = range(0, len(pieces), per_shard)
    return store, [
        store.write_shard("speech", "train", x, pieces[x : x + per_shard]) for x in starts
    ]


def test_windows_stay_within_the_pool_and_go_through_every_shard(tmp_path):
    pool = Pool(*shards_of(tmp_path, "a" * 24, per_shard=2), hours=6.1 / 3600, balance=0, seed=0)
    windows = []
    for window in range(8):
        pool.move_to(window)
        windows.append({piece.name for piece in pool.pieces})
    assert {len(names) for names in windows} == {6}
    assert len(set().union(*windows[:4])) == len(set().union(*windows[4:])) == 24
    assert windows[:4] != windows[4:]


@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_balance_lifts_a_speaker_with_little_audio(balance, share, tmp_path):
    pool, rng = (
        Pool(*shards_of(tmp_path, "a" * 9 + "b", 5), 1, balance, 0),
        np.random.default_rng(0),
    )
    pool.move_to(0)
    drawn = Counter(pool.pieces[position].group for position in pool.draw(rng, 4000))
    assert drawn["b"] / 4000 == pytest.approx(share, abs=0.025)
