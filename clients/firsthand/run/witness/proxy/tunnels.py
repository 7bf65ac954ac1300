"""The proxy as a way out of the sandbox: CONNECT and absolute-URI requests, to allowed hosts only.

Each attempt is recorded with its host and port. What passes is neither read nor stored.
"""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import aiohttp
from aiohttp import web
from yarl import URL

from firsthand.run.witness.proxy.messages import Refusal, Relayed, end_to_end, hang_up
from firsthand.run.witness.proxy.outward import Outward, authority, is_local
from firsthand.run.witness.proxy.recording import Journal, Unrecorded
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.headers import TUNNEL, TUNNEL_CLOSED

_WEB_PORTS = (80, 443)
_PIECE_BYTES = 1 << 16


@dataclass(frozen=True)
class AllowedHost:
    """`host`, `*.domain` or `*`, with an optional port."""

    host: str
    ports: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "AllowedHost":
        try:
            url = URL(text.strip() if "://" in text else f"//{text.strip()}")
            host, port = _normal(url.raw_host or ""), url.explicit_port
        except ValueError:
            host, port = "", None
        if not host or (host != "*" and "*" in host.removeprefix("*.")):
            raise FormatError(f"{text!r} is not a host: write example.org, *.example.org or example.org:8443")
        return cls(host, _WEB_PORTS if port is None else (port,))

    def covers(self, host: str, port: int) -> bool:
        wild = self.host.startswith("*") and host.endswith(self.host[1:])
        return port in self.ports and (wild or host == self.host)


class Tunnels:
    def __init__(self, allowed: Sequence[AllowedHost], journal: Journal, outward: Outward) -> None:
        self._allowed, self._journal, self._outward = allowed, journal, outward
        self.refused: list[str] = []

    async def serve(self, request: web.Request, url: URL) -> web.StreamResponse:
        host, port = _normal(url.raw_host or ""), url.port
        connect = request.method == "CONNECT"
        if not host or not port or not (connect or url.scheme == "http"):
            raise Refusal(400, "ask for CONNECT HOST:PORT, or for an http:// address")
        via = self._outward.proxy_for("https" if connect else "http", host, port)
        addresses = await self._addresses(host, port, resolve=via is None)
        seq = self._journal.note(TUNNEL, method=request.method, host=host, port=port, allowed=bool(addresses))
        await self._journal.durable()
        if not addresses:
            if authority(host, port) not in self.refused:
                self.refused.append(authority(host, port))
            name = host if port in _WEB_PORTS else authority(host, port)
            raise Refusal(403, f"this run may not reach {name}. To allow it, run with --allow-host {name}")
        counts = {"sent": 0, "received": 0}
        try:
            for address in addresses[:-1]:
                with suppress(_NotConnected):
                    return await self._open(request, url, address, via, counts)
            return await self._open(request, url, addresses[-1], via, counts)
        finally:
            with suppress(Unrecorded):
                self._journal.note(TUNNEL_CLOSED, tunnel=seq, **counts)

    async def _addresses(self, host: str, port: int, *, resolve: bool) -> list[str]:
        """Where to connect; nowhere if refused. A wildcard never leads to this machine's own services."""
        rules = [rule for rule in self._allowed if rule.covers(host, port)]
        if any(rule.host == host for rule in rules):
            return [host]
        if not rules or is_local(host):
            return []
        if not resolve:
            return [host]
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise Refusal(502, f"could not find {host}: {error}") from error
        return [address for *_, where in found if not is_local(address := str(where[0]))]

    async def _open(
        self, request: web.Request, url: URL, address: str, via: URL | None, counts: dict[str, int]
    ) -> web.StreamResponse:
        try:
            if request.method == "CONNECT":
                streams = await self._outward.connect(address, url.port or 0, via)
            else:
                headers = end_to_end(request.headers)
                headers["Host"] = url.host_port_subcomponent or ""
                reply = await self._outward.session.request(
                    request.method,
                    url.with_user(None).with_host(address),
                    headers=headers,
                    data=request.content if request.body_exists else None,
                    allow_redirects=False,
                    proxy=via,
                )
        except (aiohttp.ClientError, OSError, EOFError, asyncio.LimitOverrunError) as error:
            raise _NotConnected(502, f"could not reach {url.host}: {type(error).__name__}") from error
        if request.method == "CONNECT":
            return await _splice(request, *streams, counts)
        async with reply:
            counts["sent"] = request.content.total_bytes if request.body_exists else 0
            return await _pass_reply(request, reply, counts)


class _NotConnected(Refusal):
    pass


class _RawBytes:
    """Takes the place of aiohttp's parser once a connection has become a tunnel."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.reader = asyncio.StreamReader()
        self.reader.set_transport(transport)

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.reader.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self.reader.feed_eof()


async def _splice(
    request: web.Request, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, counts: dict[str, int]
) -> web.StreamResponse:
    async def send(harness: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while piece := await harness.read(_PIECE_BYTES):
                counts["sent"] += len(piece)
                writer.write(piece)
                await writer.drain()

    if request.transport is None:
        writer.close()
        raise ConnectionResetError
    raw = _RawBytes(request.transport)
    request.protocol.set_parser(cast(Any, raw))
    sending = asyncio.create_task(send(raw.reader))
    try:
        await request.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with suppress(OSError):
            while piece := await reader.read(_PIECE_BYTES):
                counts["received"] += len(piece)
                await request.writer.write(piece)
    finally:
        sending.cancel()
        writer.close()
        hang_up(request)
    return web.Response()


async def _pass_reply(
    request: web.Request, reply: aiohttp.ClientResponse, counts: dict[str, int]
) -> web.StreamResponse:
    response = Relayed(reply.status, reply.reason, end_to_end(reply.headers))
    await response.prepare(request)
    try:
        async for piece in reply.content.iter_any():
            counts["received"] += len(piece)
            await response.write(piece)
    except aiohttp.ClientError:
        hang_up(request)
    return response


def _normal(host: str) -> str:
    return host.lower().rstrip(".")
