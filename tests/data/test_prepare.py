"""Stage 1 on real files."""

import io
import json
import shutil

import numpy as np
import pytest
import soundfile
import webdataset

from se_core.config import TrainConfig
from se_core.data import sharding, shards
from se_core.data.batches import Batches, Pairs, Pools
from se_core.data.shards import Index, Store
from se_core.errors import UserError
from tests.corpus import hiss, run_stage, voice, write, write_corpus

SMALL_SHARDS = "data.shard_minutes=0.1"


def contents(exp):
    files = [path for path in (exp / "data").rglob("*.*") if path.parent.name != "receipts"]
    return {path.relative_to(exp): path.read_bytes() for path in files}


def opened(exp):
    return Store(exp / "data/shards"), Index.read(exp / "data/index.json")


@pytest.fixture(scope="module")
def prepared(corpus, tmp_path_factory):
    exp = tmp_path_factory.mktemp("prepared")
    run_stage(1, exp, [*corpus, SMALL_SHARDS, "data.simulated_rooms=2"])
    return exp


def test_the_stock_library_reads_the_shards(prepared, corpus):
    _, index = opened(prepared)
    listed = [shard for shard in index.shards if shard.kind == "speech"]
    urls = [str(prepared / "data/shards" / shard.file) for shard in listed]
    samples = list(webdataset.WebDataset(urls, shardshuffle=False))
    assert len(samples) == sum(shard.pieces for shard in listed) == 24

    stored, rate = soundfile.read(io.BytesIO(samples[0]["wav"]))
    folder = corpus[0].partition("=")[2]
    original, _ = soundfile.read(f"{folder}/{json.loads(samples[0]['json'])['name']}")
    assert rate == 16_000
    np.testing.assert_allclose(stored, original / np.abs(original).max(), atol=1e-4)


def test_the_bytes_are_the_same_however_the_work_is_split(prepared, corpus, tmp_path, monkeypatch):
    settings = [*corpus, SMALL_SHARDS, "data.simulated_rooms=2"]
    for task in (2, 0, 1):
        run_stage(1, tmp_path, [*settings, "data.tasks=3", f"data.task={task}"])
    assert not (tmp_path / "data/index.json").exists()

    monkeypatch.delattr(sharding, "read_pieces")  # gathering must not do the tasks' work again
    run_stage(1, tmp_path, settings)
    assert contents(tmp_path) == contents(prepared)


def test_a_cut_or_changed_shard_is_named_and_can_be_made_again(corpus, tmp_path):
    run_stage(1, tmp_path, corpus)
    store, index = opened(tmp_path)
    path = tmp_path / "data/shards" / index.shards[0].file
    whole = path.read_bytes()
    for damaged in (whole[: 50 * 1024], whole[:9000] + b"\xff\x7e" + whole[9002:]):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match=path.name):
            store.read_shard(index.shards[0])

    path.unlink()
    run_stage(1, tmp_path, corpus)
    assert path.read_bytes() == whole


