"""One run's model calls: each is screened, given the key, and handed to the proxy's witness."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from aiohttp import web

from firsthand.gateway.endpoints import WEBSOCKET, Api, Endpoint, find_endpoint
from firsthand.gateway.run_secrets import scrubbed
from firsthand.gateway.stored import StoredState
from firsthand.gateway.upstreams import Upstream, default_upstream
from firsthand.run.witness.proxy.connection import Connection
from firsthand.run.witness.proxy.messages import Refusal, TooLarge
from firsthand.run.witness.proxy.recording import Asked, decoded
from firsthand.run.witness.proxy.websocket import wants_websocket
from firsthand.run.witness.proxy.witnessing import Witness

_ARRIVAL_SECONDS = 120
_LARGEST_SCREENED_HERE = 1 << 20  # a larger body would hold up the other runs
_NO_MODEL_PATH = (
    "the gateway forwards only calls to a model, such as POST /chat/completions, /responses or /v1/messages "
    "under the run's base URL, and this method and path are not among them"
)


@dataclass(frozen=True)
class Terms:
    """What the gateway allows one run's calls, and how they are counted."""

    upstreams: Mapping[str, Upstream]
    max_bytes: int
    admit: Callable[[], None]  # counts a call, or raises Refusal
    on_refusal: Callable[[int, str], None]  # given the status and the peer


class _Screen:
    """A message on a WebSocket is a call like any other, so the same limits hold for it."""

    def __init__(self, state: StoredState, terms: Terms) -> None:
        self._state, self._terms = state, terms

    def sent(self, message: bytes) -> bytes:
        try:
            if len(message) > self._terms.max_bytes:
                raise TooLarge(self._terms.max_bytes)
            self._terms.admit()
            self._state.check(message)
        except Refusal as refusal:
            self._terms.on_refusal(refusal.status, "")
            raise
        return scrubbed(message)

    def heard(self, headers: Mapping[str, str], piece: bytes) -> None:
        self._state.learn(headers, piece)


class ModelCalls:
    """A request that its screening refuses is recorded too, so that an auditor sees what was tried."""

    def __init__(self, witness: Witness, terms: Terms) -> None:
        self._witness, self._terms = witness, terms
        self._own: defaultdict[str, set[str]] = defaultdict(set)  # ids of stored state, at each upstream

    async def serve(self, request: web.Request, path: str) -> web.StreamResponse:
        """`path` is what follows the run's base URL, not decoded."""
        self._terms.admit()
        upstream, path, endpoint = self._route(request, path)
        api = _speaks(endpoint, request) if endpoint else None
        outgoing = upstream.outgoing(api, path, request.rel_url.raw_query_string, request.headers)
        asked = Asked(request.method, outgoing, b"", Connection.of(request).accepted_us)
        if endpoint and request.method == "POST" and not endpoint.stored:
            asked = await self._with_body(asked, request)
        try:
            asked = replace(asked, screen=await self._screen(asked, endpoint, upstream))
        except Refusal as refusal:
            asked = replace(asked, refusal=refusal)
        if asked.refusal:
            self._terms.on_refusal(asked.refusal.status, request.remote or "")
        return await self._witness.relay(request, asked)

    def _route(self, request: web.Request, path: str) -> tuple[Upstream, str, Endpoint | None]:
        """A path may begin with an upstream's name."""
        upstreams = self._terms.upstreams
        method = WEBSOCKET if wants_websocket(request) else request.method
        name, _, rest = path.removeprefix("/").partition("/")
        if name in upstreams and (endpoint := find_endpoint(method, f"/{rest}")):
            return upstreams[name], f"/{rest}", endpoint
        endpoint = find_endpoint(method, path)
        return default_upstream(upstreams, _speaks(endpoint, request) if endpoint else None), path, endpoint

    async def _with_body(self, asked: Asked, request: web.Request) -> Asked:
        """The body goes on as it is screened, as plain JSON, so that no provider can read it otherwise."""
        limit, encoding = self._terms.max_bytes, request.headers.get("Content-Encoding")
        async with asyncio.timeout(_ARRIVAL_SECONDS):
            sent = await self._witness.read_body(request, asked.outgoing, limit)
        body = await asyncio.to_thread(decoded, sent, encoding, limit) if encoding else sent
        if body is None:
            message = f"the request does not decompress, or is then over {limit} bytes"
            return replace(asked, refusal=Refusal(400, message))
        asked.outgoing.headers["Content-Type"] = "application/json"
        return replace(asked, body=scrubbed(body))

    async def _screen(self, asked: Asked, endpoint: Endpoint | None, upstream: Upstream) -> _Screen:
        if endpoint is None:
            raise Refusal(403, _NO_MODEL_PATH)
        state = StoredState(endpoint.api, self._own[upstream.name])
        state.require("the path", endpoint.stored)
        if len(asked.body) > _LARGEST_SCREENED_HERE:
            await asyncio.to_thread(state.check, asked.body)
        elif asked.body:
            state.check(asked.body)
        return _Screen(state, self._terms)


def _speaks(endpoint: Endpoint, request: web.Request) -> Api:
    """Every provider has a list of models, so there the client's headers tell whose is meant."""
    lists_models = endpoint.api is Api.STATELESS and request.method == "GET"
    if lists_models and "anthropic-version" in request.headers:
        return Api.MESSAGES
    if lists_models and "x-goog-api-key" in request.headers:
        return Api.GEMINI
    return endpoint.api
