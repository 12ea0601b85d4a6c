"""Copy a finished experiment's models into se_core/pretrained, and write their cards.

The figures in the cards and in the score tables of the READMEs come from the files copied here.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Annotated, Any

import jinja2
import numpy as np
import soxr
import typer
import yaml

from se_core import Enhancer, pretrained
from se_core.data.corpora import find_test_pairs
from se_core.data.pieces import read_pair
from se_core.files import write_json
from se_core.model_file import RATE
from se_core.runtime.engine import Samples
from se_core.scoring.metrics import METRICS, measure
from se_core.scoring.pairing import pair_folders

ROOT = Path(__file__).parents[1]
FILES = {"model.onnx": "distill", "model.int8.onnx": "quantize"}  # and the stage of their weights
HEADLINE = ("pesq", "stoi", "si_sdr", "dnsmos_ovrl")
SCORE_TABLE = re.compile(r"(?<=<!-- scores -->\n).*?(?=<!-- /scores -->)", re.DOTALL)


def through(rate: int, samples: Samples) -> Samples:
    return np.asarray(soxr.resample(soxr.resample(samples, RATE, rate), rate, RATE))


def probe_for_harm(enhancer: Enhancer, test: Path) -> dict[str, dict[str, float]]:
    """Mean PESQ before and after enhancing, on input that the plain test pairs do not show."""
    found: dict[str, list[list[float | None]]] = {}
    for paths in pair_folders(find_test_pairs(test)).groups.values():
        clean, noisy = read_pair(*paths).T
        cases = {  # the input and its reference
            "Noisy, through 48 kHz and back": (through(48_000, noisy), clean),
            "Noisy, through 8 kHz and back": (through(8000, noisy), through(8000, clean)),
            "Noise 25 dB quieter": (clean + (noisy - clean) * 10 ** (-25 / 20), clean),
            "Clean": (clean, clean),
            "Clean, through 48 kHz and back": (through(48_000, clean), clean),
        }
        for case, (heard, reference) in cases.items():
            sides = heard, enhancer.enhance(heard, RATE)
            scores = [measure(side, reference, ["pesq"])["pesq"] for side in sides]
            found.setdefault(case, []).append(scores)
    means = {case: np.nanmean(np.array(scores, float), axis=0) for case, scores in found.items()}
    return {case: {"before": before, "after": after} for case, (before, after) in means.items()}


def score_table(systems: dict[str, Any], metrics: list[str], intervals: bool) -> str:
    lines = [["", *(METRICS[name].label for name in metrics)], ["---", *["---:"] * len(metrics)]]
    for system, summaries in systems.items():
        cells = ["Noisy input" if system == "noisy" else f"`{system}`"]
        for name in metrics:
            summary, digits = summaries[name], METRICS[name].digits
            margin = f" ±{summary['high'] - summary['mean']:.{digits}f}" if intervals else ""
            cells.append(f"{summary['mean']:.{digits}f}{margin}")
        lines.append(cells)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def ship(exp: Path, file: str, test: Path) -> None:
    enhancer = Enhancer.load(exp / file)
    name = enhancer.info.name
    folder = pretrained.FOLDER / name
    folder.mkdir(exist_ok=True)
    shutil.copyfile(exp / file, folder / "model.onnx")
    shutil.copyfile(exp / FILES[file] / "best.safetensors", folder / "weights.safetensors")

    scores = json.loads((exp / "scores.json").read_bytes())
    systems = {system: scores["systems"][system] for system in ("noisy", name)}
    by_snr = [
        {**group, "systems": {system: group["systems"][system] for system in systems}}
        for group in scores["by_snr"]
    ]
    kept = {key: scores[key] for key in ("format_version", "files")}
    kept |= {"systems": systems, "by_snr": by_snr, "harm": probe_for_harm(enhancer, test)}
    write_json(folder / "scores.json", kept)

    settings = enhancer.info.provenance["config"]
    sections = ["data", "train", "distill", *(["quantize"] if FILES[file] == "quantize" else [])]
    template = jinja2.Template((ROOT / "tools/model_card.md").read_text(), trim_blocks=True)
    card = template.render(
        info=enhancer.info,
        scores=kept,
        table=score_table(systems, list(systems[name]), intervals=True),
        config=yaml.safe_dump({key: settings[key] for key in sections}, sort_keys=False),
    )
    (folder / "README.md").write_text(card + "\n", encoding="utf-8")


def update_readmes() -> None:
    systems: dict[str, Any] = {}
    for name in pretrained.names():
        systems |= json.loads(pretrained.locate(name, "scores.json").read_bytes())["systems"]
    table = score_table(systems, list(HEADLINE), intervals=False)
    for path in [ROOT / "README.md", *ROOT.glob("recipes/*/README.md")]:
        path.write_text(SCORE_TABLE.sub(table, path.read_text(encoding="utf-8")), encoding="utf-8")


def main(
    exp: Path, test: Annotated[Path, typer.Argument(help="The data.test that EXP was scored on.")]
) -> None:
    for file in FILES:
        ship(exp, file, test)
    update_readmes()


if __name__ == "__main__":
    typer.run(main)
