"""The package as users get it, outside the checkout."""

import subprocess
import sys
import venv
import zipfile

import pytest
import soundfile

from tests.corpus import ROOT, write


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={folder}",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_everything_under_one_name(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"se_core"}
    assert "se_core/recipes/cofilite/conf/demo.yaml" in names
    assert "se_core/pretrained/cofilite/model.onnx" in names
    assert "se_core/demo_corpus/SOURCES.md" in names
    assert not [name for name in names if "/exp/" in name or "__pycache__" in name]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_enhances_without_torch_and_trains_with_the_extra(source, wheel, tmp_path):
    def run(program, *arguments):
        return subprocess.run(
            [tmp_path / "venv/bin" / program, *arguments], cwd=tmp_path
        ).returncode

    venv.create(tmp_path / "venv", with_pip=True)
    url = wheel.as_uri() if source == "wheel" else f"git+file://localhost{ROOT}"
    assert run("pip", "install", "--quiet", f"se-core @ {url}") == 0
    assert run("python", "-c", "import torch") == 1
    assert run("se", "enhance", write(tmp_path / "in.wav"), "out.wav") == 0
    assert soundfile.info(tmp_path / "out.wav").frames == soundfile.info(tmp_path / "in.wav").frames

    assert run("pip", "install", "--quiet", f"se-core[train] @ {url}") == 0
    assert run("se", "run", "cofilite", "--conf", "smoke") == 0
    assert (tmp_path / "exp/cofilite-smoke/report.html").exists()
