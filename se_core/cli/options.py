"""Options that several commands have in common."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)

enhancing_model = click.option(
    "--model",
    metavar="NAME|FILE",
    help="A name from `se models`, or a model file. By default cofilite, or cloudboost with "
    "--server.",
)
server = click.option(
    "--server", metavar="URL", help="An `se serve` that boosts the model. SE_TOKEN is its token."
)
limit_db = click.option(
    "--limit-db",
    type=float,
    metavar="DB",
    help="Turn nothing down by more than this. 12 is a light touch.",
)
engine = click.option(
    "--engine", metavar="native|onnx", help="By default native, wherever there is a C compiler."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
