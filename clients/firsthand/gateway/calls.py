"""One run's model calls: each is screened, given the key, and handed to the proxy's witness."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from aiohttp import web

from firsthand.gateway.endpoints import WEBSOCKET, Api, Endpoint, find_endpoint
from firsthand.gateway.run_secrets import scrubbed
from firsthand.gateway.stored import StoredState
from firsthand.gateway.upstreams import Upstream, default_upstream
from firsthand.run.witness.proxy.connection import Connection
from firsthand.run.witness.proxy.messages import Refusal, end_to_end
from firsthand.run.witness.proxy.recording import Asked, decoded
from firsthand.run.witness.proxy.websocket import wants_websocket
from firsthand.run.witness.proxy.witnessing import Witness

RefusalCounter = Callable[[int, str], None]  # given the status and the peer

_ARRIVAL_SECONDS = 120
_LARGEST_SCREENED_HERE = 1 << 20  # a larger body would hold up the other runs
_NO_MODEL_PATH = (
    "the gateway forwards only calls to a model, such as POST /chat/completions, /responses or /v1/messages "
    "under the run's base URL, and this method and path are not among them"
)


class ModelCalls:
    """A refused request is recorded too, since the agent's report may hold the prompt that it tried to send."""

    def __init__(
        self, witness: Witness, upstreams: Mapping[str, Upstream], max_bytes: int, on_refusal: RefusalCounter
    ) -> None:
        self._witness, self._upstreams, self._max_bytes = witness, upstreams, max_bytes
        self._on_refusal = on_refusal
        self._own: defaultdict[str, set[str]] = defaultdict(set)  # ids of stored state, at each upstream

    async def serve(self, request: web.Request, path: str) -> web.StreamResponse:
        """`path` is what follows the run's base URL, not decoded."""
        upstream, path, endpoint = self._route(request, path)
        headers = end_to_end(request.headers)
        # The body is forwarded and stored as it was screened.
        encoding = ",".join(headers.popall("Content-Encoding", []))
        headers.popall("Content-Length", None)
        api = _speaks(endpoint, request.headers) if endpoint else None
        outgoing = upstream.outgoing(api, path, request.rel_url.raw_query_string, headers)
        asked = Asked(request.method, outgoing, b"", Connection.of(request).accepted_us)
        if endpoint and request.method == "POST" and not endpoint.stored:
            asked = await self._with_body(asked, request, encoding)
        try:
            asked = replace(asked, screen=await self._screen(asked, endpoint, upstream))
        except Refusal as refusal:
            asked = replace(asked, refusal=refusal)
        if asked.refusal:
            self._on_refusal(asked.refusal.status, request.remote or "")
        return await self._witness.relay(request, asked)

    def _route(self, request: web.Request, path: str) -> tuple[Upstream, str, Endpoint | None]:
        """A path may begin with an upstream's name."""
        method = WEBSOCKET if wants_websocket(request) else request.method
        name, _, rest = path.removeprefix("/").partition("/")
        if name in self._upstreams and (endpoint := find_endpoint(method, f"/{rest}")):
            return self._upstreams[name], f"/{rest}", endpoint
        endpoint = find_endpoint(method, path)
        api = _speaks(endpoint, request.headers) if endpoint else None
        return default_upstream(self._upstreams, api), path, endpoint

    async def _with_body(self, asked: Asked, request: web.Request, encoding: str) -> Asked:
        async with asyncio.timeout(_ARRIVAL_SECONDS):
            sent = await self._witness.read_body(request, asked.outgoing, self._max_bytes)
        body = await asyncio.to_thread(decoded, sent, encoding, self._max_bytes) if encoding else sent
        if body is None:
            message = f"the request does not decompress, or is then over {self._max_bytes} bytes"
            return replace(asked, refusal=Refusal(400, message))
        return replace(asked, body=scrubbed(body))

    async def _screen(self, asked: Asked, endpoint: Endpoint | None, upstream: Upstream) -> StoredState:
        if endpoint is None:
            raise Refusal(403, _NO_MODEL_PATH)
        screen = StoredState(endpoint.api, self._own[upstream.name])
        screen.require("the path", endpoint.stored)
        if len(asked.body) > _LARGEST_SCREENED_HERE:
            await asyncio.to_thread(screen.sent, asked.body)
        elif asked.body:
            screen.sent(asked.body)
        return screen


def _speaks(endpoint: Endpoint, headers: Mapping[str, str]) -> Api:
    """Every provider has a list of models, so there the client's headers tell whose is meant."""
    if endpoint.api is Api.STATELESS and "anthropic-version" in headers:
        return Api.MESSAGES
    if endpoint.api is Api.STATELESS and "x-goog-api-key" in headers:
        return Api.GEMINI
    return endpoint.api
