"""The life of one witnessed request: it is read, recorded and forwarded, and its reply is relayed."""

from collections.abc import Sequence
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from firsthand.run.witness.proxy.connection import Connection
from firsthand.run.witness.proxy.credentials import Outgoing, ProviderKey, prepare
from firsthand.run.witness.proxy.journal import Journal, Unrecorded
from firsthand.run.witness.proxy.messages import MAX_MESSAGE_BYTES, Refusal, TooLarge, end_to_end, read_body
from firsthand.run.witness.proxy.outward import Outward, cause_of
from firsthand.run.witness.proxy.recording import Asked, Hearer, Observer, Recorder, Recording
from firsthand.run.witness.proxy.relay import Relay
from firsthand.run.witness.proxy.routes import WitnessedHost
from firsthand.run.witness.proxy.services import ServiceRecording, is_service_call
from firsthand.run.witness.proxy.tokens import Tokens
from firsthand.run.witness.proxy.websocket import relay_websocket, wants_websocket
from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.exchange import is_model_call
from firsthand_reconciler.wire.headers import OVERSIZED


class Witness:
    """Serves the witnessed requests of one run, however they reached the proxy."""

    def __init__(
        self,
        journal: Journal,
        outward: Outward,
        keys: Sequence[ProviderKey],
        observe: Observer | None,
        hear: Hearer | None,
    ) -> None:
        self._journal, self._outward, self._observe = journal, outward, observe
        self._hear = hear
        self._keys = [key for key in keys if key.placeholder]
        self._tokens = Tokens()
        self.stopping = False
        self.exchanges = 0

    async def serve_host(self, request: web.Request, host: WitnessedHost, target: URL) -> web.StreamResponse:
        """For a client that addressed the host by its own name."""
        url = host.url(target.raw_path, target.raw_query_string, is_model_call=is_model_call(target.raw_path))
        return await self.serve(request, url, host if url.raw_host == host.name else None)

    async def serve(
        self, request: web.Request, url: URL, host: WitnessedHost | None = None
    ) -> web.StreamResponse:
        """Forwards a request to `url`. Without `host`, no path is described."""
        return await self.relay(request, await self._read(request, url, host), host)

    async def relay(
        self, request: web.Request, asked: Asked, host: WitnessedHost | None = None
    ) -> web.StreamResponse:
        """Records and forwards a request that has been read."""
        self._tokens.remember(asked.outgoing.secrets.values)
        if not wants_websocket(request) and is_service_call(host, asked):
            return await self._relay(request, asked, ServiceRecording(self._journal, asked, self._tokens))
        recording = Recording(self._journal, asked, self._tokens, self._observe, self._hear)
        await recording.open()
        self.exchanges += 1
        try:
            return await self._relay(request, asked, recording)
        finally:
            self.exchanges += max(recording.turns - 1, 0)

    async def read_body(
        self, request: web.Request, outgoing: Outgoing, limit: int = MAX_MESSAGE_BYTES
    ) -> bytes:
        """A request's body. One that is over the limit is noted in the chain, and refused."""
        try:
            return await read_body(request, limit)
        except TooLarge as refusal:
            path = outgoing.secrets.storable_path(outgoing.url)
            self._journal.note(OVERSIZED, method=request.method, path=path, limit=str(refusal))
            await self._journal.durable()
            raise

    async def _read(self, request: web.Request, url: URL, host: WitnessedHost | None) -> Asked:
        headers = end_to_end(request.headers)
        if host and request.headers.get("Host") == f"{host.name}:{url.port}":
            headers["Host"] = request.headers["Host"]  # a signature covers its spelling
        outgoing = prepare(url, headers, self._keys)
        body = await self.read_body(request, outgoing)
        return Asked(request.method, outgoing, body, Connection.of(request).accepted_us)

    async def _relay(self, request: web.Request, asked: Asked, recorder: Recorder) -> web.StreamResponse:
        try:
            await recorder.durable()
            if asked.refusal:
                raise asked.refusal
            return await self._forward(request, asked, recorder)
        except Refusal as refusal:
            with suppress(Unrecorded):
                await recorder.end("unreachable", str(refusal))
            raise
        finally:
            with suppress(Unrecorded):
                await recorder.end("proxy_stopped" if self.stopping else "client_left")

    async def _forward(self, request: web.Request, asked: Asked, recorder: Recorder) -> web.StreamResponse:
        outgoing, url = asked.outgoing, asked.outgoing.url
        try:
            if wants_websocket(request) and isinstance(recorder, Recording):
                return await relay_websocket(request, self._outward, outgoing, recorder)
            reply = await self._outward.request(asked.method, url, outgoing.headers, asked.body)
        except (aiohttp.ClientError, TimeoutError, FormatError, ValueError) as error:
            if recorder.ended or request.transport is None:
                raise
            raise Refusal(502, f"no answer from {url.origin()}: {cause_of(error)}") from error
        async with reply:
            return await Relay(request, reply, outgoing, recorder, asked.screen).run()
