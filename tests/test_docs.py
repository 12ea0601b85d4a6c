import re
import runpy

import pytest

from tests.corpus import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*/README.md")]
PAGES += ROOT.glob("se_core/pretrained/*/README.md")


def test_the_settings_page_is_up_to_date_and_explains_every_key():
    tool = runpy.run_path(str(ROOT / "tools/write_config_page.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"]()
    assert "|  |" not in tool["page"]()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
