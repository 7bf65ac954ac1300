"""The proxy's listeners, and the life of one request."""

import asyncio
import logging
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

from firsthand.run.witness.proxy.credentials import Outgoing, ProviderKey, prepare
from firsthand.run.witness.proxy.messages import Refusal, drop_added_headers, end_to_end, read_body
from firsthand.run.witness.proxy.outward import MAX_HEADER_BYTES, Outward, cause_of, is_local
from firsthand.run.witness.proxy.recording import (
    MAX_MESSAGE_BYTES,
    Chain,
    Journal,
    Observer,
    Recording,
    Unrecorded,
)
from firsthand.run.witness.proxy.relay import Relay
from firsthand.run.witness.proxy.routes import Route, choose
from firsthand.run.witness.proxy.tunnels import AllowedHost, Tunnels
from firsthand.run.witness.proxy.websocket import relay_websocket, wants_websocket
from firsthand_proto.errors import FirsthandError, FormatError

INBOX_PATH = "/_firsthand/events"

# The harness owns the terminal, and aiohttp's complaints about a bad request quote its headers.
_QUIET = logging.Logger(__name__)
_QUIET.addHandler(logging.StreamHandler() if os.environ.get("FIRSTHAND_DEBUG") else logging.NullHandler())


class Proxy:
    """Serves within `async with`. It leaves the chain open: ending it is the caller's statement to make."""

    def __init__(
        self,
        chain: Chain,
        routes: Sequence[Route],
        *,
        keys: Sequence[ProviderKey] = (),
        allow_hosts: Sequence[str] = (),
        inbox: Callable[[bytes], object] | None = None,
        observe: Observer | None = None,
        port: int | None = 0,
        unix_socket: Path | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self._journal = Journal(chain)
        self._routes, self._keys = routes, [key for key in keys if key.placeholder]
        self._allowed = [AllowedHost.parse(host) for host in allow_hosts]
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

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._outward = Outward(self._environ)
            stack.push_async_callback(self._outward.close)
            self._tunnels = Tunnels(self._allowed, self._journal, self._outward)
            runner = self._runner()
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await self._listen(runner)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
        await self._cleanup.aclose()

    def _runner(self) -> web.AppRunner:
        # As a middleware, because aiohttp's router has no pattern that matches a CONNECT.
        @web.middleware
        async def everything(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._serve(request)

        application = web.Application(middlewares=[everything], logger=_QUIET)
        application.on_response_prepare.append(drop_added_headers)
        return web.AppRunner(
            application,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_QUIET,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            shutdown_timeout=1,
        )

    async def _listen(self, runner: web.AppRunner) -> None:
        if self._wanted_port is not None:
            listener = socket.create_server(("127.0.0.1", self._wanted_port))
            self.port = listener.getsockname()[1]
            await web.SockSite(runner, listener, backlog=1024).start()
        if self._unix_socket is not None:
            await web.UnixSite(runner, self._unix_socket, backlog=1024).start()
            self._unix_socket.chmod(0o600)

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
        body = await read_body(request, MAX_MESSAGE_BYTES)
        outgoing = prepare(url, end_to_end(request.headers), self._keys)
        recording = Recording(self._journal, request.method, outgoing, body, self._observe)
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
