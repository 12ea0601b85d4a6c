import base64
import io
import os
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from se_core.scoring.charts import training_charts
from se_core.scoring.folders import score_folders
from se_core.scoring.report import write_report
from tests.scoring.material import make_folders, speech, write

MARKUP = "<img src=x onerror=alert(1)> {{ 7 }} $x^$ 語"
BROWSER_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
--mute-audio --disable-background-networking --disable-component-update"""
LOG = """epoch,step,train/loss,valid/loss,valid/pesq,valid/pesq_clean,valid/si_sdr
0,10,5.0,,,,
0,20,9.0,,,,
0,20,4.0,,,,
0,20,,4.5,1.4,4.1,nan
0,30,3.0"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def values(self, attribute, of=None):
        return [a[attribute] for tag, a in self.tags if attribute in a and of in (None, tag)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = make_folders(tmp_path_factory.mktemp("report"), ["a.wav", "b.wav", f"{MARKUP}.wav"])
    write(root / "good" / f"{MARKUP}.wav", speech(2, start=14) * np.repeat([1, 0], 16000))
    write(root / "clean" / f"{MARKUP} alone.wav", speech(1))
    (root / "metrics.csv").write_text(LOG)
    systems = {MARKUP: root / "good", "fair": root / "fair"}
    scores = score_folders(systems, root / "clean", root / "noisy", ["si_sdr", "speech_lost"], 1)
    write_report(scores, root / "report.html", root / "metrics.csv")
    return root / "report.html"


def test_the_page_is_complete_and_self_contained(report):
    page = Page(report)
    sections = ["scores", "snr", "level", "training", "listen", "lost", "files"]
    assert page.values("id", of="section") == sections
    assert page.values("href") == [f"#{section}" for section in sections]
    assert all(source.startswith("data:") for source in page.values("src"))
    assert len(page.values("src", of="audio")) == 3 * 4
    assert re.search(r"fair . noisy\s+\+(5\.9|6\.0)\d ±", page.text)


def test_names_stay_text(report):
    page = Page(report)
    assert f"{MARKUP}.wav" in page.text
    assert f"{MARKUP} alone.wav" in page.text
    assert page.values("onerror") == []


def test_the_worst_file_is_played_first_with_one_gain_for_all_tracks(report):
    sources = Page(report).values("src", of="audio")[:4]
    _, muted, _, clean = (
        soundfile.read(io.BytesIO(base64.b64decode(source.partition(",")[2])))[0]
        for source in sources
    )
    assert np.corrcoef(clean, speech(2, start=14))[0, 1] > 0.9999
    np.testing.assert_array_equal(muted, clean * np.repeat([1, 0], 16000))


def test_training_curves_skip_blanks_and_take_the_resumed_steps(tmp_path):
    (tmp_path / "metrics.csv").write_text(LOG)
    charts = training_charts(tmp_path / "metrics.csv")
    assert {c.title: {line.name: line.y for line in c.lines} for c in charts} == {
        "Loss": {"train/loss": [5, 4, 3], "valid/loss": [4.5]},
        "PESQ": {"valid/pesq": [1.4], "valid/pesq_clean": [4.1]},
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("audio", [np.zeros(16000), np.array([0.1, -0.1]), np.zeros(0)])
def test_a_report_is_written_even_if_nothing_could_be_scored(tmp_path, audio):
    path = write(tmp_path / "a.wav", audio)
    scores = score_folders({"a": path}, path, path, ["speech_lost", "pesq"])
    write_report(scores, tmp_path / "report.html")
    assert "1 missing" in Page(tmp_path / "report.html").text


INSPECT = """
const all = selector => [...document.querySelectorAll(selector)];
return {
  title: document.querySelector("h1").textContent,
  drawn: all("img").map(image => image.naturalWidth > 0),
  seconds: all("audio").map(player => player.duration),
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
};
"""


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in BROWSER_FLAGS.split():
        options.add_argument(flag)
    options.add_argument(f"--user-data-dir={tmp_path}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    driver = shutil.which("chromedriver")
    assert driver, "Install Debian's chromium and chromium-driver."
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.mark.slow
@pytest.mark.parametrize("width", [500, 1280])
def test_the_page_works_in_chromium(report, browser, width):
    browser.set_window_size(width, 900)
    browser.get(report.as_uri())
    wait = WebDriverWait(browser, timeout=60)
    wait.until(lambda _: all(browser.execute_script(INSPECT)["seconds"]))
    found = browser.execute_script(INSPECT)
    assert found["title"] == f"{MARKUP}, fair"
    assert found["drawn"] == [True] * (2 + 2 + 2 + 12)
    assert found["seconds"] == [2] * 12
    assert found["overflow"] == 0

    rows = browser.find_element("css selector", "#files table")
    assert not rows.is_displayed()
    browser.find_element("css selector", "#files summary").click()
    assert f"{MARKUP}.wav" in rows.text
    player = browser.find_element("css selector", "audio")
    browser.execute_script("arguments[0].play()", player)
    wait.until(lambda _: player.get_property("currentTime") > 0)
    assert browser.get_log("browser") == []
