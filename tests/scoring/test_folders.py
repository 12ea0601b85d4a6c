import json

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from se_core.scoring.folders import score_folders
from se_core.scoring.metrics import measure
from se_core.scoring.table import notes
from tests.scoring.material import RATE, make_binaural_set, make_folders, speech, with_noise, write

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def score(root, metrics=("si_sdr",), jobs=1):
    return score_folders({"good": root / "good"}, root / "clean", root / "noisy", metrics, jobs)


def score_one(root, estimate, reference, metrics=("si_sdr",), rate=RATE, name="out.wav"):
    estimates = {"out": write(root / name, estimate, rate)}
    return score_folders(estimates, write(root / "clean.wav", reference), metrics=metrics)


def test_json_holds_means_differences_groups_and_files(tmp_path):
    score(make_folders(tmp_path)).write_json(tmp_path / "scores.json")
    result = json.loads((tmp_path / "scores.json").read_text())

    def mean(entry):
        return pytest.approx(entry["si_sdr"]["mean"], abs=0.2)

    assert (result["format_version"], result["files"]) == (1, 4)
    assert [mean(result["systems"][system]) for system in ("noisy", "good")] == [5, 17]
    assert mean(result["differences"]["good"]["noisy"]) == 12
    by_snr = [(g["snr_db"], g["files"], mean(g["systems"]["good"])) for g in result["by_snr"]]
    assert by_snr == [(0, 2, 12), (10, 2, 22)]
    assert mean(result["by_level"][0]["systems"]["good"]) == 22
    first = result["per_file"][0]
    assert first["name"] == "a.wav"
    assert first["level_db"] == pytest.approx(20 * np.log10(speech(2).std()) + 3, abs=0.2)


def test_several_processes_give_the_same_scores(tmp_path):
    make_folders(tmp_path)
    alone, together = (score(tmp_path, ["pesq"], jobs).files for jobs in (1, 2))
    assert [file.systems for file in together] == [file.systems for file in alone]


@pytest.mark.parametrize(("rate", "name"), [(22050, "a.flac"), (44100, "a.wav"), (48000, "a.wav")])
def test_other_rates_score_as_16_khz_does(tmp_path, rate, name):
    # Without a band edge, which no resampler keeps.
    clean, noisy = (resample_poly(x[::2], 2, 1) for x in (speech(3), with_noise(speech(3), 15)))
    metrics = ["pesq", "stoi", "si_sdr"]
    scores = score_one(tmp_path, resample_poly(noisy, rate, RATE), clean, metrics, rate, name)
    assert scores.files[0].systems["out"] == pytest.approx(measure(noisy, clean, metrics), rel=0.01)
    assert notes(scores) == []


@pytest.mark.parametrize("delay", [-480, 1, 256, 3000])
def test_a_delay_is_taken_out_and_reported(tmp_path, delay):
    clean = speech(3)
    scores = score_one(tmp_path, np.roll(with_noise(clean, 10), delay), clean)
    assert scores.summary("out", "si_sdr").mean == pytest.approx(10, abs=0.3)
    assert scores.files[0].delays_ms == {"out": delay / 16}
    assert f"{delay / 16:.1f} ms" in notes(scores)[0]


@pytest.mark.parametrize("snr_db", [-30, -10, 0])
def test_noise_is_not_mistaken_for_a_delay(tmp_path, snr_db):
    clean = 0.02 * speech(2)
    assert score_one(tmp_path, with_noise(clean, snr_db), clean).files[0].delays_ms == {}


def test_channels_are_scored_one_by_one(tmp_path):
    clean = speech(2)
    left, right, silent = with_noise(clean, 10), -with_noise(clean, 20), 0 * clean

    def si_sdr(estimate, reference):
        scores = score_one(tmp_path, np.stack(estimate, 1), np.stack(reference, 1))
        return scores.summary("out", "si_sdr").mean

    assert si_sdr([left, right], [clean, -clean]) == pytest.approx(15, abs=0.2)
    assert si_sdr([left, right], [clean]) == pytest.approx(15, abs=0.2)
    assert si_sdr([silent, right], [silent, clean]) == pytest.approx(20, abs=0.2)
    assert si_sdr([silent, right], [clean, -clean]) is None
    scores = score_one(tmp_path, np.stack([left, right, left], 1), np.stack([clean, silent], 1))
    assert "3 channels" in scores.problems[0]


