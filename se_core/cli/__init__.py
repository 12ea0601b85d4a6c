"""The `se` command. Each subcommand imports what it needs when it runs, so start-up stays short."""

import signal
import sys

import click

from se_core.cli import bench, enhance, export, live, models, new, run, score, serve
from se_core.errors import UserError


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would report it as an ordinary failure
            sys.exit(128 + signal.SIGINT)


app = Commands(
    help="Tiny real-time speech enhancement, from a paper to a device.",
    commands=[
        enhance.enhance,
        live.live,
        serve.serve,
        run.run,
        new.new,
        models.models,
        export.export,
        bench.bench,
        score.score,
    ],
    context_settings={"show_default": True, "max_content_width": 100},
)


def main() -> None:
    try:
        app(prog_name="se")
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
