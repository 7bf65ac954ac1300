"""Carries connections from the sandbox's loopback to the few places outside that it may reach."""

import asyncio
import contextlib
import socket
from collections.abc import Mapping
from pathlib import Path

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
_DRAIN_SECONDS = 1.0


class Bridge:
    def __init__(self, ports: Mapping[int, int | Path]) -> None:
        self._ports = ports
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, descriptor: int) -> None:
        """Accepts on a listening socket that was made inside the sandbox."""
        listener = socket.socket(fileno=descriptor)
        listener.set_inheritable(False)
        target = self._ports[listener.getsockname()[1]]

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(_carry((reader, writer), target))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        self._servers.append(await asyncio.start_server(accept, sock=listener, backlog=1024))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        if self._connections:
            _, stuck = await asyncio.wait(self._connections, timeout=_DRAIN_SECONDS)
            for task in stuck:
                task.cancel()
            await asyncio.gather(*stuck, return_exceptions=True)


async def _connect(target: int | Path) -> _Stream:
    if isinstance(target, Path):
        return await asyncio.open_unix_connection(target)
    try:
        return await asyncio.open_connection("127.0.0.1", target)
    except ConnectionRefusedError:
        return await asyncio.open_connection("::1", target)


async def _carry(inside: _Stream, target: int | Path) -> None:
    with contextlib.closing(inside[1]), contextlib.suppress(OSError):
        # asyncio does this only for sockets whose protocol it was told, which a passed one's may not be.
        inside[1].get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        outside = await _connect(target)
        with contextlib.closing(outside[1]):
            await asyncio.gather(_copy(inside[0], outside[1]), _copy(outside[0], inside[1]))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()
