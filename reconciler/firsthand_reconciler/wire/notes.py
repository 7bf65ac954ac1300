"""Reads the events of a model chain that hold no body: tunnels, service calls and oversized requests."""

from collections.abc import Iterable
from dataclasses import replace

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import from_json
from firsthand_reconciler.wire.headers import OVERSIZED, SERVICE, SERVICE_REPLY, TUNNEL
from firsthand_reconciler.wire.types import Exchange, ServiceCall, Tunnel
from firsthand_reconciler.wire.values import Object, as_index, as_text


def tunnels(events: Iterable[Event]) -> list[Tunnel]:
    """Every attempt to reach another host through the proxy, allowed or not."""
    found = []
    for event in events:
        if event.kind == TUNNEL and event.payload is not None:
            fields = _fields(event)
            host, port = as_text(fields.get("host")), as_index(fields.get("port"))
            allowed = fields.get("allowed") is not False
            found.append(Tunnel(host, port, allowed, event.writer, event.seq, event.time_us))
    return found


def service_calls(events: Iterable[Event]) -> list[ServiceCall]:
    """Every call for a login, settings or telemetry, whose content was not recorded."""
    calls: dict[tuple[str, int], ServiceCall] = {}
    for event in events:
        if event.kind == SERVICE and event.payload is not None:
            fields = _fields(event)
            method, host, path = (as_text(fields.get(name)) for name in ("method", "host", "path"))
            place = event.writer, event.seq, event.time_us
            calls[event.writer, event.seq] = ServiceCall(
                method, host, path, *place, as_index(fields.get("sent"))
            )
        elif event.kind == SERVICE_REPLY:
            fields = _fields(event)
            if (key := (event.writer, as_index(fields.get("request")))) in calls:
                status, received = as_index(fields.get("status")) or None, as_index(fields.get("received"))
                calls[key] = replace(calls[key], status=status, received=received)
    return list(calls.values())


class Unstored:
    """Finds what may have been a turn of a conversation, and has no bytes in the chain to check."""

    def __init__(self) -> None:
        self._called: dict[tuple[str, int], Object] = {}

    def feed(self, event: Event) -> Exchange | None:
        """An exchange that leaves the audit incomplete, if the event tells of one."""
        if event.kind == OVERSIZED:
            return _oversized(_fields(event))
        if event.kind == SERVICE:
            self._called[event.writer, event.seq] = _fields(event)
        elif event.kind == SERVICE_REPLY:
            reply = _fields(event)
            call = self._called.pop((event.writer, as_index(reply.get("request"))), {})
            return _hidden_turn(call) if reply.get("turn") else None
        return None


def _oversized(fields: Object) -> Exchange:
    method, path = as_text(fields.get("method")), as_text(fields.get("path"))
    named = f"{method} {path[:200]}" if path else "a request"
    problem = f"{named} was over the proxy's size limit and was refused: {as_text(fields.get('limit'))}"
    return Exchange("unknown", "unreadable", method, path, status=413, problem=problem)


def _hidden_turn(call: Object) -> Exchange:
    method, host, path = (as_text(call.get(name)) for name in ("method", "host", "path"))
    problem = (
        f"{method} {host}{path[:200]} is described as carrying no conversation, so its content was not kept, "
        "but it was answered with a model's turn"
    )
    return Exchange("unknown", "complete", method, path, problem=problem)


def _fields(event: Event) -> Object:
    try:
        return from_json(event.payload or b"{}")
    except FormatError:
        return {}
