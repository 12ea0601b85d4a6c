import pytest

from se_core.errors import UserError
from se_core.scoring.pairing import pair_folders


def pair(root, *listings):
    """The groups and the unpaired files, as text, of folders named 0, 1, ..."""
    folders = [root / str(index) for index in range(len(listings))]
    for folder, names in zip(folders, listings, strict=True):
        folder.mkdir()
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).touch()
    pairing = pair_folders(folders)

    def text(paths):
        return [path.relative_to(root).as_posix() for path in paths]

    return [text(group) for group in pairing.groups.values()], text(pairing.unpaired)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("p232_001.wav", "p232_001.flac"),
        ("Take 1.WAV", "take 1.mp3"),
        ("caf\u00e9.wav", "cafe\u0301.wav"),
        ("a_snr2.5.wav", "a_snr2.5.opus"),
        ("one/a.wav", "one/a.flac"),
        ("clnsp267_wind_407022_1_snr3_tl-25_fileid_57.wav", "clean_fileid_57.wav"),
    ],
)
def test_the_same_recording_is_found_among_near_misses(tmp_path, ours, theirs):
    decoys = ["a_snr2.7.wav", "clean_fileid_5.wav", "clean_fileid_570.wav", "two/a.wav"]
    groups, unpaired = pair(tmp_path, [ours], [theirs, *decoys])
    assert groups == [[f"0/{ours}", f"1/{theirs}"]]
    assert unpaired == [f"1/{decoy}" for decoy in decoys]


def test_a_recording_must_be_in_every_folder(tmp_path):
    groups, unpaired = pair(tmp_path, ["a.wav", "b.wav"], ["a.wav", "b.wav"], ["b.wav", "c.wav"])
    assert groups == [["0/b.wav", "1/b.wav", "2/b.wav"]]
    assert unpaired == ["0/a.wav", "1/a.wav", "2/c.wav"]


def test_ambiguous_files_are_not_guessed(tmp_path):
    groups, unpaired = pair(
        tmp_path,
        ["a.wav", "b.ogg", "car_fileid_7.wav", "fan_fileid_7.wav"],
        ["a.flac", "a.wav", "b.flac", "b.wav", "car_fileid_7.flac", "dog_fileid_7.wav"],
    )
    assert groups == [["0/a.wav", "1/a.wav"], ["0/car_fileid_7.wav", "1/car_fileid_7.flac"]]
    assert len(unpaired) == 6


def test_single_files_pair_whatever_their_names(tmp_path):
    paths = (tmp_path / "out.wav", tmp_path / "clean.flac")
    for path in paths:
        path.touch()
    assert pair_folders(paths).groups == {"out.wav": paths}


@pytest.mark.parametrize(
    ("theirs", "message"), [(["b.wav"], r"a\.wav.*b\.wav"), (["notes.txt"], "no audio files")]
)
def test_folders_with_nothing_in_common_are_refused(tmp_path, theirs, message):
    with pytest.raises(UserError, match=message):
        pair(tmp_path, ["a.wav"], theirs)
