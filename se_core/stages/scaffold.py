"""A new recipe: the stages of an existing one, with a small model and a loss of its own."""

import shutil
from pathlib import Path

import yaml

from se_core.errors import UserError
from se_core.stages.runner import scripts_of

TEMPLATE = Path(__file__).parent / "template"
COPIED_CONFS = ("demo", "smoke", "release")


def create_recipe(folder: Path, source: Path) -> None:
    """A source with a model.py of its own passes that on, in place of the small model."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder. Choose another name.")
    (folder / "conf").mkdir(parents=True)
    for script in scripts_of(source).values():
        shutil.copyfile(script, folder / script.name)
    for conf in COPIED_CONFS:
        if (path := source / "conf" / f"{conf}.yaml").exists():
            shutil.copyfile(path, folder / "conf" / path.name)

    if (source / "model.py").exists():
        modules, base = source, yaml.safe_load((source / "conf" / "base.yaml").read_bytes())
    else:
        train = {"model": {"type": "model.TinyMask", "hidden": 64}, "loss": {"type": "loss.Loss"}}
        modules, base = TEMPLATE, {"name": "", "train": train}
    for module in modules.glob("*.py"):
        shutil.copyfile(module, folder / module.name)
    base["name"] = folder.resolve().name.replace("${", r"\${")  # or it would be an interpolation
    text = yaml.safe_dump(base, sort_keys=False, allow_unicode=True)
    (folder / "conf" / "base.yaml").write_text(text, encoding="utf-8")
