"""The edge's end of the link. A thread of its own does all that could block."""

import asyncio
import logging
import ssl
import threading
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from http import HTTPStatus

import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.uri import parse_uri

from se_core.errors import UserError
from se_core.link.access import TOKEN_REMEDY, authorisation, discreet_logger, is_loopback
from se_core.link.protocol import MOST_FRAMES, Frames, Greeting, ProtocolError
from se_core.link.rounding import Values
from se_core.model_file import ModelInfo

LIVE_PATIENCE, FILE_PATIENCE = 2, 30  # seconds without an answer, after which the link is dead
RETRY_SECONDS = (0.1, 2.0)  # the first pause, which doubles up to the longest
LIVE_BACKLOG = 32  # messages waiting to be sent; older ones are dropped

log = logging.getLogger(__name__)


class Unreachable(UserError):
    """There is no link just now. Trying again may help."""


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # the audio and the token go where the user said, and nowhere else


class Remote:
    """A server, as one edge model sees it."""

    def __init__(self, url: str, edge: ModelInfo, token: str | None = None) -> None:
        port = edge.receives
        if port is None or not port.partner:
            raise UserError(
                f"{edge.name} takes no help from a server. "
                "Leave the server out, or use a model that does, such as cloudboost."
            )
        if "@" in url or "?" in url:  # it may hold a secret, so it is not quoted
            raise UserError(f"The server's URL has a password or a query in it. {TOKEN_REMEDY}")
        try:
            address = parse_uri(url)
        except (InvalidURI, ValueError) as error:
            raise UserError(
                f"{url!r} is not a server's URL. Give what `se serve` prints, "
                "such as ws://127.0.0.1:8765."
            ) from error
        self._local, self._secure = is_loopback(address.host), address.secure
        if not self._local and not self._secure:
            raise UserError(
                f"{url} would carry your audio over the network unencrypted. Use wss://."
            )
        self.url, self.edge, self.port = url, edge, port
        self.uplink, self.downlink = Frames.uplink(edge), Frames.downlink(port)
        self._authorisation = authorisation(token)

    def check(self) -> None:
        """Raise now if the server refuses us. One that is away may still come back."""

        async def greet() -> None:
            async with self.connection(live=True):
                pass

        # In a thread, since the caller's own may be running an event loop.
        with suppress(Unreachable), ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, greet()).result()

    @asynccontextmanager
    async def connection(self, live: bool) -> AsyncIterator[ClientConnection]:
        """Connect and greet. Whatever fails, then or inside the block, becomes a `UserError`."""
        try:
            async with asyncio.timeout(LIVE_PATIENCE if live else FILE_PATIENCE):
                connection = await self._connect()
            try:
                await self._greet(connection, live)
                yield connection
            finally:
                connection.transport.abort()  # a polite close could wait on a dead link
        except ssl.SSLCertVerificationError as error:
            raise UserError(
                f"The certificate of {self.url} is not trusted ({error.verify_message}). "
                "If you made it yourself, set SSL_CERT_FILE to it."
            ) from error
        except (OSError, WebSocketException, ProtocolError) as error:
            denied = HTTPStatus.UNAUTHORIZED
            if isinstance(error, InvalidStatus) and error.response.status_code == denied:
                raise UserError(
                    f"{self.url} refuses the token, or needs one. {TOKEN_REMEDY}"
                ) from None
            reason = "".join(filter(str.isprintable, str(error))) or "no answer in time"
            raise Unreachable(
                f"There is no link to {self.url} ({reason}). Check that `se serve` runs there."
            ) from error

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        return ssl.create_default_context() if self._secure else None

    def _connect(self) -> connect:
        return _Connect(
            self.url,
            ssl=self._tls,
            additional_headers={"Authorization": self._authorisation}
            if self._authorisation
            else {},
            proxy=None if self._local else True,
            compression=None,
            open_timeout=None,
            ping_interval=None,
            max_size=self.downlink.longest_message,
            logger=discreet_logger(),
        )

    async def _greet(self, connection: ClientConnection, live: bool) -> None:
        async with asyncio.timeout(LIVE_PATIENCE if live else FILE_PATIENCE):
            await connection.send(Greeting(self.edge.name, self.port.partner, live).pack())
            server = Greeting.unpack(await connection.recv(), "The server")
        if server.server_id != self.port.partner:
            raise UserError(
                f"{self.edge.name} was trained with the server model {self.port.partner}, and "
                f"{self.url} runs {server.name} ({server.server_id}). "
                "Use the model.onnx and server.onnx of one experiment, or the shipped pair."
            )


