"""One writer's chain, checked in one pass and constant memory.

Invariants of a chain with no problem noted:
- Sequence numbers run from 1 without a hole, and each event's `prev` is the hash before it.
- Each hash is that of the event's own fields, and each payload that is present matches its commitment.
- Each kind is one that the writer's standing allows.
- Every signature is the writer's, and the last event has one, which covers all before it.
- The chain passes through every head that the log or the closing has pinned.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import (
    END,
    ERASURE,
    GAP,
    SALT_BYTES,
    ChainHasher,
    Event,
    Standing,
    commit,
    head_message,
)
from firsthand_proto.keys import verify_signature
from firsthand_proto.payloads import from_json
from firsthand_proto.statements import Head
from firsthand_proto.verify.notes import Notes

_MOST_REMEMBERED_KINDS = 1024
_LONGEST_REASON = 500


@dataclass(frozen=True)
class Pin:
    head: Head
    by: str  # who says so: "the closing", or a leaf of the log


@dataclass(slots=True)
class Position:
    """How far a chain has been checked."""

    hash: bytes
    pinned: Container[int]
    plain_kinds: Container[str]  # allowed, and of no further interest
    seq: int = 0
    events: int = 0


@runtime_checkable
class Skimmable(Protocol):
    def skim(self, at: Position) -> Iterator[Event]:
        """Like iterating, but may advance `at` over an event in place of yielding it.

        Only if the event follows from `at`, its hash and commitment are right, its kind is plain, and it is
        neither signed nor pinned.
        """


@dataclass
class ChainSummary:
    seq: int = 0
    events: int = 0
    signatures: int = 0
    ended: bool = False
    absent: int = 0  # payloads
    first_absent: int = 0
    erasure: Event | None = None  # the first
    erasure_key: bytes = b""  # of the first signature that covers it


@dataclass
class ChainCheck:
    run: str
    writer: str
    standing: Standing
    keys: Sequence[bytes]  # an empty key allows unsigned events
    notes: Notes
    _summary: ChainSummary = field(default_factory=ChainSummary)
    _plain_kinds: set[str] = field(default_factory=set)
    _signed_to: int = 0
    _end: int | None = None

    def check(self, events: Iterable[Event], start: bytes, pins: Iterable[Pin]) -> ChainSummary:
        pinned: dict[int, list[Pin]] = {}
        for pin in pins:
            pinned.setdefault(pin.head.seq, []).append(pin)
        self._check_pins(pinned.pop(0, []), start)
        at, hash_of = Position(start, pinned, self._plain_kinds), ChainHasher(self.run, self.writer).hash
        for event in events.skim(at) if isinstance(events, Skimmable) else events:
            _, _, seq, kind, time_us, prev, salt, payload, commitment, digest, signature, _ = event
            if seq != at.seq + 1 or prev != at.hash:
                self._note_break(seq, at.seq)
            if hash_of(prev, seq, time_us, commitment, kind) != digest:
                self._tampered("event_altered", "The event's hash is not that of its fields.", seq)
            if payload is None or salt is None:
                self._note_absent(event)
            elif commit(salt, payload) != commitment or len(salt) != SALT_BYTES:
                self._tampered("payload_altered", "The payload is not the one that was written.", seq)
            if kind not in at.plain_kinds:
                self._note_kind(event)
            if signature:
                self._check_signature(event)
            if seq in pinned:
                self._check_pins(pinned.pop(seq), digest)
            at.hash, at.seq, at.events = digest, seq, at.events + 1
        self._check_tail(at.seq, pinned)
        self._summary.seq, self._summary.events = at.seq, at.events
        self._summary.ended = self._end == at.seq
        return self._summary

    def _tampered(self, kind: str, message: str, seq: int) -> None:
        self.notes.tampered(kind, message, self.writer, seq)

    def _note_break(self, seq: int, last: int) -> None:
        if seq > last + 1:
            self._tampered("event_missing", f"{_span(last + 1, seq - 1)} missing.", last + 1)
        elif seq <= last:
            self._tampered("event_out_of_order", f"Event {seq} comes after event {last}.", seq)
        else:
            before = f"event {last}" if last else "the chain's start"
            self._tampered("chain_broken", f"Event {seq} does not follow from {before}.", seq)

    def _note_absent(self, event: Event) -> None:
        if event.payload is not None or event.salt is not None:
            part = "payload" if event.payload is None else "salt"
            self._tampered("payload_removed", f"The event's {part} was removed.", event.seq)
            return
        self._summary.absent += 1
        self._summary.first_absent = self._summary.first_absent or event.seq

    def _note_kind(self, event: Event) -> None:
        if not self.standing.allows(event.kind):
            message = f"A writer of {self.standing} standing may not write {event.kind[:80]!r}."
            self._tampered("kind_not_allowed", message, event.seq)
        elif event.kind == GAP:
            message = f"Writer {self.writer} says that it missed something: {text_field(event, 'reason')}"
            self.notes.gap("witness_gap", message, self.writer, event.seq)
        elif event.kind == END:
            self._end = event.seq
        elif event.kind == ERASURE:
            self._summary.erasure = self._summary.erasure or event
        elif len(self._plain_kinds) < _MOST_REMEMBERED_KINDS:
            self._plain_kinds.add(event.kind)

    def _check_signature(self, event: Event) -> None:
        self._signed_to = event.seq
        for key in self.keys:
            try:
                verify_signature(key, event.signature, head_message(event.hash))
            except VerificationError:
                continue
            self._summary.signatures += 1
            if self._summary.erasure and not self._summary.erasure_key:
                self._summary.erasure_key = key
            return
        self._tampered("bad_signature", "The signature is not this writer's over this event.", event.seq)

    def _check_pins(self, pins: list[Pin], digest: bytes) -> None:
        if pin := next((pin for pin in pins if pin.head.hash != digest), None):
            message = f"By {pin.by}, the chain had another hash here: it was rewritten."
            self._tampered("chain_rewritten", message, pin.head.seq)

    def _check_tail(self, last: int, unmet: dict[int, list[Pin]]) -> None:
        if self._signed_to < last and b"" not in self.keys:
            message = f"{_span(self._signed_to + 1, last)} not covered by a signature of this writer."
            self._tampered("unsigned", message, self._signed_to + 1)
        if (furthest := max(unmet, default=0)) > last:
            message = f"{_span(last + 1, furthest)} missing, by {unmet[furthest][0].by}."
            self._tampered("tail_cut" if last else "writer_dropped", message, last + 1)


def text_field(event: Event, name: str, default: str = "no reason is on record") -> str:
    """A field of a JSON payload, for a message. A writer may have put anything there."""
    try:
        value = from_json(event.payload or b"").get(name)
    except FormatError:
        return default
    return value[:_LONGEST_REASON] if isinstance(value, str) and value else default


def _span(first: int, last: int) -> str:
    return f"Event {first} is" if first == last else f"Events {first} to {last} are"
