"""se run"""

from pathlib import Path

import click

from se_core.cli import options
from se_core.cli.extras import require_extra


@click.command()
@click.argument("recipe")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--conf",
    "confs",
    multiple=True,
    metavar="NAME|FILE",
    help="demo (the default), smoke, release, paper, an overlay or a YAML file. May be repeated.",
)
@click.option("--stage", default=1, metavar="N", help="The first stage to run.")
@click.option("--stop-stage", default=99, metavar="N", help="The last stage to run.")
@click.option("--exp", type=options.PATH, help="The experiment folder. By default exp/RECIPE-CONF.")
def run(
    recipe: str,
    overrides: tuple[str, ...],
    confs: tuple[str, ...],
    stage: int,
    stop_stage: int,
    exp: Path | None,
) -> None:
    """Run a recipe: prepare data, train, export and score.

    RECIPE is a built-in recipe, such as cofilite, or a folder. Each KEY=VALUE changes a setting.
    Stages that are up to date are skipped.
    """
    require_extra("train", "se run")
    from se_core.stages.runner import find_recipe, run_recipe
    from se_core.terminal import show_messages

    show_messages()
    folder = run_recipe(find_recipe(recipe), confs, overrides, exp, stage, stop_stage)
    click.echo(f"The experiment folder is {folder}", err=True)