def test_a_read_is_retried(prepared, monkeypatch):
    store, index = opened(prepared)
    failures, read = [ConnectionError(), TimeoutError()], store.files.cat_file

    def flaky(path):
        if failures:
            raise failures.pop()
        return read(path)

    monkeypatch.setattr(shards, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr(store.files, "cat_file", flaky)
    assert len(store.read_shard(index.shards[0])) == index.shards[0].pieces
    failures += [ConnectionError("gone")] * 3
    with pytest.raises(UserError, match="gone"):
        store.read_shard(index.shards[0])


def test_a_newer_index_is_refused(tmp_path):
    (tmp_path / "index.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="format version 2"):
        Index.read(tmp_path / "index.json")


def test_bad_files_are_skipped_with_their_reasons_up_to_a_limit(tmp_path):
    settings, folder = write_corpus(tmp_path), tmp_path / "speech" / "speaker0"
    (folder / "empty.wav").touch()
    (folder / "pointer.wav").write_text("version https://git-lfs.github.com/spec/v1\n")
    (folder / "text.wav").write_text("not audio at all, " * 9)
    soundfile.write(folder / "quiet.wav", np.zeros(16_000), 16_000)
    with pytest.raises(UserError, match="more than 5%"):
        run_stage(1, tmp_path / "exp", settings)

    for take in range(50):
        write(tmp_path / "speech" / "many" / f"{take}.wav", seconds=0.2)
    run_stage(1, tmp_path / "exp", settings)
    reasons = sorted((tmp_path / "exp/data/skipped.txt").read_text().splitlines())
    expected = ["empty.wav is empty", "pointer.wav is a Git LFS", "quiet.wav is silent", "text.wav"]
    assert all(part in reason for part, reason in zip(expected, reasons, strict=True))


def test_a_copy_in_another_split_is_refused(tmp_path):
    settings = write_corpus(tmp_path)
    (tmp_path / "noise/test").mkdir()
    shutil.copy(tmp_path / "noise/kind0/0.flac", tmp_path / "noise/test/renamed.flac")
    with pytest.raises(UserError, match=r"kind0/0\.flac.*renamed\.flac"):
        run_stage(1, tmp_path / "exp", settings)


def test_copies_that_our_own_cut_would_part_do_no_harm(tmp_path):
    settings = write_corpus(tmp_path)
    for speaker in range(1, 8):
        shutil.copy(tmp_path / "speech/speaker0/0.wav", tmp_path / f"speech/speaker{speaker}/9.wav")
    run_stage(1, tmp_path / "exp", settings)
    store, index = opened(tmp_path / "exp")
    sounds = [
        {piece.samples.tobytes() for piece in store.read_shard(*index.select("speech", split))}
        for split in ("train", "valid", "test")
    ]
    assert len(set.union(*sounds)) == sum(map(len, sounds)) == 24


def test_a_misspelt_model_is_refused_before_any_work(corpus, tmp_path):
    with pytest.raises(UserError, match="fusion_width"):
        run_stage(1, tmp_path, [*corpus, "train.model.fusion_widht=3"])
    assert not (tmp_path / "data").exists()


def test_other_rates_and_long_files_become_short_pieces_at_16_khz(tmp_path):
    settings = write_corpus(tmp_path)
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(70 * 44_100) / 44_100)
    soundfile.write(tmp_path / "noise/kind0/long.v1.5.wav", np.stack([tone, 0 * tone], 1), 44_100)
    run_stage(1, tmp_path / "exp", settings)
    store, index = opened(tmp_path / "exp")
    pieces = [piece for shard in index.shards for piece in store.read_shard(shard)]
    long = [piece.samples for piece in pieces if piece.name == "kind0/long.v1.5.wav"]
    assert (len(long), sum(map(len, long))) == (3, 70 * 16_000)
    assert np.abs(np.fft.rfft(long[1][:16_000])).argmax() == 1000


def test_fixed_mixtures_replace_mixing_on_the_fly(corpus, tmp_path):
    run_stage(1, tmp_path, [*corpus, SMALL_SHARDS, "data.fixed_mixtures=9", "data.fixed_seconds=1"])
    store, index = opened(tmp_path)
    assert [shard.pieces for shard in index.select("pair", "train")] == [6, 3]
    batches = Batches(Pools(store, index, "train", TrainConfig(batch=200, clip_seconds=1)))
    assert isinstance(batches[0], Pairs)
    assert len(batches[0].noisy.unique(dim=0)) == 9


def test_paired_folders_keep_their_pairs_aligned(tmp_path):
    for speaker in range(226, 231):
        clean = voice(speaker, 1, 48_000)
        for side, samples in {"clean": clean, "noisy": clean + hiss(speaker, 1, 48_000)}.items():
            (tmp_path / side).mkdir(exist_ok=True)
            soundfile.write(tmp_path / side / f"p{speaker}_001.wav", samples, 48_000)
    sides = [f"data.{side}={tmp_path / side}" for side in ("clean", "noisy")]
    run_stage(1, tmp_path / "exp", [*sides, "data.workers=1"])

    store, index = opened(tmp_path / "exp")
    assert [shard.pieces for shard in index.shards] == [3, 1, 1]
    batch = Batches(Pools(store, index, "train", TrainConfig(batch=4, clip_seconds=0.5)))[0]
    # A third of the hiss's band is left at 16 kHz.
    assert (batch.noisy - batch.clean).std() == pytest.approx(0.05 / 3**0.5, rel=0.1)
    assert len(list((tmp_path / "exp/data/test/noisy").iterdir())) == 1