@pytest.mark.parametrize("delay", [0, 200, -200])
def test_each_ear_of_an_array_is_scored_at_its_front_microphone(tmp_path, delay):
    for path in (make_binaural_set(tmp_path) / "noisy").iterdir():
        clean, noisy = (soundfile.read(tmp_path / x / path.name)[0] for x in ("clean", "noisy"))
        better = clean + 0.1 * (noisy[:, ::2] - clean)
        write(tmp_path / "good" / path.name, np.roll(better, delay, axis=0))
    result = score(tmp_path, ["si_sir", "ild_error"]).to_json()

    def si_sir(table):
        return [system["si_sir"]["mean"] for system in table["systems"].values()]

    assert si_sir(result) == pytest.approx([3, 23], abs=0.3)
    assert si_sir(result["by_ear"]["left"]) == pytest.approx([0, 20], abs=0.3)
    assert si_sir(result["by_ear"]["right"]) == pytest.approx([6, 26], abs=0.3)
    assert result["differences"]["good"]["noisy"]["ild_error"]["mean"] < -1


def test_an_arrays_reference_channel_is_the_first_unless_another_is_named(tmp_path):
    clean = speech(2)
    noisy = np.stack([with_noise(clean, 3 * channel, channel) for channel in range(8)], 1)
    paths = [write(tmp_path / f"{i}.wav", x) for i, x in enumerate([noisy[:, 1], clean, noisy])]

    def score_at(channels):
        return score_folders({"out": paths[0]}, *paths[1:], ["si_sdr"], 1, channels)

    assert score_at(None).files[0].snr_db == pytest.approx(0, abs=0.2)
    assert score_at([5]).files[0].snr_db == pytest.approx(15, abs=0.2)
    assert "by_ear" not in score_at(None).to_json()
    assert "from 0 to 7" in score_at([8]).problems[0]


def test_a_loud_reflection_at_an_array_is_not_mistaken_for_a_delay(tmp_path):
    direct = np.random.default_rng(0).normal(0, 0.05, RATE)
    heard = direct + 1.3 * np.roll(direct, 90)
    write(tmp_path / "clean/a.wav", direct)
    write(tmp_path / "good/a.wav", heard)
    write(tmp_path / "noisy/a.wav", np.stack([np.roll(heard, i) for i in range(8)], 1))
    assert score(tmp_path).files[0].delays_ms == {}


@pytest.mark.parametrize("folder", ["good", "clean"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "header states"),
        (lambda path: write(path, speech(1)), "1.00 s"),
        (lambda path: write(path, np.r_[speech(2), np.nan], subtype="FLOAT"), "NaN"),
        (lambda path: write(path, np.r_[speech(2), 1e30], subtype="FLOAT"), "huge"),
    ],
)
def test_a_bad_file_is_named_and_counted_and_the_rest_are_scored(tmp_path, folder, spoil, cause):
    spoil(make_folders(tmp_path) / folder / "b.wav")
    scores = score(tmp_path)
    summary = scores.summary("good", "si_sdr")
    assert (summary.count, summary.missing) == (3, 1)
    assert "b.wav" in scores.problems[0]
    assert cause in scores.problems[0]


@pytest.mark.slow
def test_a_long_file_scores_as_its_parts_do(tmp_path):
    clean = speech(15)
    noisy = with_noise(clean, 15)
    metrics = ["pesq", "stoi", "estoi", "si_sdr"]
    scores = score_one(tmp_path, np.tile(noisy, 40), np.tile(clean, 40), metrics)
    assert scores.files[0].systems["out"] == pytest.approx(measure(noisy, clean, metrics), rel=0.03)
