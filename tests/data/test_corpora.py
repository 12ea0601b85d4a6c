"""Miniatures of the public corpora's layouts."""

from dataclasses import replace

import pytest

from se_core.data.corpora import find_test_pairs, list_pairs, list_recordings
from se_core.data.splits import assign_splits
from se_core.errors import UserError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


LAYOUTS = {
    "speaker folders": {"ann/a.wav": ("ann", None), "bo/day 2/b.FLAC": ("bo", None)},
    "flat": {"a.wav": ("a.wav", None), "b.WAV": ("b.WAV", None)},
    "splits": {
        "train/ann/a.wav": ("ann", "train"),
        "Valid/bo/a.wav": ("bo", "valid"),
        "test/cy/a.wav": ("cy", "test"),
        "testers/a.wav": ("testers", None),
    },
    "a wrapper folder": {"wav48/ann/a.wav": ("ann", None), "wav48/bo/a.wav": ("bo", None)},
    "one plain folder": {"wavs/a.wav": ("wavs/a.wav", None), "wavs/b.wav": ("wavs/b.wav", None)},
    "TIMIT": {
        "TRAIN/DR1/FCJF0/SA1.WAV": ("FCJF0", "train"),
        "TEST/DR1/FAKS0/SA1.WAV": ("FAKS0", "test"),
    },
    "ESPnet": {
        "train_clean_100/a/1.wav": ("a", "train"),
        "test_clean/b/1.wav": ("b", "test"),
        "eval/c/1.wav": ("c", "test"),
    },
    "DNS": {
        "book_00000_chp_0009_reader_06709_0.wav": ("reader_06709", None),
        "book_00007_chp_0001_reader_06709_12.wav": ("reader_06709", None),
    },
    "LibriSpeech": {
        "LibriSpeech/train-clean-100/19/198/19-198-0001.flac": ("19", "train"),
        "LibriSpeech/dev-clean/84/121123/84-121123-0000.flac": ("84", "valid"),
        "LibriSpeech/test-other/367/130732/367-130732-0000.flac": ("367", "test"),
    },
    "VoiceBank": {
        "clean_trainset_28spk_wav/p226_001.wav": ("p226", "train"),
        "clean_testset_wav/p232_001.wav": ("p232", "test"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_speakers_and_splits_are_read_from_the_layout(layout, tmp_path):
    touch(tmp_path, *LAYOUTS[layout], "README.txt", "._a.wav")
    found = list_recordings("speech", [tmp_path])
    assert {item.name: (item.unit, item.split) for item in found} == LAYOUTS[layout]


def test_noise_is_split_by_recording_and_balanced_by_kind(tmp_path):
    touch(tmp_path, "train/rain/1.wav", "test/rain/1.wav")
    found = list_recordings("noise", [tmp_path])
    assert len({item.unit for item in found}) == 2
    assert {item.group for item in found} == {"rain"}


def test_demands_microphones_are_one_recording(tmp_path):
    touch(tmp_path, "DKITCHEN/ch01.wav", "DKITCHEN/ch02.wav", "TBUS/ch01.wav")
    assert {item.unit for item in list_recordings("noise", [tmp_path])} == {"DKITCHEN", "TBUS"}


def test_dns_pairs_match_by_file_id(tmp_path):
    touch(tmp_path / "clean", "clean_fileid_5.wav", "clean_fileid_57.wav", "clean_fileid_9.wav")
    touch(tmp_path / "noisy", "z_snr3_tl-25_fileid_5.wav", "clnsp267_wind_snr3_fileid_57.wav")
    pairs, unpaired = list_pairs(*([side] for side in find_test_pairs(tmp_path)))
    assert [[path.name[:3] for path in pair.paths] for pair in pairs] == [
        ["cle", "z_s"],
        ["cle", "cln"],
    ]
    assert [path.name for path in unpaired] == ["clean_fileid_9.wav"]


def test_voicebanks_test_folders_are_found_beside_its_training_folders(tmp_path):
    sets = ("trainset_28spk_wav", "testset_wav")
    touch(
        tmp_path, *(f"{side}_{name}/p232_001.wav" for side in ("clean", "noisy") for name in sets)
    )
    names = [folder.name for folder in find_test_pairs(tmp_path)]
    assert names == ["clean_testset_wav", "noisy_testset_wav"]
    with pytest.raises(UserError, match="p232_001"):
        find_test_pairs(tmp_path / "clean_testset_wav")


def test_a_kaldi_list_as_windows_saves_it(tmp_path):
    touch(tmp_path, "audio/my take.wav")
    listing = f"one audio/my take.wav\r\n\r\ntwo\t{tmp_path}/b.wav  \r\n"
    (tmp_path / "wav.scp").write_bytes(listing.encode("utf-8-sig"))
    (tmp_path / "utt2spk").write_text("one ann\ntwo bo\n")
    found = [(item.unit, item.paths[0]) for item in list_recordings("speech", [tmp_path])]
    assert found == [("ann", tmp_path / "audio/my take.wav"), ("bo", tmp_path / "b.wav")]


@pytest.mark.parametrize(
    ("listing", "message"),
    [("a touch {}/ran |", "never run"), ("a x.wav\nb", "line 2"), ("a x.wav\na y.wav", "twice")],
)
def test_a_bad_kaldi_list_is_refused(listing, message, tmp_path):
    (tmp_path / "wav.scp").write_text(listing.format(tmp_path))
    with pytest.raises(UserError, match=message):
        list_recordings("speech", [tmp_path / "wav.scp"])
    assert not (tmp_path / "ran").exists()


def splits_of(root, share=0.1, seed=0):
    recordings = [replace(item, seconds=10) for item in list_recordings("speech", [root])]
    found = {"train": set(), "valid": set(), "test": set()}
    for item in assign_splits(recordings, share, seed):
        found[item.split].add(item.unit)
    return found


def test_missing_splits_are_cut_by_speaker(tmp_path):
    touch(tmp_path, *(f"s{speaker}/{take}.wav" for speaker in range(40) for take in range(2)))
    found = splits_of(tmp_path)
    assert [len(speakers) for speakers in found.values()] == [32, 4, 4]
    assert found == splits_of(tmp_path) != splits_of(tmp_path, seed=1)


def test_validation_is_cut_from_train_and_never_from_test(tmp_path):
    touch(tmp_path, "train/a/1.wav", "train/b/1.wav", "test/c/1.wav", "test/d/1.wav")
    found = splits_of(tmp_path)
    assert (len(found["valid"]), found["test"]) == (1, {"c", "d"})


def test_a_speaker_in_two_splits_is_refused(tmp_path):
    touch(tmp_path, "train/a/1.wav", "train/b/1.wav", "test/a/2.wav")
    with pytest.raises(UserError, match=r"recording a is in both test .* and train"):
        splits_of(tmp_path)


def test_one_speaker_is_too_few(tmp_path):
    touch(tmp_path, "me/1.wav", "me/2.wav", "me/3.wav")
    with pytest.raises(UserError, match="each speaker a folder"):
        splits_of(tmp_path)
