import soundfile

from tests.scoring.material import DEMO_CORPUS


def test_it_is_small_and_at_16_khz():
    paths = [path for path in DEMO_CORPUS.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in paths) <= 5_000_000
    assert {soundfile.info(path).samplerate for path in paths if path.suffix != ".md"} == {16000}


def test_the_test_voice_is_not_in_train():
    train, test = (
        [folder.name.rstrip("0123456789") for folder in (DEMO_CORPUS / "speech" / split).iterdir()]
        for split in ("train", "test")
    )
    assert len(train) >= 8
    assert test
    assert set(train).isdisjoint(test)


def test_no_noise_recording_appears_twice():
    paths = list((DEMO_CORPUS / "noise").rglob("*.opus"))
    assert len({soundfile.read(path, 4000)[0].tobytes() for path in paths}) == len(paths) > 0
