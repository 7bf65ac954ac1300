"""Pairs the events of a model chain into exchanges."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from firsthand_proto.envelope import Envelope
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import Body, BodyReader, from_json
from firsthand_reconciler.wire.background import Background
from firsthand_reconciler.wire.compression import MAX_DECODED_BYTES
from firsthand_reconciler.wire.exchange import ExchangeReader, answered
from firsthand_reconciler.wire.headers import FRAME, REQUEST, RESPONSE, VERSION
from firsthand_reconciler.wire.notes import Unstored
from firsthand_reconciler.wire.openai_responses import LAST_EVENTS
from firsthand_reconciler.wire.types import Exchange
from firsthand_reconciler.wire.values import Object, as_index, as_name, as_object, as_text


@dataclass(slots=True, eq=False)
class _Pending:
    exchange: Exchange
    background: Background
    parts: list[bytes] = field(default_factory=list)
    size: int = 0
    header: Object = field(default_factory=dict)
    last: Event | None = None
    done: bool = False

    def add(self, event: Event, data: bytes) -> None:
        self.size += len(data)
        self.last = event
        if self.size <= MAX_DECODED_BYTES:
            self.parts.append(data)

    def finish(self, status: int | None, headers: dict[str, str], ended: str | None) -> None:
        if self.size > MAX_DECODED_BYTES:
            problem = f"the reply is longer than {MAX_DECODED_BYTES >> 20} MiB"
            self.exchange = replace(self.exchange, outcome="unreadable", problem=problem)
        if self.last is not None:
            body = (b"\n" if self.exchange.method == "WS" else b"").join(self.parts)
            exchange = answered(self.exchange, status, headers, body, ended)
            if ended == "unreachable" and exchange.api != "unknown":
                exchange = replace(exchange, problem=as_text(self.header.get("problem")))
            self.exchange = replace(exchange, response_seq=self.last.seq, response_time_us=self.last.time_us)
            self.background.hear(self.exchange, body)
        self.parts, self.done = [], True

    def finish_as_recorded(self) -> None:
        header = self.header
        status = as_index(header.get("status")) or None
        self.finish(status, _headers(header), as_name(header.get("ended")))


@dataclass(slots=True)
class _Socket:
    opening: Exchange
    header: Object
    turns: deque[_Pending] = field(default_factory=deque)


class Pairing:
    """Takes a model witness's events one at a time, and gives exchanges in the order of their requests."""

    def __init__(self) -> None:
        self._queue: deque[_Pending] = deque()
        self._bodies = BodyReader()
        self._background = Background()
        self._unstored = Unstored()
        self._reader = ExchangeReader()
        self._open: dict[tuple[str, int], _Pending] = {}
        self._sockets: dict[tuple[str, int], _Socket] = {}

    def feed(self, event: Event) -> Iterator[Exchange]:
        """The exchanges that this event lets be given out."""
        if event.kind in (REQUEST, RESPONSE, FRAME):
            self._add(event)
        elif unstored := self._unstored.feed(event):
            self._queue.append(_Pending(_placed(unstored, event), self._background, done=True))
        while (
            self._queue and self._queue[0].done and not self._background.is_waiting(self._queue[0].exchange)
        ):
            yield self._background.settled(self._queue.popleft().exchange)

    def rest(self) -> Iterator[Exchange]:
        """What is still open when the events end."""
        for pending in self._queue:
            if not pending.done:
                pending.finish_as_recorded()
        while self._queue:
            yield self._background.settled(self._queue.popleft().exchange)

    def _add(self, event: Event) -> None:
        try:
            if event.payload is None:
                raise FormatError(f"{event.writer} event {event.seq} has no payload")
            body = self._bodies.read(event)
            if body.header.get("version") != VERSION:
                raise FormatError(f"{event.writer} event {event.seq} needs a newer version of Firsthand")
            {REQUEST: self._request, RESPONSE: self._response, FRAME: self._frame}[event.kind](body)
        except FormatError as error:
            unreadable = Exchange("unknown", "unreadable", problem=str(error))
            self._queue.append(_Pending(_placed(unreadable, event), self._background, done=True))

    def _request(self, body: Body) -> None:
        event, header, data = body
        method, path = as_text(header.get("method")), as_text(header.get("path"))
        exchange = self._reader.asked(method, path, _headers(header), data)
        exchange = replace(_placed(exchange, event), credential=as_name(header.get("credential")))
        self._open[event.writer, event.seq] = pending = _Pending(exchange, self._background)
        self._queue.append(pending)

    def _response(self, body: Body) -> None:
        event, header, data = body
        key = event.writer, as_index(header.get("request"))
        if key in self._sockets:
            for turn in self._sockets.pop(key).turns:
                turn.finish(101, {}, as_name(header.get("ended")))
            return
        if key not in self._open:
            raise FormatError(f"{event.writer} event {event.seq} answers no open request")
        pending = self._open[key]
        if header.get("status") == 101:  # the upgrade is no exchange; the turns on its socket are
            self._sockets[key] = _Socket(pending.exchange, header)
            self._queue.remove(self._open.pop(key))
            return
        pending.header = header
        pending.add(event, data)
        if header.get("ended"):
            self._open.pop(key).finish_as_recorded()

    def _frame(self, body: Body) -> None:
        event, header, data = body
        socket = self._sockets.get((event.writer, as_index(header.get("request"))))
        if socket is None:
            raise FormatError(f"{event.writer} event {event.seq} is on no open WebSocket")
        kind = _frame_type(data)
        if header.get("sender") == "harness":
            if kind != "response.cancel":
                self._start_turn(socket, event, data)
            return
        if not socket.turns:
            if not _speaks(kind):
                return
            self._start_turn(socket, event, b"{}")
        socket.turns[0].add(event, data)
        if kind in LAST_EVENTS:
            socket.turns.popleft().finish(101, _headers(socket.header), "complete")

    def _start_turn(self, socket: _Socket, event: Event, data: bytes) -> None:
        opening = socket.opening
        exchange = self._reader.asked("WS", opening.path, opening.headers, data)
        if exchange.api == "unknown" and socket.turns:
            return  # its turns cannot be told apart, so the whole connection is one unknown exchange
        exchange = replace(_placed(exchange, event), credential=opening.credential)
        socket.turns.append(_Pending(exchange, self._background))
        self._queue.append(socket.turns[-1])


