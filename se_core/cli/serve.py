"""`se serve`: the server that boosts edge models."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from se_core import pretrained
from se_core.cli.options import Model
from se_core.errors import UserError

if TYPE_CHECKING:
    import ssl

Pem = Annotated[Path | None, typer.Option(metavar="FILE", help="For TLS, in PEM form.")]


def serve(
    model: Model = pretrained.DEFAULT_SERVER,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, this needs a token in SE_TOKEN, and TLS.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    cert: Pem = None,
    key: Pem = None,
    behind_tls_proxy: Annotated[
        bool, typer.Option("--behind-tls-proxy", help="A proxy in front provides the TLS.")
    ] = False,
    max_streams: Annotated[int, typer.Option(min=1, max=4096, help="Served at a time.")] = 16,
    idle_seconds: Annotated[
        float, typer.Option(min=0.1, max=86400, help="After which a silent client is dropped.")
    ] = 60,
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
