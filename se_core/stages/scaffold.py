"""A new recipe: the stages of an existing one, with a small model and a loss of its own."""

import pkgutil
import shutil
from pathlib import Path
from typing import Any

import yaml

from se_core.errors import UserError
from se_core.stages.runner import scripts_of

TEMPLATE = Path(__file__).parent / "template"
COPIED_CONFS = ("demo", "smoke", "release")
SUBCLASS = '''"""Your model. conf/base.yaml names it and gives its arguments."""

from {module} import {name}


class My{name}({name}):
    """The recipe's own model, until you override `__init__` or `forward`."""
'''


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

    base = yaml.safe_load((source / "conf" / "base.yaml").read_bytes())
    if (source / "model.py").exists():
        _copy_modules(source, folder)
    elif "scene" in base.get("data", {}):  # the small model takes only one microphone
        model = base["train"]["model"]
        _derive(model.get("edge", model), folder)
    else:
        _copy_modules(TEMPLATE, folder)
        train = {"model": {"type": "model.TinyMask", "hidden": 64}, "loss": {"type": "loss.Loss"}}
        base = {"name": "", "train": train}
    base["name"] = folder.resolve().name.replace("${", r"\${")  # or it would be an interpolation
    text = yaml.safe_dump(base, sort_keys=False, allow_unicode=True)
    (folder / "conf" / "base.yaml").write_text(text, encoding="utf-8")


def _copy_modules(source: Path, folder: Path) -> None:
    for module in source.glob("*.py"):
        shutil.copyfile(module, folder / module.name)


def _derive(settings: dict[str, Any], folder: Path) -> None:
    """Write a model.py with a subclass of the class in `settings`, and make them name it."""
    parent = pkgutil.resolve_name(settings["type"])
    text = SUBCLASS.format(module=parent.__module__, name=parent.__name__)
    (folder / "model.py").write_text(text, encoding="utf-8")
    settings["type"] = f"model.My{parent.__name__}"
