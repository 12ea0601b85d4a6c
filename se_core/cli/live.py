"""`se live`: from a microphone to a speaker or another device."""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from se_core.cli import options
from se_core.errors import UserError

if TYPE_CHECKING:
    from se_core.runtime.live import LiveLink

REFRESH_SECONDS = 0.1
METER_RANGE_DB = 60
DEVICE_HELP = "A number or part of a name from --list-devices."


@click.command()
@click.option("--input", metavar="DEVICE", help=DEVICE_HELP)
@click.option("--output", metavar="DEVICE", help=DEVICE_HELP)
@click.option("--list-devices", is_flag=True, help="Show the audio devices and stop.")
@options.enhancing_model
@options.limit_db
@options.engine
@options.server
@click.option("--rate", type=int, metavar="HZ", help="By default the input device's own.")
@click.option(
    "--channels",
    type=click.IntRange(min=1),
    metavar="N",
    help="To record. By default as many as the model has.",
)
def live(
    input: str | None,
    output: str | None,
    list_devices: bool,
    model: str | None,
    limit_db: float | None,
    engine: str | None,
    server: str | None,
    rate: int | None,
    channels: int | None,
) -> None:
    """Enhance a microphone as you speak, until Ctrl-C."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would spin between blocks
    try:
        from se_core.runtime.live import LiveLink, device_list
    except OSError as error:  # how sounddevice says that its library is missing
        raise UserError(
            f"{error}. Install it: on Debian and Ubuntu, `sudo apt install libportaudio2`."
        ) from error
    from se_core.runtime.enhancer import Enhancer

    if list_devices:
        print(device_list())
        return
    enhancer = Enhancer.load(model, engine=engine, limit_db=limit_db, server=server)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with LiveLink(enhancer, input, output, rate, channels) as link, suppress(KeyboardInterrupt):
        print(f"{link.route}. Wear headphones, or it may howl. Ctrl-C stops.", file=sys.stderr)
        _show_meters(link)
    print(f"Stopped after {link.seconds:.0f} s. Dropouts: {link.dropouts}", file=sys.stderr)
    if link.boosting:
        print(link.boosting, file=sys.stderr)


def _show_meters(link: "LiveLink") -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as screen:
        while True:
            link.check()
            table = Table.grid(padding=(0, 1))
            for name, level in zip(("in", "out"), link.take_levels(), strict=True):
                bar = ProgressBar(METER_RANGE_DB, level + METER_RANGE_DB, 40, finished_style="red")
                table.add_row(name, bar, f"{level:4.0f} dBFS")
            table.add_row("", f"load {link.load:.1%}   dropouts {link.dropouts}")
            if link.boosting:
                table.add_row("", str(link.boosting))
            screen.update(table, refresh=True)
            time.sleep(REFRESH_SECONDS)
