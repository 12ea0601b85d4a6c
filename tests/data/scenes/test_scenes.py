"""Stage 1 and the batches for several microphones."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from torch.utils.data import DataLoader

from se_core.config import TrainConfig, plain_mixing
from se_core.data import effects
from se_core.data.batches import Pools
from se_core.data.module import DataModule
from se_core.data.prepare import prepare_data
from se_core.data.scenes import bank
from se_core.data.scenes.batches import SceneBatches
from se_core.data.scenes.conditions import SETS
from se_core.data.scenes.mixing import SceneMixer
from se_core.data.scenes.rendering import Dry, render
from se_core.data.shards import Index, Store
from se_core.errors import UserError
from se_core.stages.settings import load_config
from tests.corpus import ROOT, hiss, voice, write
from tests.data import miniatures

TINY = [
    "data.simulated_rooms=3",
    "data.test_clips=1",
    "data.more_test_clips=1",
    "data.test_seconds=0.5",
    "data.scene.positions=2",
]
TRAIN = TrainConfig(batch=6, clip_seconds=1)


def settings(recipe, *overrides):
    return load_config(ROOT / "recipes" / recipe, ["smoke"], overrides).data


def write_response(path, seed, channels=8, rate=16_000):
    """A direct sound 70 ms into the file, one sample later at each microphone, and a tail."""
    response = np.zeros((rate // 2, channels))
    onset = round(0.07 * rate)
    tail = np.random.default_rng(seed).normal(0, 0.01, (rate // 4, channels))
    response[onset + rate // 100 :][: len(tail)] = tail * np.linspace(1, 0, len(tail))[:, None]
    response[onset + np.arange(channels), np.arange(channels)] = 0.8
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, response, rate)


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    for seed, name in enumerate(["hall_near", "hall_far", "SimRoom1_near", "simroom1_far"]):
        write_response(folder / f"{name}.flac", seed)
    write_response(folder / "test" / "attic.wav", 5, rate=48_000)
    write_response(folder / "mono.wav", 6, channels=1)
    return folder


@pytest.fixture(scope="module")
def prepared(corpus, rooms, tmp_path_factory):
    found = {}
    for recipe in ("cloudboost", "tango"):
        data = settings(recipe, *corpus, *TINY, f"data.responses={rooms}")
        prepare_data(data, folder := tmp_path_factory.mktemp(recipe))
        found[recipe] = data, folder
    return found


def batches_of(data, folder, train=TRAIN, device="cpu"):
    index = Index.read(folder / "index.json")
    pools = Pools(Store(folder / "shards"), index, "train", train, device=device)
    return SceneBatches(pools, data.scene)


def decibels(signal, other):
    return 20 * np.log10(np.std(signal, axis=(-1, -2)) / np.std(other, axis=(-1, -2)))


@pytest.mark.parametrize(
    ("recipe", "channels", "more"),
    [("cloudboost", (1, 8), ["challenging", "measured", "moving"]), ("tango", (2, 4), ["hard"])],
)
def test_every_set_has_the_layouts_channels(prepared, recipe, channels, more):
    _, folder = prepared[recipe]
    assert sorted(path.name for path in folder.glob("more_tests/*")) == more
    for name in ["valid", "test", *(f"more_tests/{name}" for name in more)]:
        files = [soundfile.info(folder / name / side / "0000.wav") for side in ("clean", "noisy")]
        assert [(file.channels, file.frames) for file in files] == [(n, 8000) for n in channels]


@pytest.mark.parametrize("recipe", ["cloudboost", "tango"])
def test_a_batch_depends_only_on_its_number(prepared, recipe):
    data, folder = prepared[recipe]
    in_order = list(DataModule(folder, data, TRAIN).noisy_clips(3))
    _, alone = SceneMixer(batches_of(data, folder)[2], data.mixing, data.scene).mix()
    assert torch.equal(alone, in_order[2])
    assert not torch.equal(alone, in_order[1])
    assert all(batch.isfinite().all() for batch in in_order)


@pytest.mark.parametrize("recipe", ["cloudboost", "tango"])
def test_mixing_is_the_convolution_at_the_snr_and_level_asked_for(prepared, recipe):
    data, folder = prepared[recipe]
    scene = replace(data.scene, gain_error_db=0, sensor_noise_db=(-200, -200), talkers_share=0)
    mixing = replace(plain_mixing(), snr_db=(3, 3), level_db=(-20, -20))
    batch = batches_of(data, folder)[0]
    clean, noisy = (x.numpy() for x in SceneMixer(batch, mixing, scene).mix())

    def in_a_loop(responses):
        twice = np.tile(batch.target.signals[:, None, :16_000], 2)
        return scipy.signal.fftconvolve(twice, responses[:, 0], axes=-1)[..., 16_000:32_000]

    references = [0] if recipe == "cloudboost" else [0, 2]
    speech = in_a_loop(batch.target.responses.numpy())[:, references]
    wanted = in_a_loop(batch.direct.numpy())[:, :1] if recipe == "cloudboost" else speech
    gain = 10 ** (decibels(clean, wanted) / 20)[:, None, None]
    assert decibels(clean, clean - gain * wanted).min() > 60
    np.testing.assert_allclose(decibels(clean, noisy[:, references] - gain * speech), 3, atol=0.05)
    levels = effects.rms(torch.from_numpy(noisy[:, references])).mean(1)
    np.testing.assert_allclose(levels, 0.1, rtol=1e-3)


def test_other_talkers_come_at_their_ratio_in_their_share_of_the_clips(prepared):
    data, folder = prepared["tango"]
    scene = replace(data.scene, talkers_share=0.5, sir_db=(7, 7), sensor_noise_db=(-200, -200))
    scene = replace(scene, gain_error_db=0)
    mixing = replace(plain_mixing(), snr_db=(60, 60))
    clean, noisy = (x.numpy() for x in SceneMixer(batches_of(data, folder)[0], mixing, scene).mix())
    ratios = np.sort(decibels(clean, noisy[:, ::2] - clean))
    np.testing.assert_allclose(ratios, [7, 7, 7, 60, 60, 60], atol=0.1)


def test_mixing_never_reads_a_value_back_from_the_device(prepared, monkeypatch):
    """Tensors on the meta device have no values, so waiting for one raises."""
    data, folder = prepared["cloudboost"]
    monkeypatch.setattr(effects.Dice, "white_noise", lambda _, *x: torch.empty(x, device="meta"))
    batch = batches_of(data, folder, device="meta")[0]
    _, noisy = SceneMixer(batch, data.mixing, data.scene).mix()
    assert (noisy.device.type, noisy.shape) == ("meta", (6, 8, 16_000))


def test_the_target_passes_through_all_that_the_microphones_do(prepared):
    data, folder = prepared["tango"]
    scene = replace(data.scene, gain_error_db=6, sensor_noise_db=(-200, -200))
    shares = {"clean_share": 1, "noise_only_share": 0, "offset_share": 0, "band_edge_share": 1}
    clean, noisy = SceneMixer(
        batches_of(data, folder)[0], replace(data.mixing, **shares), scene
    ).mix()
    torch.testing.assert_close(clean, noisy[:, ::2])


def test_a_turned_target_keeps_its_own_direct_path(prepared):
    data, folder = prepared["cloudboost"]
    data = replace(data, scene=replace(data.scene, measured_share=1))
    batch = batches_of(data, folder, replace(TRAIN, batch=16))[0]
    arrivals = batch.direct[:, 0].argmax(-1)
    assert torch.equal(arrivals, batch.target.responses[:, 0].argmax(-1))
    assert (arrivals.sort().values == 40 + torch.arange(8)).all()
    assert len(arrivals.unique(dim=0)) > 4
    assert not batch.direct[..., 80:].any()


def test_test_rooms_are_never_trained_on(prepared):
    _, folder = prepared["cloudboost"]
    store, index = Store(folder / "shards"), Index.read(folder / "index.json")
    names = {
        split: {
            x.name for shard in index.select("measured", split) for x in store.read_shard(shard)
        }
        for split in ("train", "test")
    }
    assert names["train"] == {"hall_near.flac", "hall_far.flac"}
    assert names["test"] == {"SimRoom1_near.flac", "simroom1_far.flac", "test/attic.wav"}


def test_the_reverb_challenges_rooms_as_openslr_28_names_them(corpus, tmp_path):
    folder = tmp_path / "real_rirs_isotropic_noises"
    names = ["simroom1_far_angla", "largeroom1_far_angla", "largeroom1_near_anglb"]
    for seed, name in enumerate(names):
        write_response(folder / f"RVB2014_type1_rir_{name}.wav", seed)
    noise = np.stack([hiss(seed) for seed in range(8)], axis=1)
    soundfile.write(folder / "RVB2014_type1_noise_largeroom1_1.wav", noise, 16_000)
    overrides = [*corpus, *TINY, f"data.responses={folder}", "data.more_test_clips=0"]
    prepare_data(settings("cloudboost", *overrides), tmp_path)
    shards = [x for x in Index.read(tmp_path / "index.json").shards if x.kind == "measured"]
    assert [(shard.split, shard.pieces) for shard in shards] == [("train", 2), ("test", 1)]
    assert "noise_largeroom1_1.wav does not die away" in (tmp_path / "skipped.txt").read_text()


def test_a_test_room_under_another_name_is_refused(corpus, rooms, tmp_path):
    copy = shutil.copytree(rooms, tmp_path / "rooms")
    shutil.copy(copy / "simroom1_far.flac", copy / "cellar.flac")
    with pytest.raises(UserError, match=r"in both .*cellar"):
        prepare_data(settings("cloudboost", *corpus, *TINY, f"data.responses={copy}"), tmp_path)


def test_the_bytes_are_the_same_however_the_work_is_split(prepared, tmp_path, monkeypatch):
    data, folder = prepared["tango"]
    for task in (1, 0):
        prepare_data(replace(data, tasks=2, task=task), tmp_path)
    monkeypatch.setattr(Store, "write_shard", None)  # gathering must not do the tasks' work again
    prepare_data(data, tmp_path)
    for path in [folder / "index.json", *folder.rglob("*.wav")]:
        assert (tmp_path / path.relative_to(folder)).read_bytes() == path.read_bytes()


@pytest.mark.slow
def test_worker_processes_make_the_same_files_and_batches(prepared, tmp_path):
    data, folder = prepared["cloudboost"]
    prepare_data(replace(data, workers=2), tmp_path)
    for path in [folder / "index.json", *folder.rglob("*.wav")]:
        assert (tmp_path / path.relative_to(folder)).read_bytes() == path.read_bytes()
    batches = batches_of(data, folder)
    (loaded,) = DataLoader(batches, batch_size=None, sampler=[3], num_workers=1)
    ours, theirs = (SceneMixer(x, data.mixing, data.scene).mix() for x in (batches[3], loaded))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("recipe", "microphones"), [("cloudboost", 8), ("tango", 4)])
def test_the_paper_config_on_a_miniature_of_its_corpora(recipe, microphones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    miniatures.write_dns_2020(tmp_path / "corpora/dns")
    miniatures.write_librispeech(tmp_path / "corpora/LibriSpeech")
    miniatures.write_binaurec(tmp_path / "corpora/BinauRec")
    for number in range(3):
        write(tmp_path / f"corpora/disco_noises/fan/{number}.wav", hiss)
    smaller = [*TINY[:4], "data.valid_clips=1", "data.workers=1", "train.batch=1"]
    config = load_config(ROOT / "recipes" / recipe, ["paper"], smaller)
    prepare_data(config.data, tmp_path / "data")
    noisy = next(DataModule(tmp_path / "data", config.data, config.train).noisy_clips(1))
    assert noisy.shape == (1, microphones, round(config.train.clip_seconds * 16_000))
    assert noisy.isfinite().all()


def test_an_array_of_ones_own(corpus, tmp_path):
    own = "data.scene.microphones=[[1,0,0],[1.04,0,0],[1.1,0.03,0.02]]"
    data = settings("cloudboost", *corpus, *TINY, own, "data.more_test_clips=0")
    prepare_data(data, tmp_path)
    assert soundfile.info(tmp_path / "test/noisy/0000.wav").channels == 3
    assert next(DataModule(tmp_path, data, TRAIN).noisy_clips(1)).shape == (6, 3, 16_000)


def test_the_paper_like_scenes_have_the_noise_on_the_right_at_three_snrs():
    dry = Dry(*(np.float32(x) for x in ([hiss(0, 1)], [hiss(1, 1)], np.zeros((0, 16_000)))))
    ratios = []
    for number in (0, 4, 2):
        clean, noisy = render(SETS["head"]["test"], number, dry, None, np.random.default_rng(1))
        ratios.append(20 * np.log10(clean.std(0) / (noisy[:, ::2] - clean).std(0)))
    np.testing.assert_allclose(np.diff(ratios, axis=0), 5, atol=0.05)
    left, right = ratios[1]
    assert left > right + 2
    assert abs(left + right) / 2 < 2.5


def test_a_moving_scene_changes_the_delay_across_the_array():
    sound = np.float32([hiss(0, 2)])
    conditions = replace(SETS["array"]["moving"], snr_db=(60, 60), target_turns=0)
    conditions = replace(conditions, scene=replace(conditions.scene, absorption=(1.0, 1.0)))
    dry = Dry(sound, np.float32([voice(1, 2)]), sound[:0])
    _, noisy = render(conditions, 0, dry, None, np.random.default_rng(0))

    def direction(part):
        spectra = np.fft.rfft(part, axis=0)[100:160]  # 400 to 640 Hz, where phases do not wrap
        across = np.angle((spectra[:, [0, 2]] * spectra[:, [4, 6]].conj()).sum(0))
        return across[0] + 1j * across[1]

    turned = abs(np.angle(direction(noisy[-4000:]) / direction(noisy[:4000]), deg=True))
    assert 1.75 * 15 - 3 < turned < 1.75 * 30 + 3


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.scene.layout=ring", "Choose from array, head"),
        ("data.scene.microphones=[[0,0,0],[5,0,0]]", "5 m apart"),
        ("data.scene.microphones=[[0,0,0],[0,0,0]]", "0 m apart"),
        ("data.scene.microphones=[[0,0],[0.1,0]]", r"Give \[x, y, z\]"),
        ("data.scene.rt60=[0.6,0.2]", r"Write \[lowest, highest\]"),
        ("data.scene.tail_share=50", "from 0 to 1"),
        ("data.scene.sofa=head.sofa", "does not go with the layout array"),
        ("data.fixed_mixtures=10", "mixed on the fly"),
    ],
)
def test_settings_that_cannot_work_are_refused(override, message):
    with pytest.raises(UserError, match=message):
        settings("cloudboost", override)


def test_a_target_that_fits_in_no_room_is_refused():
    scene = settings("cloudboost", "data.scene.target_distance=[30,40]").scene
    with pytest.raises(UserError, match="do not fit in rooms"):
        bank.simulate_scene(scene, (0,))
