"""Copy models of a scored experiment into se_core/pretrained, and write their cards.

python tools/ship.py exp/tango-release model=tango model.int8=tango-int8
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import onnx
from keep_scores import Json, costs, describe, kept, write_compactly
from probes import probe
from write_cards import write_card

from se_core import Enhancer, pretrained
from se_core.data.corpora import find_test_pairs
from se_core.errors import UserError
from se_core.model_file import ModelInfo
from se_core.models.weights import read_weights
from se_core.scoring.pairing import pair_folders
from se_core.scoring.scores import NOISY

BUDGET_BYTES = 25_000_000  # for all shipped files


def ship(model: Path, name: str, test: Path) -> None:
    """Nothing that is shipped changes until the whole new folder is ready and fits the budget."""
    info, exp = describe(model), model.parent
    scores = _own_scores(model, info.name, name, test)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _copy_as(model, folder / "model.onnx", name)
        ear = model.with_name(model.name.replace("model", "ear"))
        if ear != model and ear.exists():
            _copy_as(ear, folder / "ear.onnx", f"{name}-ear")
        shutil.copyfile(_find_weights(exp, info), folder / "weights.safetensors")

        scores["costs"] = {name: costs(folder / "model.onnx")}
        if not info.sends:  # nobody listens to a server's own estimate
            scores["probes"] = probe(Enhancer.load(folder / "model.onnx"), test)
        write_compactly(folder / "scores.json", scores)
        write_card(folder)

        target = pretrained.FOLDER / name
        total = _size(pretrained.FOLDER) - _size(target) + _size(folder)
        if total > BUDGET_BYTES:
            raise UserError(
                f"With {name}, the shipped files take {total:,} bytes, and {BUDGET_BYTES:,} are "
                "allowed. Ship fewer or smaller models."
            )
        if target.exists():
            shutil.rmtree(target)
        target.mkdir()
        for file in folder.iterdir():
            shutil.copyfile(file, target / file.name)


def _own_scores(model: Path, old_name: str, name: str, test: Path) -> Json:
    """Those of the input, of the model, and of its other uses, such as "cloudboost boosted"."""
    path = model.with_name("scores.json")
    scores = json.loads(path.read_bytes())
    if old_name not in scores["systems"] or path.stat().st_mtime < model.stat().st_mtime:
        raise UserError(f"{path} does not hold the scores of {model}. Run stage 06 again.")
    pairs = pair_folders(find_test_pairs(test)[::-1]).groups
    if list(pairs) != [file["name"] for file in scores["per_file"]]:
        raise UserError(f"{path} is not about the pairs in {test}. Give its data.test as --test.")

    own = [system for system in scores["systems"] if f"{system} ".startswith(f"{old_name} ")]
    names = {system: name + system.removeprefix(old_name) for system in sorted(own)}
    return kept(scores, {NOISY: NOISY} | names)


def _copy_as(source: Path, target: Path, name: str) -> None:
    model = onnx.load(source)
    onnx.helper.set_model_props(model, replace(describe(source), name=name).to_metadata())
    onnx.save(model, target)


def _find_weights(exp: Path, info: ModelInfo) -> Path:
    """The weights whose description went into the model file."""
    wanted = {key: value for key, value in info.provenance.items() if key != "se_core"}
    for path in sorted(exp.glob("*/best.safetensors")):
        if read_weights(path)[1] == wanted:
            return path
    raise UserError(f"No weights in {exp} are those of {info.name}. Run stages 05 and 06 again.")


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@click.command(help=__doc__)
@click.argument("exp", type=click.Path(path_type=Path))
@click.argument("models", nargs=-1, required=True, metavar="FILE=NAME...")
@click.option(
    "--test", type=click.Path(path_type=Path), help="The data.test that EXP was scored on."
)
def main(exp: Path, models: tuple[str, ...], test: Path | None) -> None:
    for model in models:
        file, _, name = model.partition("=")
        if not name.replace("-", "").isalnum():
            raise UserError(f"{model} gives no plain name. Write it like model.int8=tango-int8.")
        ship(exp / f"{file}.onnx", name, test or exp / "data/test")


if __name__ == "__main__":
    main()
