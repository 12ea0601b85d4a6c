import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from se_core.cli import app
from se_core.errors import UserError
from tests.scoring.material import make_binaural_set, make_folders, speech, write

QUICK = "--reference clean --noisy noisy --metrics si-sdr,speech_lost --jobs 1"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(make_folders(tmp_path))


def run(arguments):
    return CliRunner().invoke(app, ["score", *arguments.split()], catch_exceptions=False)


def test_the_table_shows_the_input_the_systems_and_their_differences():
    result = run(f"good fair {QUICK}")
    assert result.exit_code == 0
    means = [round(float(x)) for x in re.findall(r"(\S+\.\d\d) ±", result.stdout)]
    assert means == [5, 17, 11, 12, 6, -6]
    assert "fair - good" in result.stdout


def test_an_array_is_shown_for_each_ear_at_the_channels_named(tmp_path, monkeypatch):
    monkeypatch.chdir(make_binaural_set(tmp_path / "array"))
    output = run(f"noisy {QUICK} --reference-channels 1,2 --report report.html").stdout
    means = [round(float(x)) for x in re.findall(r"SI-SDR \(dB\) +(\S+)", output)]
    assert means[-2:] == [-9, 6]
    assert output.index("Left channel") < output.index("Right channel")


def test_json_stands_alone_on_standard_output_and_unpaired_files_are_named(tmp_path):
    write(tmp_path / "good/[bold]extra.wav", speech(1))
    result = run(f"good {QUICK} --json --report out/report.html --csv out/scores.csv")
    assert json.loads(result.stdout)["unpaired"] == ["good/[bold]extra.wav"]
    assert "good/[bold]extra.wav" in result.stderr
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == ["report.html", "scores.csv"]


def test_bad_and_muted_files_are_shown(tmp_path):
    (tmp_path / "good/a.wav").write_bytes(b"")
    write(tmp_path / "good/b.wav", 0 * speech(2))
    result = run(f"good {QUICK}")
    assert result.exit_code == 1
    assert "a.wav is empty" in result.stderr
    assert "2 missing" in result.stdout
    assert "b.wav (100 %)" in result.stdout


def test_without_references_dnsmos_runs_and_torch_is_not_imported(tmp_path):
    write(tmp_path / "memo.flac", speech(5))
    command = [sys.executable, "-X", "importtime", "-m", "se_core.cli", "score", "memo.flac"]
    result = subprocess.run(
        [*command, "--json", "--report", "report.html"], capture_output=True, text=True, check=True
    )
    scores = json.loads(result.stdout)["systems"]["memo.flac"]
    assert list(scores) == ["dnsmos_sig", "dnsmos_bak", "dnsmos_ovrl", "dnsmos_p808"]
    assert all(2.5 < score["mean"] < 5 for score in scores.values())
    assert re.findall(r"\| +(numpy|torch|librosa)$", result.stderr, re.MULTILINE) == ["numpy"]


def test_systems_with_one_folder_name_are_told_apart(tmp_path):
    for system in ("good", "fair"):
        (tmp_path / f"{system}_run").mkdir()
        (tmp_path / system).rename(tmp_path / f"{system}_run/out")
    result = json.loads(run(f"good_run/out fair_run/out {QUICK} --json").stdout)
    assert list(result["systems"]) == ["noisy", "good_run/out", "fair_run/out"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("god", "god does not exist"),
        ("good good", "given twice"),
        ("good --metrics pesq", "needs clean speech"),
        ("good --reference clean --metrics si_sir", "needs the noisy input"),
        ("good --reference-channels front", "such as 0,2"),
        ("--report good/a.wav good/b.wav", r"ends in \.html"),
    ],
)
def test_mistakes_are_refused_before_any_work(arguments, message):
    with pytest.raises(UserError, match=message):
        run(arguments)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pesq", None)
    with pytest.raises(UserError, match=r"pesq cannot be found.*pip install \"\.\[score\]\""):
        run("good")
