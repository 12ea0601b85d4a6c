"""`se new`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from se_core.cli.extras import require_extra


def new(
    name: Annotated[Path, typer.Argument(help="The folder to create.")],
    source: Annotated[
        str, typer.Option("--from", metavar="RECIPE", help="The recipe whose stages to copy.")
    ] = "cofilite",
) -> None:
    """Start a recipe of your own, with a small model and a loss to edit."""
    require_extra("train", "se new")
    from se_core.stages.runner import find_recipe
    from se_core.stages.scaffold import create_recipe

    create_recipe(name, find_recipe(source))
    path = str(name) if name.is_absolute() else f"./{name}"
    typer.echo(f"Created {name}. Edit {name / 'model.py'}, then: se run {shlex.quote(path)}")
