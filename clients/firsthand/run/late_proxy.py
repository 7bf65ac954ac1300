"""Starts the proxy beside the harness and not before it, since its libraries are slow to import."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from firsthand.run.witness.proxy.server import Proxy

_HEAD_START_SECONDS = 2.0


class LateProxy:
    """Starts when a connection waits at `listener`, or after a moment. A very short run never needs it."""

    def __init__(self, listener: socket.socket, make: Callable[[], "Proxy"]) -> None:
        self._listener, self._make = listener, make
        self._wanted = asyncio.Event()
        self.exchanges = 0  # known once the context is left

    async def __aenter__(self) -> Self:
        self._starting = asyncio.create_task(self._start())
        return self

    async def __aexit__(self, *_: object) -> None:
        if not self._wanted.is_set():
            self._starting.cancel()
            await asyncio.wait([self._starting])
            return
        proxy = await self._starting
        await proxy.__aexit__()
        self.exchanges = proxy.exchanges

    async def serving(self) -> "Proxy":
        """Starts it now, if it has not started."""
        self._wanted.set()
        return await asyncio.shield(self._starting)

    async def _start(self) -> "Proxy":
        loop = asyncio.get_running_loop()
        loop.add_reader(self._listener, self._wanted.set)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _HEAD_START_SECONDS)
        finally:
            loop.remove_reader(self._listener)
        self._wanted.set()
        try:
            return await (await asyncio.to_thread(self._make)).__aenter__()
        except Exception:
            self._listener.close()  # or the harness would wait for an answer for ever
            raise