def exchanges(events: Iterable[Event]) -> Iterator[Exchange]:
    """A model witness's exchanges, in the order of their requests. Bad traffic is reported, never raised."""
    pairing = Pairing()
    for event in events:
        yield from pairing.feed(event)
    yield from pairing.rest()


def credentials_used(events: Iterable[Event]) -> set[str]:
    """Which of "injected" and "passed_through" the proxy noted. No body is unpacked."""
    used = set()
    for event in events:
        if event.kind == REQUEST and event.payload is not None:
            with suppress(FormatError):
                used.add(as_text(from_json(Envelope.decode(event.payload).header).get("credential")))
    return used - {""}


def _placed(exchange: Exchange, event: Event) -> Exchange:
    return replace(exchange, writer=event.writer, request_seq=event.seq, request_time_us=event.time_us)


def _headers(header: Object) -> dict[str, str]:
    return {name.lower(): as_text(value) for name, value in as_object(header.get("headers")).items()}


def _frame_type(data: bytes) -> str:
    try:
        return as_text(as_object(json.loads(data)).get("type"))
    except (ValueError, RecursionError):
        return ""


def _speaks(kind: str) -> bool:
    """Between turns a provider sends notices, such as its rate limits, which are part of no reply."""
    return not kind.startswith(("codex.", "responsesapi.", "rate_limits.", "error", "ping", "keepalive"))
