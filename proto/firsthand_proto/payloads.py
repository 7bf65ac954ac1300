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
            while _too_many([base for _, base in self._recent.values()]):
                self._recent.popitem(last=False)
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
    """Unpacks envelopes that are given in chain order. After a FormatError it can go on with the next."""

    def __init__(self) -> None:
        self._envelopes: dict[tuple[str, int], Envelope] = {}
        self._unpacked: OrderedDict[tuple[str, int], Base] = OrderedDict()

    def read(self, event: Event) -> Body:
        try:
            envelope = Envelope.decode(event.payload or b"")
            data = envelope.unpack(self._base_of(event.writer, envelope))
            header = from_json(envelope.header)
        except FormatError as error:
            raise FormatError(f"{event.writer} event {event.seq}: {error}") from error
        self._envelopes[event.writer, event.seq] = envelope
        self._unpacked[event.writer, event.seq] = Base(event.seq, envelope.depth, data)
        while _too_many(list(self._unpacked.values())):
            self._unpacked.popitem(last=False)
        return Body(event, header, data)

    def _base_of(self, writer: str, envelope: Envelope) -> Base | None:
        forgotten, seq = [], envelope.base
        while (writer, seq) in self._envelopes and (writer, seq) not in self._unpacked:
            forgotten.append(seq)
            seq = self._envelopes[writer, seq].base
        base = self._unpacked.get((writer, seq))
        for seq in reversed(forgotten):
            earlier = self._envelopes[writer, seq]
            base = Base(seq, earlier.depth, earlier.unpack(base))
        return base


def _too_many(bases: list[Base]) -> bool:
    held = sum(len(base.body) for base in bases)
    return len(bases) > _REMEMBERED_BODIES or (len(bases) > 2 and held > _REMEMBERED_BYTES)