class Client:
    """One stream's link. A live one never waits, and connects again whenever it must."""

    def __init__(self, remote: Remote, live: bool) -> None:
        self._remote, self._live = remote, live
        self._outbox: deque[tuple[int, Values]] = deque(maxlen=LIVE_BACKLOG if live else None)
        self._has_post = asyncio.Event()
        self._changed = threading.Condition()  # guards the next four
        self._answers: dict[int, Values] = {}
        self._wanted = 0  # the oldest frame whose answer is still of use
        self._answered = 0  # the number after the last frame answered
        self._failure: UserError | None = None
        self._sent = 0  # the number after the last frame sent
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._keep_linked())
        threading.Thread(target=self._work, name="se-core link", daemon=True).start()

    def send(self, first: int, rows: Values) -> None:
        """Queue the frames from number `first` on. `rows` must not change afterwards."""
        for start in range(0, len(rows), MOST_FRAMES):
            self._outbox.append((first + start, rows[start : start + MOST_FRAMES]))
        self._loop.call_soon_threadsafe(self._has_post.set)

    def take(self, frames: range) -> list[Values | None]:
        """The answers for these frames, with None where there is none. Earlier ones are lost."""
        with self._changed:
            while not self._live and self._answered < frames.stop:
                if self._failure:
                    raise self._failure
                self._changed.wait()
            self._wanted = frames.stop
            return [self._answers.pop(frame, None) for frame in frames]

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._task.cancel)

    def _work(self) -> None:
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_until_complete(self._task)

    async def _keep_linked(self) -> None:
        pause, longest_pause = RETRY_SECONDS
        while True:
            await self._has_post.wait()  # a stream that has paused needs no connection
            try:
                async with self._remote.connection(self._live) as connection:
                    pause, self._failure = RETRY_SECONDS[0], None
                    await self._exchange(connection)
            except UserError as failure:
                if self._live and type(failure) is not type(self._failure):
                    log.warning("Going on alone, and trying again. %s", failure)
                with self._changed:
                    self._failure = failure
                    self._changed.notify()
            if not self._live:  # a new connection would give other audio, so wait to be closed
                await asyncio.Future()
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest_pause)

    async def _exchange(self, connection: ClientConnection) -> None:
        owed = asyncio.Event()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._upload(connection, owed))
                tasks.create_task(self._download(connection, owed))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _upload(self, connection: ClientConnection, owed: asyncio.Event) -> None:
        while True:
            while self._outbox:
                first, rows = self._outbox.popleft()
                self._sent = first + len(rows)
                owed.set()
                await connection.send(self._remote.uplink.pack(first, rows))
            self._has_post.clear()
            await self._has_post.wait()

    async def _download(self, connection: ClientConnection, owed: asyncio.Event) -> None:
        while await owed.wait():
            async with asyncio.timeout(LIVE_PATIENCE if self._live else FILE_PATIENCE):
                first, rows = self._remote.downlink.unpack(await connection.recv())
            if first + len(rows) > self._sent:
                raise ProtocolError("The server answers frames that it was never sent.")
            if first + len(rows) == self._sent:
                owed.clear()
            usable = np.flatnonzero(np.isfinite(rows).all(axis=1)).tolist()
            with self._changed:
                for row in usable:
                    if first + row >= self._wanted:
                        self._answers[first + row] = rows[row]
                self._answered = first + len(rows)
                self._changed.notify()
