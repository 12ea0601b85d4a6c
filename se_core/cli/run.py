"""se run"""

from pathlib import Path
from typing import Annotated

import typer

from se_core.cli.extras import require_extra


def run(
    recipe: Annotated[
        str, typer.Argument(help="A built-in recipe, such as cofilite, or a folder.")
    ],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings to change.")
    ] = None,
    conf: Annotated[
        list[str] | None,
        typer.Option(help="demo (the default), smoke, release, paper, an overlay or a YAML file."),
    ] = None,
    stage: Annotated[int, typer.Option(help="The first stage to run.")] = 1,
    stop_stage: Annotated[int, typer.Option(help="The last stage to run.")] = 99,
    exp: Annotated[
        Path | None, typer.Option(help="The experiment folder.", show_default="exp/RECIPE-CONF")
    ] = None,
) -> None:
    """Prepare data, train, export and score, skipping the stages that are up to date."""
    require_extra("train", "se run")
    from se_core.stages.runner import find_recipe, run_recipe
    from se_core.terminal import show_messages

    show_messages()
    folder = run_recipe(find_recipe(recipe), conf or [], overrides or [], exp, stage, stop_stage)
    typer.echo(f"The experiment folder is {folder}", err=True)
