import re

import pytest

from se_core.config import ScoreConfig
from se_core.errors import UserError
from se_core.stages.evaluate import score_test_set
from tests.scoring.material import make_binaural_set

PAGE = """Before.
<!-- table
columns: [si_sdr, hard/si_sdr]
show: [ears]
rows:
  Input: weak/noisy
  Strong: strong
  Gain: strong - weak/model
  Paper: [1.50]
-->
| stale |
<!-- /table -->
After.
"""


@pytest.fixture
def keep(tool, tmp_path):
    def keep(name, gain_db, count=2):
        def system(noisy, clean):
            return clean + (noisy[::2] - clean) * 10 ** (-gain_db / 20)

        exp, config = tmp_path / name, ScoreConfig(metrics=["si_sdr"], workers=1)
        scores = score_test_set({"model": system}, make_binaural_set(exp, count), exp, config)
        scores.write_json(exp / "scores.json")
        tool("keep_scores").main.callback(exp, tmp_path / f"results/{name}.json")

    (tmp_path / "README.md").write_text(PAGE)
    return keep


def test_a_table_is_filled_in_from_kept_scores(tool, keep, tmp_path):
    keep("weak", 3)
    keep("strong", 10)
    page = tmp_path / "README.md"
    tool("write_tables").main.callback([page])
    text = page.read_text(encoding="utf-8")

    rows = dict(re.findall(r"^\| (\w+) \| (.*) \|  \|$", text, re.MULTILINE))
    assert rows.pop("Paper") == "1.50"
    figures = {
        name: [round(float(x)) for x in re.findall(r"[\d.]+", c)] for name, c in rows.items()
    }
    assert figures == {"Input": [0, 6], "Strong": [10, 16], "Gain": [7, 0]}
    assert text.startswith(PAGE.partition("| stale")[0])
    assert text.endswith(" |\n<!-- /table -->\nAfter.\n")
    assert "stale" not in text


def test_results_on_different_pairs_are_not_subtracted(tool, keep, tmp_path):
    keep("weak", 3, count=3)
    keep("strong", 10)
    with pytest.raises(UserError, match="different test pairs"):
        tool("write_tables").main.callback([tmp_path / "README.md"])


def test_the_tables_of_the_readmes_are_up_to_date(tool):
    tables = tool("write_tables")
    for page in tables.PAGES:
        assert page.read_text(encoding="utf-8") == tables.filled_in(page), page
