"""The events of a model chain: their kinds, and the JSON headers that the proxy puts on them."""

from collections.abc import Mapping
from typing import Any, Literal

REQUEST = "model.request"
RESPONSE = "model.response"
FRAME = "model.frame"
TUNNEL = "model.tunnel"
TUNNEL_CLOSED = "model.tunnel_closed"
SERVICE = "model.service"
SERVICE_REPLY = "model.service_reply"
OVERSIZED = "model.oversized"
VERSION = 1

Ending = Literal["complete", "client_left", "upstream_cut", "unreachable", "proxy_stopped"]
Sender = Literal["harness", "provider"]


def request_header(
    method: str, path: str, headers: Mapping[str, str], *, upstream: str = "", credential: str | None = None
) -> dict[str, Any]:
    """`credential` is "injected" or "passed_through" if the request had one."""
    return {
        "version": VERSION,
        "method": method,
        "path": path,
        "headers": dict(headers),
        "upstream": upstream,
        "credential": credential,
    }


def response_header(
    request: int,
    status: int | None,
    headers: Mapping[str, str],
    *,
    ended: Ending | None = "complete",
    redacted: bool = False,
    problem: str | None = None,
) -> dict[str, Any]:
    """`request` is the request's sequence number. A reply can come in parts; `ended` is set on the last."""
    return {
        "version": VERSION,
        "request": request,
        "status": status,
        "headers": dict(headers),
        "ended": ended,
        "redacted": redacted,
        "problem": problem,
    }


def frame_header(request: int, sender: Sender, *, binary: bool = False) -> dict[str, Any]:
    """One WebSocket message, on the connection that the numbered request opened."""
    return {"version": VERSION, "request": request, "sender": sender, "binary": binary}
