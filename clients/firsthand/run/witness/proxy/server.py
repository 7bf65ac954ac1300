"""The proxy's listeners, and the life of one request."""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from firsthand.run.hosts import AllowedHost
from firsthand.run.witness.proxy.connection import QUIET, Connection
from firsthand.run.witness.proxy.credentials import Outgoing, ProviderKey, prepare
from firsthand.run.witness.proxy.journal import Chain, Journal, Unrecorded
from firsthand.run.witness.proxy.messages import (
    MAX_HEADER_BYTES,
    MAX_MESSAGE_BYTES,
    Refusal,
    TooLarge,
    drop_added_headers,
    end_to_end,
    read_body,
)
from firsthand.run.witness.proxy.outward import Outward, cause_of, is_local
from firsthand.run.witness.proxy.recording import Observer, Recording
from firsthand.run.witness.proxy.relay import Relay
from firsthand.run.witness.proxy.routes import Route, choose
from firsthand.run.witness.proxy.tunnels import Access, Adviser, Tunnels
from firsthand.run.witness.proxy.websocket import relay_websocket, wants_websocket
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.payloads import BodyWriter
from firsthand_reconciler.wire.headers import OVERSIZED

INBOX_PATH = "/_firsthand/events"


class Proxy:
    """Serves within `async with`. It leaves the chain open: ending it is the caller's statement to make."""

    def __init__(
        self,
        chain: Chain,
        routes: Sequence[Route],
        *,
        keys: Sequence[ProviderKey] = (),
        allow_hosts: Sequence[str] = (),
        on_refusal: Adviser | None = None,
        bodies: BodyWriter | None = None,
        inbox: Callable[[bytes], object] | None = None,
        observe: Observer | None = None,
        port: int | None = 0,
        unix_socket: Path | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self._journal = Journal(chain, bodies)
        self._routes, self._keys = routes, [key for key in keys if key.placeholder]
        self._access = Access([AllowedHost.parse(host) for host in allow_hosts], on_refusal=on_refusal)
        self._inbox, self._observe = inbox, observe
        self._wanted_port, self._unix_socket, self._environ = port, unix_socket, environ
        self._serving: set[asyncio.Task[object]] = set()
        self._stopping = False
        self.port = 0
        self.exchanges = 0
        self.passed_credential = False

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def refused(self) -> list[str]:
        """Each `host:port` that the harness asked for and was not allowed."""
        return self._tunnels.refused

    def allow(self, host: str) -> None:
        """Opens tunnels to one more host, from now on."""
        self._access.allowed.append(AllowedHost.parse(host))

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._outward = Outward(self._environ)
            stack.push_async_callback(self._outward.close)
            self._tunnels = Tunnels(self._access, self._journal, self._outward)
            self._runner = self._make_runner()
            await self._runner.setup()
            stack.push_async_callback(self._runner.cleanup)
            await self._listen(stack)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
        await self._cleanup.aclose()

    def _make_runner(self) -> web.AppRunner:
        # As a middleware, because aiohttp's router has no pattern that matches a CONNECT.
        @web.middleware
        async def everything(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._serve(request)

        application = web.Application(middlewares=[everything], logger=QUIET)
        application.on_response_prepare.append(drop_added_headers)
        return web.AppRunner(application, handler_cancellation=True, shutdown_timeout=1)

    async def _listen(self, stack: AsyncExitStack) -> None:
        loop = asyncio.get_running_loop()
        if self._wanted_port is not None:
            listener = socket.create_server(("127.0.0.1", self._wanted_port))
            self.port = listener.getsockname()[1]
            server = await loop.create_server(self._connection, sock=listener, backlog=1024)
            stack.callback(server.close)
        if self._unix_socket is not None:
            server = await loop.create_unix_server(self._connection, self._unix_socket, backlog=1024)
            stack.callback(server.close)
            self._unix_socket.chmod(0o600)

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
            if self._stopping:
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
        to_this_proxy = target.port == self.port and is_local(target.host or "")
        if request.method == "CONNECT" or (target.absolute and not to_this_proxy):
            return await self._tunnels.serve(request, target)
        if target.raw_path == INBOX_PATH:
            return await self._receive_events(request)
        route = choose(self._routes, target.raw_path, request.headers)
        if route is None:
            raise Refusal(404, "this run has no upstream for that path. Name one with --upstream URL")
        return await self._witness(request, route.target(target.raw_path, target.raw_query_string))

    async def _receive_events(self, request: web.Request) -> web.Response:
        if self._inbox is None or request.method != "POST":
            raise Refusal(404, "events can be sent only by POST, in a run that has a harness writer")
        body = await read_body(request, 2 * MAX_MESSAGE_BYTES)
        try:
            await asyncio.to_thread(self._inbox, body)
        except FormatError:
            raise
        except (FirsthandError, OSError) as error:
            raise Unrecorded(error) from error
        return web.json_response({})

    async def _witness(self, request: web.Request, url: URL) -> web.StreamResponse:
        outgoing = prepare(url, end_to_end(request.headers), self._keys)
        try:
            body = await read_body(request, MAX_MESSAGE_BYTES)
        except TooLarge as refusal:
            path = outgoing.secrets.storable_path(outgoing.url)
            self._journal.note(OVERSIZED, method=request.method, path=path, limit=str(refusal))
            await self._journal.durable()
            raise
        connected_us = Connection.of(request).accepted_us
        recording = Recording(self._journal, request.method, outgoing, body, self._observe, connected_us)
        self.exchanges += 1
        self.passed_credential |= outgoing.credential == "passed_through"
        try:
            await recording.durable()
            return await self._forward(request, outgoing, body, recording)
        except Refusal as refusal:
            with suppress(Unrecorded):
                recording.end("unreachable", str(refusal))
            raise
        finally:
            self.exchanges += max(recording.turns - 1, 0)
            with suppress(Unrecorded):
                recording.end("proxy_stopped" if self._stopping else "client_left")

    async def _forward(
        self, request: web.Request, outgoing: Outgoing, body: bytes, recording: Recording
    ) -> web.StreamResponse:
        url = outgoing.url
        try:
            if wants_websocket(request):
                return await relay_websocket(request, self._outward, outgoing, recording)
            reply = await self._outward.request(request.method, url, outgoing.headers, body)
        except (aiohttp.ClientError, TimeoutError, FormatError, ValueError) as error:
            if recording.ended or request.transport is None:
                raise
            raise Refusal(502, f"no answer from {url.origin()}: {cause_of(error)}") from error
        async with reply:
            return await Relay(request, reply, outgoing, recording).run()


def _target(request: web.Request) -> URL:
    """What the request line names: a path, a whole address, or a host and a port."""
    if request.raw_path.startswith("/"):
        return request.rel_url
    try:
        return URL(("//" if request.method == "CONNECT" else "") + request.raw_path, encoded=True)
    except ValueError as error:
        raise Refusal(400, "the request's address cannot be read") from error
