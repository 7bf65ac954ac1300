"""One client's connection to the proxy, and how it turns into a tunnel."""

import asyncio
import logging
import os
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong
from aiohttp.typedefs import Handler

from firsthand.run.witness.proxy.messages import MAX_HEADER_BYTES, drop_added_headers, hang_up
from firsthand.run.witness.proxy.routes import WitnessedHost

_PIECE_BYTES = 1 << 16

# The harness owns the terminal, and aiohttp's complaints about a bad request quote its headers.
QUIET = logging.Logger(__name__)
QUIET.addHandler(logging.StreamHandler() if os.environ.get("FIRSTHAND_DEBUG") else logging.NullHandler())


@dataclass
class Counts:
    """The bytes that a client has sent and received."""

    sent: int = 0
    received: int = 0


class Connection(web.RequestHandler):
    """Reads HTTP from one client. `host` is set on a connection inside a CONNECT whose TLS the proxy ends."""

    def __init__(
        self, server: web.Server, on_long_header: Callable[[], None], silent_seconds: float = 3630
    ) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=silent_seconds,
            auto_decompress=False,
            access_log=cast(Any, None),
            logger=QUIET,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
        )
        self.accepted_us = time.monotonic_ns() // 1000
        self.host: WitnessedHost | None = None
        self._on_long_header = on_long_header
        self._raw: _RawBytes | None = None

    @staticmethod
    def of(request: web.Request) -> "Connection":
        """The connection that carries a request."""
        return cast(Connection, request.protocol)

    @property
    def client_port(self) -> int:
        """0 if it has no port, as inside a CONNECT."""
        peer = self.transport.get_extra_info("peername") if self.transport else None
        return int(peer[1]) if isinstance(peer, tuple) else 0

    def become_tunnel(self) -> asyncio.StreamReader:
        """Stops reading HTTP, and gives all that the client sends from here on."""
        if self.transport is None:
            raise ConnectionResetError
        self._raw = _RawBytes(self.transport)
        self.set_parser(cast(Any, self._raw))
        return self._raw.reader

    def eof_received(self) -> Any:
        """A tunnel's client that has finished sending may still be waiting for an answer."""
        if self._raw is None:
            return False
        self._raw.feed_eof()
        return True

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Such a request never reaches a handler, and must not go unrecorded."""
        if isinstance(exc, LineTooLong):
            self._on_long_header()
        return super().handle_error(request, status, exc, message)


def make_runner(serve: Handler) -> web.AppRunner:
    """Its server gives every request to `serve`, and cancels that if the client leaves."""

    # As a middleware, because aiohttp's router has no pattern that matches a CONNECT.
    @web.middleware
    async def everything(request: web.Request, handler: Handler) -> web.StreamResponse:
        return await serve(request)

    application = web.Application(middlewares=[everything], logger=QUIET)
    application.on_response_prepare.append(drop_added_headers)
    return web.AppRunner(application, handler_cancellation=True, shutdown_timeout=1)


class _RawBytes:
    """Takes the place of aiohttp's parser."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.reader = asyncio.StreamReader()
        self.reader.set_transport(transport)

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self.reader.feed_eof()


async def splice(
    request: web.Request, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, counts: Counts
) -> web.StreamResponse:
    """Grants a CONNECT, and carries bytes between its client and a far end until that one has finished."""
    sending = asyncio.create_task(_send(request, writer, counts))
    try:
        await request.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with suppress(OSError):
            while piece := await reader.read(_PIECE_BYTES):
                counts.received += len(piece)
                await request.writer.write(piece)
    finally:
        sending.cancel()
        writer.close()
        hang_up(request)
    return web.Response()


async def end_tls(request: web.Request, inner: Connection, context: ssl.SSLContext) -> web.StreamResponse:
    """Grants a CONNECT as a tunnel whose far end is `inner`, here in the proxy."""
    near, far = socket.socketpair()
    loop = asyncio.get_running_loop()
    accepting = asyncio.create_task(loop.connect_accepted_socket(lambda: inner, far, ssl=context))
    try:
        return await splice(request, *await asyncio.open_connection(sock=near), Counts())
    finally:
        accepting.cancel()
        # A client that refuses the certificate reports that itself.
        await asyncio.gather(accepting, return_exceptions=True)


async def _send(request: web.Request, writer: asyncio.StreamWriter, counts: Counts) -> None:
    with suppress(OSError):
        client = Connection.of(request).become_tunnel()
        while piece := await client.read(_PIECE_BYTES):
            counts.sent += len(piece)
            writer.write(piece)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
        else:
            writer.close()
