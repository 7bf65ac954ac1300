"""Tells which traced program made each request to the model.

The tracer sees a program connect to the proxy, and the proxy notes when it accepted each request's
connection. So a request belongs to the last program that connected before that, however long ago.
"""

import contextlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any

from firsthand_proto.envelope import Envelope
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import BODY_KINDS, from_json
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Deed, ModelClock, Request, Trace
from firsthand_reconciler.records.values import as_int
from firsthand_reconciler.wire.headers import FRAME, REQUEST

_LONGEST_ACCEPTING_US = 1_000_000


def read_clock(chain: Iterable[Event]) -> ModelClock:
    """From the headers of the model witness's events, without their bodies."""
    clock, ahead_us = ModelClock(), 0
    for event in chain:
        header = _header(event)
        if monotonic_us := as_int(header.get("monotonic_us")):
            clock.is_steady, ahead_us = True, event.time_us - monotonic_us
        at_us = clock.times[event.seq] = event.time_us - ahead_us
        if event.kind == REQUEST:
            clock.requests.append(Request(event.seq, at_us, as_int(header.get("connected_us"))))
        if event.kind == FRAME:
            clock.frames[event.seq] = as_int(header.get("request")) or 0
        if event.kind == REQUEST or header.get("sender") == "harness":
            clock.sent.add(event.seq)
    return clock


def find_makers(trace: Trace) -> None:
    """Fills in each request's `makers`, and marks them as having called the model."""
    connections = sorted(trace.proxy_connections, key=_time)
    if not trace.model.is_steady:
        _find_makers_by_time(trace, connections)
        return
    accepted = {request.connected_us for request in trace.model.requests if request.connected_us}
    active_us = sorted([*accepted, *trace.model.times.values()])
    makers = {at_us: _connected_before(at_us, connections, active_us) for at_us in accepted}
    for request in trace.model.requests:
        request.makers = makers.get(request.connected_us or 0, ())
        for program in request.makers:
            program.called_model = True


def _connected_before(accepted_us: int, connections: list[Deed], active_us: list[int]) -> tuple[Program, ...]:
    """The last to connect, and those before it that the proxy may not have accepted yet."""
    last = first = bisect_right(connections, accepted_us, key=_time) - 1
    while first > 0 and accepted_us - connections[first - 1].at_us < _LONGEST_ACCEPTING_US:
        earlier, later = connections[first - 1].at_us, connections[first].at_us
        if bisect_right(active_us, earlier) < bisect_right(active_us, later):
            break
        first -= 1
    return tuple(dict.fromkeys(deed.program for deed in connections[max(first, 0) : last + 1]))


def _find_makers_by_time(trace: Trace, connections: list[Deed]) -> None:
    """For runs without the proxy's times. Downloads go through the proxy too, but each leaves an event."""
    events = sorted(trace.model.times.items(), key=lambda event: event[1])
    requests = {request.seq: request for request in trace.model.requests}
    for deed in connections:
        following = events[bisect_left(events, deed.at_us, key=lambda event: event[1]) :]
        during = [seq for seq, at_us in following if at_us <= deed.program.ended_us]
        deed.program.called_model |= any(seq in requests for seq in during)
        if during and during[0] in requests:
            requests[during[0]].makers += (deed.program,)


def _header(event: Event) -> dict[str, Any]:
    with contextlib.suppress(FormatError):
        if event.kind in BODY_KINDS:
            return from_json(Envelope.decode(event.payload or b"").header)
    return {}


def _time(deed: Deed) -> int:
    return deed.at_us
