"""Passing HTTP messages on unchanged, and the proxy's own refusals."""

import re
from collections.abc import Mapping

from aiohttp import web
from multidict import CIMultiDict

MAX_HEADER_BYTES = 64 << 10
MAX_MESSAGE_BYTES = 63 << 20  # leaves room for the header within the limit of an event

_HOP_BY_HOP = frozenset(
    "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "  # noqa: SIM905
    "transfer-encoding upgrade host expect".split()
)
_ADDED_BY_AIOHTTP = ("Date", "Server", "Content-Type")


class Refusal(Exception):
    """The proxy answers by itself, in the shape that model clients expect of an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def document(self) -> dict[str, object]:
        """The error as a JSON object."""
        return {"type": "error", "error": {"type": "firsthand_proxy_error", "message": f"firsthand: {self}"}}

    def response(self) -> web.Response:
        """As JSON."""
        return web.json_response(self.document(), status=self.status)


class Forbidden(Refusal):
    """A refused tunnel. Its advice is also the reason phrase, which is all that pip and npm print."""

    def __init__(self, advice: str) -> None:
        super().__init__(403, advice.removeprefix("firsthand: "))

    def response(self) -> web.Response:
        """As plain text, since whatever asked is no model client."""
        line = re.sub(r"[^ -~]", "?", f"firsthand: {self}")
        return web.Response(status=self.status, reason=line, text=f"{line}\n")


class TooLarge(Refusal):
    """A request's body is over the limit."""

    def __init__(self, limit: int) -> None:
        size = f"{limit} bytes" if limit % (1 << 20) else f"{limit >> 20} MiB"
        super().__init__(413, f"a request may be at most {size}")


class Relayed(web.StreamResponse):
    """A response that carries the upstream's headers and no others."""

    def __init__(self, status: int, reason: str | None, headers: CIMultiDict[str]) -> None:
        super().__init__(status=status, reason=reason, headers=headers)
        self.unwanted = [name for name in _ADDED_BY_AIOHTTP if name not in headers]


async def drop_added_headers(_: web.Request, response: web.StreamResponse) -> None:
    """Takes back the headers that aiohttp adds to a relayed response."""
    if isinstance(response, Relayed):
        for name in response.unwanted:
            response.headers.popall(name, None)


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Leaves out the headers that describe one connection rather than the message."""
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    dropped = _HOP_BY_HOP | named
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


async def read_body(request: web.Request, limit: int) -> bytes:
    """A request's whole body, which is refused as soon as it is known to be over `limit`."""
    if (request.content_length or 0) > limit:
        raise TooLarge(limit)
    pieces, size = [], 0
    async for piece in request.content.iter_any():
        pieces.append(piece)
        size += len(piece)
        if size > limit:
            raise TooLarge(limit)
    return b"".join(pieces)


def hang_up(request: web.Request) -> None:
    """Ends the connection without ending the message, so that the harness sees a cut as a cut."""
    if request.transport is not None:
        request.transport.close()
