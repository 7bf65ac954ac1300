"""The gateway over HTTP: its health, opening a run, and everything under a run's base URL."""

import asyncio
import logging
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from firsthand.gateway.runs import Runs
from firsthand.run.witness.inbox import http as inbox
from firsthand.run.witness.proxy.messages import Refusal, read_body
from firsthand.sdk.gateway import CLOSE_PATH, KEEP_PATH, OPEN_PATH
from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text

log = logging.getLogger(__name__)

HEALTH_PATH = "/healthz"
RUNS_PREFIX = "/runs/"

_SMALL_BYTES, _SMALL_SECONDS = 1 << 20, 10
_REPORT_SECONDS = 120
_Shape = TypeVar("_Shape")


class _Opening(msgspec.Struct, forbid_unknown_fields=True):
    name: str | None = None
    labels: dict[str, str] | None = None


class _Closing(msgspec.Struct, forbid_unknown_fields=True):
    failed: bool = False


def bearer_token(authorization: str) -> str:
    """The token in a header's value, or nothing."""
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def described(runs: Runs, run: str, secret: str, address: str) -> dict[str, Any]:
    """What the agent that opened a run is told. `address` is the gateway's URL."""
    base_url = f"{address}{RUNS_PREFIX}{secret}"
    return {"id": run, "base_url": base_url, "secret": secret, "idle_seconds": runs.limits.idle_seconds}


class HttpService:
    """Without a `public_url`, a run's base URL has the address by which its agent came."""

    def __init__(self, runs: Runs, public_url: str | None) -> None:
        self._runs, self._public_url = runs, public_url

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Answers any request."""
        try:
            return await self._dispatch(request)
        except Refusal as error:
            refusal = error
        except FormatError as error:
            refusal = Refusal(400, str(error))
        except TimeoutError:
            refusal = Refusal(408, "the request took too long to arrive")
        except ConnectionError:
            raise  # the agent has left
        except Exception as error:
            log.error("internal error", extra={"type": type(error).__name__})
            raise
        self._runs.note_refusal(refusal.status, request.remote or "")
        return refusal.response()

    async def _dispatch(self, request: web.Request) -> web.StreamResponse:
        if not request.raw_path.startswith("/"):
            raise Refusal(400, "the gateway is no proxy to other hosts, so a request must name only a path")
        path = request.raw_path.partition("?")[0]
        if path.startswith(RUNS_PREFIX):
            secret, _, rest = path.removeprefix(RUNS_PREFIX).partition("/")
            # A client that adds a slash to a base URL may join it to a path that has one too.
            return await self._serve_run(request, secret, "/" + rest.removeprefix("/"))
        if path == OPEN_PATH:
            return await self._open(request)
        if path == HEALTH_PATH:
            is_serving = self._runs.is_serving
            return web.json_response({"serving": is_serving}, status=200 if is_serving else 503)
        raise Refusal(404, f"open a run with POST {OPEN_PATH}, and use the base URL that it answers with")

    async def _open(self, request: web.Request) -> web.Response:
        opening = await _read(request, _Opening)
        token = bearer_token(request.headers.get("Authorization", ""))
        run, secret = await self._runs.open(token, opening.name or "", opening.labels or {})
        address = self._public_url or f"{request.scheme}://{request.host}"
        answer = described(self._runs, run.id, secret, address)
        return web.json_response(answer, headers={"Cache-Control": "no-store"})

    async def _serve_run(self, request: web.Request, secret: str, path: str) -> web.StreamResponse:
        run = self._runs.find(secret)
        if path == CLOSE_PATH:
            closing = await _read(request, _Closing)
            return web.json_response({"delivered": await self._runs.close(secret, failed=closing.failed)})
        if path == KEEP_PATH:
            return web.json_response({})
        if not inbox.serves(path):
            return await run.calls.serve(request, path)
        async with asyncio.timeout(_REPORT_SECONDS):
            response = await inbox.serve(run.inbox, request, path)
        if response.status != 200:
            self._runs.note_refusal(response.status, request.remote or "")
        return response


async def _read(request: web.Request, shape: type[_Shape]) -> _Shape:
    """A small JSON object, which may be left out."""
    if request.method != "POST":
        raise Refusal(405, "this path takes only POST")
    async with asyncio.timeout(_SMALL_SECONDS):
        body = await read_body(request, _SMALL_BYTES)
    try:
        return msgspec.json.decode(decode_text(body).strip() or "{}", type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal(400, f"the request's JSON cannot be read: {error}") from error
