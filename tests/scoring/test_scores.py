import csv

import numpy as np
import pytest
from scipy import stats

from se_core.scoring.scores import FileScores, Scores, Summary
from se_core.scoring.table import cell


def scores_of(names=None, **systems):
    files = [
        FileScores(
            names[index] if names else f"{index}.wav",
            paths={},
            reference=None,
            systems={system: {"pesq": x} for system, x in zip(systems, row, strict=True)},
        )
        for index, row in enumerate(zip(*systems.values(), strict=True))
    ]
    return Scores(list(systems), ["pesq"], files, [])


def test_intervals_are_those_of_scipys_t_tests():
    before, gain = np.random.default_rng(0).normal(size=(2, 9))
    after = before + 0.1 * gain
    scores = scores_of(noisy=[*before, None], model=[*after, 3.0])
    for summary, test in (
        (scores.summary("noisy", "pesq"), stats.ttest_1samp(before, 0)),
        (scores.summary("model", "pesq", against="noisy"), stats.ttest_rel(after, before)),
    ):
        assert (summary.low, summary.high) == pytest.approx(tuple(test.confidence_interval()))
        assert (summary.count, summary.missing) == (9, 1)


def test_too_few_values_give_no_interval():
    assert Summary.of([None, 2.0]) == Summary(2.0, None, None, count=1, missing=1)
    assert Summary.of([None]) == Summary(None, None, None, count=0, missing=1)


def test_systems_are_compared_with_the_input_and_with_the_first():
    assert scores_of(a=[1], b=[1], c=[1]).comparisons == [("b", "a"), ("c", "a")]
    comparisons = scores_of(noisy=[1], a=[1], b=[1]).comparisons
    assert comparisons == [("a", "noisy"), ("b", "noisy"), ("b", "a")]


@pytest.mark.parametrize(
    ("differences", "metric", "verdict"),
    [
        ([1.0, 1.1], "pesq", "better"),
        ([-1.0, -1.1], "pesq", "worse"),
        ([1.0, 3.0], "pesq", ""),
        ([1.0, 1.1], "speech_lost", "worse"),
    ],
)
def test_only_clear_differences_get_a_verdict(differences, metric, verdict):
    assert cell(Summary.of(differences), metric, is_difference=True).verdict == verdict


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1.wav", " @a.wav", "-5dB.wav", '語,"b".wav', "\t=c\udcff.wav"]
    scores_of(names, **{"+new": [-1.5, None, 1, 1, 1]}).write_csv(tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = ["'=1+1.wav", "' @a.wav", "'-5dB.wav", '語,"b".wav', r"\t=c\udcff.wav"]
    assert [row["file"] for row in rows] == expected
    assert [(row["system"], row["pesq"]) for row in rows[:2]] == [("'+new", "-1.5"), ("'+new", "")]
