"""The server: each connection is one stream with a model state of its own.

Audio lives only in that state and in a short queue. It is never written or logged.
"""

import asyncio
import hmac
import logging
import ssl
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

import numpy as np
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from se_core.errors import UserError
from se_core.link.access import authorisation, check_exposure, discreet_logger
from se_core.link.protocol import Frames, Greeting, ProtocolError
from se_core.link.rounding import Values
from se_core.model_file import ModelInfo

Step = Callable[[Values], Values]  # a stream's next samples (samples, channels) to rows to send

GREETING_SECONDS = 5
MOST_UNGREETED = 64  # connections beyond the streams, which have yet to greet
QUEUED_MESSAGES = 16
MOST_FRAGMENTS = 1024  # of a message; empty ones do not count towards its size

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Limits:
    streams: int = 16
    idle_seconds: float = 60  # without audio from a client, or without its reading the answers


async def _receive(connection: ServerConnection, seconds: float) -> bytes:
    fragments = []
    async with asyncio.timeout(seconds):
        async for fragment in connection.recv_streaming(decode=False):
            fragments.append(fragment)
            if len(fragments) > MOST_FRAGMENTS:
                raise ProtocolError(f"A message has more than {MOST_FRAGMENTS} fragments.")
    return b"".join(fragments)


class Server:
    """`start` begins a stream of the model that `info` describes."""

    def __init__(self, info: ModelInfo, start: Callable[[], Step], limits: Limits) -> None:
        if info.sends is None:
            raise UserError(
                f"{info.name} sends nothing to an edge, so it cannot be served. "
                "Give the server's model: cloudboost-server, or an experiment's server.onnx."
            )
        self._info, self._start, self._limits = info, start, limits
        self._uplink, self._downlink = Frames.uplink(info), Frames.downlink(info.sends)
        self._deadline = info.sends.delay  # frames
        self._authorisation = authorisation()
        # With a thread for each stream, none waits for another's long message.
        self._threads = ThreadPoolExecutor(limits.streams)
        self.streams = 0

    @asynccontextmanager
    async def listening(
        self, host: str, port: int, tls: ssl.SSLContext | None = None, behind_proxy: bool = False
    ) -> AsyncIterator[str]:
        """Serve inside the block, which is given the URL."""
        check_exposure(host, tls is not None, behind_proxy)
        async with serve(
            self._handle,
            host,
            port,
            ssl=tls,
            process_request=self._admit,
            origins=[None],  # or any web page could reach a server on its visitor's loopback
            compression=None,
            open_timeout=GREETING_SECONDS,
            close_timeout=1,
            ping_interval=None,  # the idle limit does that job
            max_size=self._uplink.longest_message,
            max_queue=QUEUED_MESSAGES,
            server_header=None,
            logger=discreet_logger(),
        ) as listener:
            address, port = next(iter(listener.sockets)).getsockname()[:2]
            address = f"[{address}]" if ":" in address else address
            yield f"{'wss' if tls else 'ws'}://{address}:{port}"

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        given = ",".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if self._authorisation and not hmac.compare_digest(given, self._authorisation.encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "The token is missing or wrong.\n")
        if len(connection.server.connections) >= self._limits.streams + MOST_UNGREETED:
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "The server is full.\n")
        return None

    async def _handle(self, connection: ServerConnection) -> None:
        client = (connection.remote_address or ["A client"])[0]
        try:
            await self._converse(connection)
        except* ConnectionClosed:
            pass  # which is how every stream ends
        except* TimeoutError:
            log.info("%s: dropped, as it fell silent or stopped reading", client)
            connection.transport.abort()  # a polite close would wait for it to read
        except* UserError as errors:
            log.info("%s: refused. %s", client, errors.exceptions[0])
            reason = str(errors.exceptions[0]).encode("ascii", "replace")[:120].decode()
            await self._close(connection, CloseCode.POLICY_VIOLATION, reason)

    async def _close(self, connection: ServerConnection, code: CloseCode, reason: str) -> None:
        try:
            await asyncio.wait_for(connection.close(code, reason), GREETING_SECONDS)
        except TimeoutError:
            connection.transport.abort()

    async def _converse(self, connection: ServerConnection) -> None:
        message = await _receive(connection, GREETING_SECONDS)
        if self.streams >= self._limits.streams:
            await self._close(connection, CloseCode.TRY_AGAIN_LATER, "The server is full.")
            return
        self.streams += 1
        try:
            # Ours goes first, so that a client of another version or pair can say what is wrong.
            await connection.send(Greeting(self._info.name, self._info.id).pack())
            edge = Greeting.unpack(message, "The client")
            if edge.server_id != self._info.id:
                raise UserError(f"{edge.name} was not trained with this {self._info.name}.")
            queue: asyncio.Queue[tuple[int, Values]] = asyncio.Queue(QUEUED_MESSAGES)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen(connection, queue, edge.live))
                tasks.create_task(self._answer(connection, queue))
        finally:
            self.streams -= 1

    async def _listen(
        self, connection: ServerConnection, queue: asyncio.Queue[tuple[int, Values]], live: bool
    ) -> None:
        firsts: deque[int] = deque(maxlen=QUEUED_MESSAGES)  # of the latest messages
        while True:
            first, rows = self._uplink.unpack(await _receive(connection, self._limits.idle_seconds))
            # The edge is past the oldest waiting frame's deadline. Working through the queue
            # would keep every later answer late too.
            if live and queue.qsize() and first - firsts[-queue.qsize()] >= self._deadline:
                while queue.qsize():
                    queue.get_nowait()
            await queue.put((first, rows))
            firsts.append(first)

    async def _answer(
        self, connection: ServerConnection, queue: asyncio.Queue[tuple[int, Values]]
    ) -> None:
        loop, step, expected = asyncio.get_running_loop(), self._start(), 0
        while True:
            first, rows = await queue.get()
            samples = np.fmax(rows, -1).reshape(-1, len(self._info.inputs))  # -32768 is audio here
            answers = await loop.run_in_executor(self._threads, step, samples)
            if not np.isfinite(answers).all():
                step, answers[:] = self._start(), np.nan
            if first != expected:
                answers[0] = np.nan  # its window reaches back into audio that never came
            expected = first + len(rows)
            async with asyncio.timeout(self._limits.idle_seconds):
                await connection.send(self._downlink.pack(first, answers))
