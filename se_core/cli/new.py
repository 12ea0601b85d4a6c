"""`se new`"""

import shlex
from pathlib import Path

import click

from se_core.cli import options
from se_core.cli.extras import require_extra


@click.command()
@click.argument("name", type=options.PATH)
@click.option(
    "--from",
    "source",
    default="cofilite",
    metavar="RECIPE",
    help="The recipe whose stages to copy.",
)
def new(name: Path, source: str) -> None:
    """Start a recipe of your own.

    NAME is the folder to create. It gets a small model and a loss to edit.
    """
    require_extra("train", "se new")
    from se_core.stages.runner import find_recipe
    from se_core.stages.scaffold import create_recipe

    create_recipe(name, find_recipe(source))
    path = str(name) if name.is_absolute() else f"./{name}"
    print(f"Created {name}. Edit {name / 'model.py'}, then: se run {shlex.quote(path)}")
