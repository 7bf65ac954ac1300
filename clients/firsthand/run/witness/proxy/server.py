"""The proxy's listeners, and where each request to them goes."""

import asyncio
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Self

from aiohttp import web
from yarl import URL

from firsthand.run.hosts import AllowedHost, normal_host
from firsthand.run.witness.inbox import http as reports
from firsthand.run.witness.inbox.door import GrpcDoor
from firsthand.run.witness.inbox.inbox import Inbox
from firsthand.run.witness.proxy.authority import RunAuthority
from firsthand.run.witness.proxy.connection import Connection, end_tls, make_runner
from firsthand.run.witness.proxy.credentials import ProviderKey
from firsthand.run.witness.proxy.journal import Chain, Journal, Unrecorded
from firsthand.run.witness.proxy.messages import (
    MAX_HEADER_BYTES,
    Refusal,
)
from firsthand.run.witness.proxy.outward import Outward, is_local
from firsthand.run.witness.proxy.recording import Hearer, Observer
from firsthand.run.witness.proxy.routes import Route, WitnessedHost, choose
from firsthand.run.witness.proxy.tunnels import Access, Adviser, Tunnels
from firsthand.run.witness.proxy.witnessing import Witness
from firsthand_proto.errors import FormatError
from firsthand_proto.payloads import BodyWriter
from firsthand_reconciler.wire.headers import OVERSIZED


class Proxy:
    """Serves within `async with`. It leaves the chain open: ending it is the caller's statement to make.

    A request is witnessed if it comes for a path under one of `routes`, or for one of `hosts`, whose clients
    must trust `authority`. Other hosts get tunnels. `port` may be a socket that already listens.
    """

    def __init__(
        self,
        chain: Chain,
        routes: Sequence[Route],
        *,
        hosts: Sequence[WitnessedHost] = (),
        authority: RunAuthority | None = None,
        keys: Sequence[ProviderKey] = (),
        allow_hosts: Sequence[str] = (),
        allow_all: bool = False,
        on_refusal: Adviser | None = None,
        bodies: BodyWriter | None = None,
        inbox: Inbox | None = None,
        observe: Observer | None = None,
        hear: Hearer | None = None,
        port: int | socket.socket = 0,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self._journal = Journal(chain, bodies)
        self._routes, self._keys, self._authority = routes, keys, authority
        self._hosts = {(host.name, host.port): host for host in hosts}
        self._access = Access([AllowedHost.parse(host) for host in allow_hosts], allow_all, on_refusal)
        self._inbox, self._observe, self._hear = inbox, observe, hear
        self._wanted_port, self._environ = port, environ
        self._serving: set[asyncio.Task[object]] = set()
        self.port = 0

    @property
    def url(self) -> str:
        """Where it listens."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def exchanges(self) -> int:
        """How many were recorded whole."""
        return self._witness.exchanges

    def allow(self, host: str) -> None:
        """Opens tunnels to one more host, from now on."""
        self._access.allowed.append(AllowedHost.parse(host))

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            outward = Outward(self._environ)
            stack.push_async_callback(outward.close)
            self._tunnels = Tunnels(self._access, self._journal, outward)
            self._witness = Witness(self._journal, outward, self._keys, self._observe, self._hear)
            self._runner = make_runner(self._serve)
            await self._runner.setup()
            stack.push_async_callback(self._runner.cleanup)
            await self._listen(stack)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._witness.stopping = True
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
        await self._cleanup.aclose()

    async def _listen(self, stack: AsyncExitStack) -> None:
        loop, listener = asyncio.get_running_loop(), self._wanted_port
        if isinstance(listener, int):
            listener = socket.create_server(("127.0.0.1", listener))
        self.port = listener.getsockname()[1]
        door = GrpcDoor(self._find_inbox)
        stack.push_async_callback(door.close)
        server = await loop.create_server(lambda: door.sort(self._connection()), sock=listener, backlog=1024)
        stack.callback(server.close)

    def _connection(self) -> Connection:
        assert self._runner.server is not None
        return Connection(self._runner.server, self._note_long_header)

    def _note_long_header(self) -> None:
        with suppress(Unrecorded):
            self._journal.note(OVERSIZED, limit=f"a header may be at most {MAX_HEADER_BYTES >> 10} KiB")

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task is not None
        self._serving.add(task)
        try:
            if self._witness.stopping:
                raise Refusal(503, "the run has ended")
            return await self._dispatch(request)
        except Refusal as refusal:
            return refusal.response()
        except FormatError as error:
            return Refusal(400, str(error)).response()
        finally:
            self._serving.discard(task)

    async def _dispatch(self, request: web.Request) -> web.StreamResponse:
        target = _target(request)
        if host := Connection.of(request).host:
            return await self._serve_inside_tls(request, target, host)
        to_this_proxy = target.port == self.port and is_local(target.host or "")
        if request.method == "CONNECT" or (target.absolute and not to_this_proxy):
            return await self._serve_as_proxy(request, target)
        if self._inbox and reports.serves(target.raw_path):
            return await reports.serve(self._inbox, request, target.raw_path)
        route = choose(self._routes, target.raw_path, request.headers)
        if route is None:
            raise Refusal(404, "this run has no upstream for that path. Name one with --upstream URL")
        return await self._witness.serve(request, route.target(target.raw_path, target.raw_query_string))

    async def _serve_as_proxy(self, request: web.Request, target: URL) -> web.StreamResponse:
        """A witnessed host never gets a tunnel, whatever is allowed."""
        is_plain = target.scheme == "http" and target.port == 80
        host = self._hosts.get((normal_host(target.raw_host or ""), 443 if is_plain else target.port or 0))
        if host is None or self._authority is None:
            return await self._tunnels.serve(request, target)
        if request.method == "CONNECT":
            inner = self._connection()
            inner.host, inner.accepted_us = host, Connection.of(request).accepted_us
            return await end_tls(request, inner, self._authority.context_for(host.name))
        return await self._witness.serve_host(request, host, target)

    async def _serve_inside_tls(
        self, request: web.Request, target: URL, host: WitnessedHost
    ) -> web.StreamResponse:
        """The request goes to the host that the CONNECT named, so its Host header cannot lead elsewhere."""
        if request.method == "CONNECT" or target.absolute:
            raise Refusal(400, f"this connection is to {host.name}, so a request must name only a path")
        return await self._witness.serve_host(request, host, target)

    async def _find_inbox(self, token: str) -> Inbox | None:
        """Whoever reaches this port is in the run, and needs no token."""
        return self._inbox


def _target(request: web.Request) -> URL:
    """What the request line names: a path, a whole address, or a host and a port."""
    if request.raw_path.startswith("/"):
        return request.rel_url
    try:
        return URL(("//" if request.method == "CONNECT" else "") + request.raw_path, encoded=True)
    except ValueError as error:
        raise Refusal(400, "the request's address cannot be read") from error
