"""Turns a captured wire.jsonl into the events that the proxy would have written."""

import json
from pathlib import Path

from firsthand_proto.events import Event
from firsthand_proto.payloads import BodyWriter
from firsthand_reconciler.wire import exchanges
from firsthand_reconciler.wire.headers import (
    FRAME,
    REQUEST,
    RESPONSE,
    frame_header,
    request_header,
    response_header,
)


class ListChain:
    """Keeps a writer's events in a list, with no hashes, for readers that do not check them."""

    def __init__(self, writer="model"):
        self.writer, self.events = writer, []

    def append(self, kind, payload):
        seq = len(self.events) + 1
        self.events.append(Event("0" * 64, self.writer, seq, kind, seq, b"", b"", payload, b"", b""))
        return seq


def wire_lines(path):
    """`path` is a wire.jsonl or its folder."""
    path = Path(path)
    with open(path / "wire.jsonl" if path.is_dir() else path, "rb") as file:
        return [json.loads(line) for line in file if line.strip()]


def append_exchange(bodies, path, request, response, *, method="POST", status=200, headers=(), **reply):
    """Writes one HTTP exchange with a BodyWriter. `reply` goes to `response_header`."""
    seq = bodies.append(REQUEST, request_header(method, path, dict(headers)), request)
    bodies.append(
        RESPONSE, response_header(seq, status, reply.pop("response_headers", {}), **reply), response
    )


def append_capture(chain, path):
    append_lines(chain, wire_lines(path))


def append_lines(chain, lines):
    bodies, socket = BodyWriter(chain), None
    for line in lines:
        given = line["request_headers"] | line.get("other_headers", {})
        headers = {name: value for name, value in given.items() if value not in (None, "<dummy>")}
        request, response = (line["request_body"] or "").encode(), (line["response_body"] or "").encode()
        if line["method"] != "WS":
            append_exchange(
                bodies,
                line["path"],
                request,
                response,
                method=line["method"],
                status=line["status"],
                headers=headers,
                response_headers={"content-type": line["response_content_type"]},
                ended="upstream_cut" if line["aborted"] else "complete",
            )
            continue
        if socket is None:
            socket = bodies.append(REQUEST, request_header("GET", line["path"], headers), b"")
            bodies.append(RESPONSE, response_header(socket, 101, {}, ended=None), b"")
        bodies.append(FRAME, frame_header(socket, "harness"), request)
        for frame in response.split(b"\n"):
            bodies.append(FRAME, frame_header(socket, "provider"), frame)
    if socket is not None:
        bodies.append(RESPONSE, response_header(socket, 101, {}), b"")


def capture_exchanges(path):
    chain = ListChain()
    append_capture(chain, path)
    return list(exchanges(chain.events))
