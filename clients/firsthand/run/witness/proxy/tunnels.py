"""The proxy as a way to other hosts: CONNECT and absolute-URI requests.

Each attempt is recorded with its host and port. What passes is neither read nor stored.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from firsthand.run.hosts import WEB_PORTS, AllowedHost, normal_host
from firsthand.run.witness.proxy.connection import Connection, Counts, splice
from firsthand.run.witness.proxy.journal import Journal, Unrecorded
from firsthand.run.witness.proxy.messages import Forbidden, Refusal, Relayed, end_to_end, hang_up
from firsthand.run.witness.proxy.outward import Outward, authority, is_local
from firsthand_reconciler.wire.headers import TUNNEL, TUNNEL_CLOSED

# Given the host, the port and the client's own port. Returns one line that tells the user what to type.
Adviser = Callable[[str, int, int], Awaitable[str]]


@dataclass
class Access:
    """Where tunnels may lead."""

    allowed: list[AllowedHost] = field(default_factory=list)
    anywhere: bool = False  # no sandbox holds the client, so it could connect by itself
    on_refusal: Adviser | None = None


class Tunnels:
    """Opens or refuses each tunnel, and records that."""

    def __init__(self, access: Access, journal: Journal, outward: Outward) -> None:
        self._access, self._journal, self._outward = access, journal, outward

    async def serve(self, request: web.Request, url: URL) -> web.StreamResponse:
        """`url` is a CONNECT's host and port, or a whole address."""
        host, port = normal_host(url.raw_host or ""), url.port
        connect = request.method == "CONNECT"
        if not host or not port or not (connect or url.scheme in ("http", "https")):
            raise Refusal(400, "ask for CONNECT HOST:PORT, or for an http or https address")
        via = self._outward.proxy_for("https" if connect else url.scheme, host, port)
        addresses = await self._addresses(host, port, resolve=via is None)
        seq = self._journal.note(TUNNEL, method=request.method, host=host, port=port, allowed=bool(addresses))
        await self._journal.durable()
        if not addresses:
            raise await self._refusal(request, host, port)
        counts = Counts()
        try:
            for address in addresses[:-1]:
                with suppress(_NotConnected):
                    return await self._open(request, url, address, via, counts)
            return await self._open(request, url, addresses[-1], via, counts)
        finally:
            with suppress(Unrecorded):
                self._journal.note(TUNNEL_CLOSED, tunnel=seq, **asdict(counts))

    async def _refusal(self, request: web.Request, host: str, port: int) -> Refusal:
        if self._access.on_refusal:
            return Forbidden(await self._access.on_refusal(host, port, Connection.of(request).client_port))
        name = host if port in WEB_PORTS else authority(host, port)
        return Forbidden(f"this run may not reach {name}. To allow it, run with --allow-host {name}")

    async def _addresses(self, host: str, port: int, *, resolve: bool) -> list[str]:
        """Where to connect; nowhere if refused. A wildcard never leads to this machine's own services."""
        rules = [rule for rule in self._access.allowed if rule.covers(host, port)]
        if self._access.anywhere or any(rule.host == host for rule in rules):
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
        self, request: web.Request, url: URL, address: str, via: URL | None, counts: Counts
    ) -> web.StreamResponse:
        try:
            if request.method == "CONNECT":
                streams = await self._outward.connect(address, url.port or 0, via)
            else:
                reply = await self._ask(request, url, address, via)
        except (aiohttp.ClientError, OSError, EOFError, UnicodeError, asyncio.LimitOverrunError) as error:
            raise _NotConnected(502, f"could not reach {url.host}: {type(error).__name__}") from error
        if request.method == "CONNECT":
            return await splice(request, *streams, counts)
        async with reply:
            counts.sent = request.content.total_bytes if request.body_exists else 0
            return await _pass_reply(request, reply, counts)

    async def _ask(
        self, request: web.Request, url: URL, address: str, via: URL | None
    ) -> aiohttp.ClientResponse:
        headers = end_to_end(request.headers)
        headers["Host"] = url.host_port_subcomponent or ""
        return await self._outward.session.request(
            request.method,
            url.with_user(None).with_host(address),
            headers=headers,
            data=request.content if request.body_exists else None,
            allow_redirects=False,
            proxy=via,
            server_hostname=url.raw_host if url.scheme == "https" else None,
        )


class _NotConnected(Refusal):
    pass


async def _pass_reply(
    request: web.Request, reply: aiohttp.ClientResponse, counts: Counts
) -> web.StreamResponse:
    response = Relayed(reply.status, reply.reason, end_to_end(reply.headers))
    await response.prepare(request)
    try:
        async for piece in reply.content.iter_any():
            counts.received += len(piece)
            await response.write(piece)
    except aiohttp.ClientError:
        hang_up(request)
    return response
