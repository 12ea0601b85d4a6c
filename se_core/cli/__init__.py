"""The `se` command. Each subcommand imports what it needs when it runs, so start-up stays short."""

import sys

import typer

from se_core.cli import bench, enhance, export, live, models, new, run, score, serve
from se_core.errors import UserError

app = typer.Typer(
    help="Tiny real-time speech enhancement, from a paper to a device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(enhance.enhance)
app.command()(live.live)
app.command()(serve.serve)
app.command()(run.run)
app.command()(new.new)
app.command()(models.models)
app.command()(export.export)
app.command()(bench.bench)
app.command()(score.score)


def main() -> None:
    try:
        app(prog_name="se")
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
