"""`se serve`: the server that boosts edge models."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from se_core import pretrained
from se_core.cli import options
from se_core.errors import UserError

if TYPE_CHECKING:
    import ssl


@click.command()
@click.option(
    "--model",
    default=pretrained.DEFAULT_SERVER,
    metavar="NAME|FILE",
    help="A name from `se models`, or a server's model file.",
)
@click.option(
    "--host", default="127.0.0.1", help="Beyond loopback, this needs a token in SE_TOKEN, and TLS."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, metavar="N", help="0 takes a free one."
)
@click.option("--cert", type=options.FILE, help="The certificate for TLS, in PEM form.")
@click.option("--key", type=options.FILE, help="Its private key, likewise.")
@click.option("--behind-tls-proxy", is_flag=True, help="A proxy in front provides the TLS.")
@click.option(
    "--max-streams", type=click.IntRange(1, 4096), default=16, metavar="N", help="Served at a time."
)
@click.option(
    "--idle-seconds",
    type=click.FloatRange(0.1, 86400),
    default=60,
    metavar="S",
    help="After which a silent client is dropped.",
)
def serve(
    model: str,
    host: str,
    port: int,
    cert: Path | None,
    key: Path | None,
    behind_tls_proxy: bool,
    max_streams: int,
    idle_seconds: float,
) -> None:
    """Boost the edge models that connect with --server, until Ctrl-C."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the threads go to streams
    import asyncio

    from se_core.link.access import check_exposure
    from se_core.link.server import Limits
    from se_core.runtime.boosting import server_for
    from se_core.runtime.engines import load_engine
    from se_core.terminal import show_messages

    tls = _load_certificate(cert, key) if cert or key else None
    check_exposure(host, tls is not None, behind_tls_proxy)  # before a build, which takes a while
    engine = load_engine(pretrained.locate(model))
    server = server_for(engine, Limits(max_streams, idle_seconds))

    async def run() -> None:
        async with server.listening(host, port, tls, behind_tls_proxy) as url:
            print(f"Serving {engine.info.name} ({engine.info.id}) on {url}", file=sys.stderr)
            await asyncio.Future()

    show_messages()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & would ignore it
    with suppress(KeyboardInterrupt):
        asyncio.run(run())


def _load_certificate(cert: Path | None, key: Path | None) -> "ssl.SSLContext":
    import ssl

    if cert is None:
        raise UserError("--key is given without its certificate. Add --cert.")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key)
    except OSError as error:
        raise UserError(
            f"{cert} and {key or 'the key in it'} do not load ({error}). "
            "Give a certificate and its private key as PEM files."
        ) from error
    return context
