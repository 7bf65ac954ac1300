"""One run's model calls: each is screened, given the key, and handed to the proxy's witness."""

import asyncio
from collections import defaultdict
from dataclasses import replace

from aiohttp import web

from firsthand.gateway.endpoints import WEBSOCKET, Api, Endpoint, find_endpoint
from firsthand.gateway.run_secrets import scrubbed
from firsthand.gateway.screen import CallScreen, Terms
from firsthand.gateway.stored import StoredState
from firsthand.gateway.upstreams import Upstream, default_upstream
from firsthand.run.witness.proxy.connection import Connection
from firsthand.run.witness.proxy.journal import Chain, Journal
from firsthand.run.witness.proxy.messages import Refusal
from firsthand.run.witness.proxy.outward import Outward
from firsthand.run.witness.proxy.recording import Asked, decoded
from firsthand.run.witness.proxy.websocket import wants_websocket
from firsthand.run.witness.proxy.witnessing import Witness
from firsthand_proto.events import GAP

_MAX_AT_ONCE = 256
_ARRIVAL_SECONDS = 120
_LARGEST_SCREENED_HERE = 1 << 20  # a larger body would hold up the other runs
_NO_MODEL_PATH = (
    "the gateway forwards only calls to a model, such as POST /chat/completions, /responses or /v1/messages "
    "under the run's base URL, and this method and path are not among them"
)


class ModelCalls:
    """The agent may have reported a prompt that is then refused. So a refused request is recorded too, and one
    that could not be read leaves a gap. Otherwise an audit would take that prompt for made up.
    """

    def __init__(self, chain: Chain, outward: Outward, terms: Terms) -> None:
        self._journal, self._terms = Journal(chain), terms
        self._witness = Witness(self._journal, outward, (), None, None)
        self.under_way: set[asyncio.Task[object]] = set()
        self._own: defaultdict[str, set[str]] = defaultdict(set)  # ids of stored state, at each upstream

    async def serve(self, request: web.Request, path: str) -> web.StreamResponse:
        """`path` is what follows the run's base URL, not decoded."""
        if len(self.under_way) >= _MAX_AT_ONCE:
            raise self._unread(429, f"a run may have at most {_MAX_AT_ONCE} model calls under way")
        task = asyncio.current_task()
        assert task is not None
        self.under_way.add(task)
        try:
            return await self._witness.relay(request, await self._ask(request, path))
        finally:
            self.under_way.discard(task)

    async def cut(self) -> None:
        """Breaks off the calls that are under way. Each records how far it got."""
        self._witness.stopping = True
        for call in self.under_way:
            call.cancel()
        await asyncio.gather(*self.under_way, return_exceptions=True)

    async def _ask(self, request: web.Request, path: str) -> Asked:
        upstream, path, endpoint = self._route(request, path)
        api = _speaks(endpoint, request) if endpoint else None
        outgoing = upstream.outgoing(api, path, request.rel_url.raw_query_string, request.headers)
        asked = Asked(request.method, outgoing, b"", Connection.of(request).accepted_us)
        if endpoint and request.method == "POST" and not endpoint.stored:
            asked = await self._with_body(asked, request)
        try:
            self._terms.admit()
            return replace(asked, screen=await self._screen(asked, endpoint, upstream))
        except Refusal as refusal:
            return replace(asked, refusal=refusal)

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
        try:
            async with asyncio.timeout(_ARRIVAL_SECONDS):
                sent = await self._witness.read_body(request, asked.outgoing, limit)
        except TimeoutError:
            raise self._unread(408, f"a request must arrive within {_ARRIVAL_SECONDS} seconds") from None
        body = await asyncio.to_thread(decoded, sent, encoding, limit) if encoding else sent
        if body is None:
            raise self._unread(400, f"a request must decompress, to at most {limit} bytes")
        asked.outgoing.headers["Content-Type"] = "application/json"
        return replace(asked, body=scrubbed(body))

    async def _screen(self, asked: Asked, endpoint: Endpoint | None, upstream: Upstream) -> CallScreen:
        if endpoint is None:
            raise Refusal(403, _NO_MODEL_PATH)
        state = StoredState(endpoint.api, self._own[upstream.name])
        state.require("the path", endpoint.stored)
        if len(asked.body) > _LARGEST_SCREENED_HERE:
            await asyncio.to_thread(state.check, asked.body)
        elif asked.body:
            state.check(asked.body)
        return CallScreen(asked, state, self._terms)

    def _unread(self, status: int, rule: str) -> Refusal:
        self._journal.note(GAP, reason=f"the gateway refused a request without reading it, since {rule}")
        return Refusal(status, rule)


def _speaks(endpoint: Endpoint, request: web.Request) -> Api:
    """Every provider has a list of models, so there the client's headers tell whose is meant."""
    lists_models = endpoint.api is Api.STATELESS and request.method == "GET"
    if lists_models and "anthropic-version" in request.headers:
        return Api.MESSAGES
    if lists_models and "x-goog-api-key" in request.headers:
        return Api.GEMINI
    return endpoint.api
