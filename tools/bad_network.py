"""A TCP proxy on loopback that adds delay and jitter, stalls, and cuts its connections."""

import asyncio
import random
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager


@contextmanager
def in_background(context: AbstractAsyncContextManager[str]) -> Iterator[str]:
    """Enter an asynchronous context on a thread of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        value = asyncio.run_coroutine_threadsafe(context.__aenter__(), loop).result()
        try:
            yield value
        finally:
            asyncio.run_coroutine_threadsafe(context.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class BadNetwork:
    """Any thread may change the conditions at any time. Times are in seconds, each way."""

    def __init__(self, server_port: int, delay: float = 0, jitter: float = 0) -> None:
        self.delay, self.jitter = delay, jitter
        self.stalled = False  # nothing passes, and nothing is lost
        self.bytes_up = self.bytes_down = 0
        self._server_port = server_port
        self._random = random.Random(0)
        self._writers: set[asyncio.StreamWriter] = set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        self._loop = asyncio.get_running_loop()
        self._relays: list[asyncio.Task[None]] = []
        async with await asyncio.start_server(self._accept, "127.0.0.1", 0) as listener:
            yield f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

    def cut(self) -> None:
        for writer in list(self._writers):
            self._loop.call_soon_threadsafe(writer.transport.abort)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.append(asyncio.create_task(self._relay(reader, writer)))

    async def _relay(self, from_edge: asyncio.StreamReader, to_edge: asyncio.StreamWriter) -> None:
        writers = {to_edge}
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            writers.add(to_server)
            self._writers |= writers
            async with asyncio.TaskGroup() as tasks:
                for reader, writer in ((from_edge, to_server), (from_server, to_edge)):
                    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
                    tasks.create_task(self._take(reader, on_the_way, reader is from_edge))
                    tasks.create_task(self._deliver(on_the_way, writer))
        except* (OSError, EOFError):
            pass  # one end has gone, so the other is cut too
        finally:
            self._writers -= writers
            for writer in writers:
                writer.close()

    async def _take(
        self, reader: asyncio.StreamReader, on_the_way: asyncio.Queue[tuple[float, bytes]], up: bool
    ) -> None:
        while data := await reader.read(1 << 16):
            self.bytes_up += len(data) * up
            self.bytes_down += len(data) * (not up)
            lag = self.delay + self.jitter * self._random.expovariate(1)
            on_the_way.put_nowait((time.monotonic() + lag, data))
        on_the_way.put_nowait((0, b""))

    async def _deliver(
        self, on_the_way: asyncio.Queue[tuple[float, bytes]], writer: asyncio.StreamWriter
    ) -> None:
        while True:
            due, data = await on_the_way.get()
            await asyncio.sleep(due - time.monotonic())
            while self.stalled:
                await asyncio.sleep(0.001)
            if not data:
                raise EOFError
            writer.write(data)
            await writer.drain()
