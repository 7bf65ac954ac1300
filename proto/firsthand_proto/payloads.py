"""Writing and reading witnesses' payloads. Kinds that carry exact bytes use the envelope; others are JSON."""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from firsthand_proto.envelope import Base, Envelope, shared_prefix
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event

BODY_KINDS = frozenset(
    {"model.request", "model.response", "model.frame", "record.baseline", "record.file", "env.output"}
)

_REMEMBERED_BYTES = 128 << 20
_REMEMBERED_BODIES = 256
_SPARE_BYTES = 1 << 20
_INTERLEAVED_CONVERSATIONS = 8


def to_json(value: object) -> bytes:
    """ASCII, so that a lone surrogate or a NUL in an agent's text survives."""
    return json.dumps(value, separators=(",", ":")).encode()


def from_json(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"the payload is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise FormatError("the payload is not a JSON object")
    return value


class Appender(Protocol):
    def append(self, kind: str, payload: bytes) -> int:
        """Returns the event's sequence number."""


class BodyWriter:
    """Appends bodies to a chain, each packed against the earlier one that it most resembles."""

    def __init__(self, chain: Appender) -> None:
        self._chain = chain
        self._recent: OrderedDict[int, tuple[str, Base]] = OrderedDict()
        self._lock = threading.Lock()

    def append(
        self, kind: str, header: Mapping[str, object], body: bytes, *, series: str | None = None
    ) -> int:
        """Only bodies of one `series` are compared: by default a record's `path`, else the kind."""
        if series is None:
            series = str(header.get("path")) if kind.startswith("record.") else kind
        with self._lock:
            rivals = [base for name, base in self._recent.values() if name == series]
            shared, base = max(
                ((shared_prefix(rival.body, body), rival) for rival in rivals),
                key=lambda pair: (pair[0] // 256, pair[1].seq),
                default=(0, None),
            )
            envelope = Envelope.pack(to_json(header), body, base)
            seq = self._chain.append(kind, envelope.encode())
            if base and 2 * shared >= len(base.body):
                del self._recent[base.seq]  # continued, so it will not be the best base again
            elif len(rivals) >= _INTERLEAVED_CONVERSATIONS:
                del self._recent[rivals[0].seq]
            self._recent[seq] = series, Base(seq, envelope.depth, body)
            held = sum(len(base.body) for _, base in self._recent.values())
            while _too_many(len(self._recent), held, _REMEMBERED_BYTES):
                held -= len(self._recent.popitem(last=False)[1][1].body)
            return seq


class Body(NamedTuple):
    event: Event
    header: dict[str, Any]
    data: bytes


def read_bodies(events: Iterable[Event]) -> Iterator[Body]:
    """The exact bytes of each event of `BODY_KINDS` that is not erased, one at a time."""
    reader = BodyReader()
    for event in events:
        if event.kind in BODY_KINDS and event.payload is not None:
            yield reader.read(event)


class BodyReader:
    """Unpacks envelopes that are given in chain order. After a FormatError it can go on with the next.

    It remembers little more than its largest body at first, and twice as much each time that it finds it
    has forgotten a base.
    """

    def __init__(self) -> None:
        self._envelopes: dict[tuple[str, int], Envelope] = {}
        self._unpacked: OrderedDict[tuple[str, int], Base] = OrderedDict()
        self._held = self._largest = 0
        self._generosity = 1

    def read(self, event: Event) -> Body:
        try:
            envelope = Envelope.decode(event.payload or b"")
            unpacked = envelope.as_base(event.seq, self._base_of(event.writer, envelope))
            header = from_json(envelope.header)
        except FormatError as error:
            raise FormatError(f"{event.writer} event {event.seq}: {error}") from error
        self._envelopes[event.writer, event.seq] = envelope
        if (event.writer, envelope.base) in self._unpacked:  # what has a successor is the first to go
            self._unpacked.move_to_end((event.writer, envelope.base), last=False)
        self._remember(event.writer, unpacked)
        return Body(event, header, unpacked.body)

    def _remember(self, writer: str, unpacked: Base) -> None:
        if again := self._unpacked.pop((writer, unpacked.seq), None):
            self._held -= len(again.body)
        self._unpacked[writer, unpacked.seq] = unpacked
        self._held += len(unpacked.body)
        self._largest = max(self._largest, len(unpacked.body))
        room = min(self._generosity * (self._largest + _SPARE_BYTES), _REMEMBERED_BYTES)
        while _too_many(len(self._unpacked), self._held, room):
            self._held -= len(self._unpacked.popitem(last=False)[1].body)

    def _base_of(self, writer: str, envelope: Envelope) -> Base | None:
        forgotten, seq = [], envelope.base
        while (writer, seq) in self._envelopes and (writer, seq) not in self._unpacked:
            forgotten.append(seq)
            seq = self._envelopes[writer, seq].base
        if forgotten:
            self._generosity = min(2 * self._generosity, _REMEMBERED_BODIES)
        base = self._unpacked.get((writer, seq))
        for seq in reversed(forgotten):
            base = self._envelopes[writer, seq].as_base(seq, base)
        return base


def _too_many(bodies: int, held: int, room: int) -> bool:
    return bodies > _REMEMBERED_BODIES or (bodies > 2 and held > room)
