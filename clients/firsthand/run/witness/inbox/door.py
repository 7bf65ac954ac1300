"""Lets gRPC share a port with HTTP/1, since a sandboxed agent is given only one.

A gRPC client opens with HTTP/2's fixed preface. Its bytes are carried to a server on a private socket.
"""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from firsthand.run.witness.inbox.inbox import Inbox

if TYPE_CHECKING:
    import grpc

_PREFACE = b"PRI * HTTP/2.0"
_PIECE_BYTES = 1 << 16


class GrpcDoor:
    """Its server starts with the first gRPC client, as most runs have none. It also serves `handlers`."""

    def __init__(
        self,
        find: Callable[[str], Awaitable[Inbox | None]],
        handlers: Sequence["grpc.GenericRpcHandler"] = (),
    ) -> None:
        self._find, self._handlers = find, handlers
        self._starting: asyncio.Task[str] | None = None
        self._cleanup = AsyncExitStack()

    def sort(self, http: asyncio.Protocol, silent_seconds: float = 3600) -> asyncio.Protocol:
        """The protocol for a new connection, which `http` gets unless it is gRPC, or stays silent too long."""
        return _Sorter(
            http, silent_seconds, lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._carry)
        )

    async def close(self) -> None:
        """Stops the server, which ends its connections."""
        if self._starting:
            await asyncio.wait([self._starting])
        await self._cleanup.aclose()

    async def _start(self) -> str:
        import grpc

        from firsthand.run.witness.inbox import rpc

        # Not under TMPDIR, which may be longer than a socket's path can be.
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="firsthand-", dir="/tmp"))
        server = grpc.aio.server(handlers=[*rpc.handlers(self._find), *self._handlers], options=rpc.OPTIONS)
        server.add_insecure_port(f"unix:{folder}/inbox")
        await server.start()
        self._cleanup.push_async_callback(partial(server.stop, grace=1))
        return f"{folder}/inbox"

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._starting = self._starting or asyncio.create_task(self._start())
        with suppress(OSError, asyncio.CancelledError):
            answers, requests = await asyncio.open_unix_connection(await asyncio.shield(self._starting))
            await asyncio.gather(_copy(reader, requests), _copy(answers, writer))
        writer.close()


class _Sorter(asyncio.Protocol):
    """Hands a connection over as soon as its first bytes show what it speaks."""

    def __init__(
        self, http: asyncio.Protocol, silent_seconds: float, make_grpc: Callable[[], asyncio.Protocol]
    ) -> None:
        self._http, self._silent_seconds, self._make_grpc = http, silent_seconds, make_grpc
        self._start = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._giving_up = asyncio.get_running_loop().call_later(self._silent_seconds, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._giving_up.cancel()

    def data_received(self, data: bytes) -> None:
        self._start += data
        if len(self._start) < len(_PREFACE) and _PREFACE.startswith(self._start):
            return
        self._giving_up.cancel()
        protocol = self._make_grpc() if self._start.startswith(_PREFACE) else self._http
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._start)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while piece := await reader.read(_PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
    finally:
        writer.close()
