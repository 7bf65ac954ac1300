"""A run's events as units, each listed once, in a form that can follow a live run."""

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_proto.events import END, TELEMETRY, UNIT, Event, Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.payloads import BODY_KINDS, from_json
from firsthand_proto.statements import Manifest
from firsthand_proto.text import format_time
from firsthand_reconciler.checks.environment import EnvironmentFeed, EnvironmentUnit, environment_units
from firsthand_reconciler.reconcile import filed_record
from firsthand_reconciler.records.values import KINDS, leaves, parsed
from firsthand_reconciler.wire import Exchange, Item, tunnels
from firsthand_reconciler.wire.chain import Pairing
from firsthand_reconciler.wire.headers import TUNNEL
from firsthand_reconciler.wire.values import as_text, without

LISTING_FORMAT = 1

_MODELS_OWN = ("model_text", "reasoning", "tool_input", "provider_call", "provider_result", "opaque")


@dataclass(frozen=True, slots=True)
class Entry:
    kind: str
    writer: str
    standing: Standing
    seq: int
    time_us: int
    text: str
    details: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        own = {
            "kind": self.kind,
            "writer": self.writer,
            "standing": self.standing.value,
            "seq": self.seq,
            "time": format_time(self.time_us),
            "text": self.text,
            "format": LISTING_FORMAT,
        }
        return own | {name: v for name, v in self.details.items() if name not in own and v is not None}


@dataclass(frozen=True)
class Selection:
    writers: frozenset[str]
    kinds: frozenset[str]
    text: str

    @classmethod
    def of(cls, writers: Iterable[str], kinds: Iterable[str], text: str | None) -> "Selection":
        def names(given: Iterable[str]) -> frozenset[str]:
            return frozenset(name.strip().lower() for each in given for name in each.split(","))

        return cls(names(writers), names(kinds), (text or "").casefold())

    def admits(self, entry: Entry) -> bool:
        if self.writers and self.writers.isdisjoint((entry.writer, entry.standing)):
            return False
        if self.kinds and entry.kind.lower() not in self.kinds:
            return False
        if self.text in entry.text.casefold():
            return True
        # Arguments and some results are JSON, which may spell the text with escapes.
        return any(
            self.text in leaf.casefold() for leaf in leaves(parsed(entry.text)) if isinstance(leaf, str)
        )


def in_time_order(evidence: RunEvidence) -> Iterator[Event]:
    """By the writers' clocks. Each chain keeps its own order whatever its clock did."""
    return heapq.merge(*evidence.chains.values(), key=lambda event: event.time_us)


def standing_of(manifest: Manifest, writer: str) -> Standing:
    member = manifest.member(writer)
    return member.standing if member else Standing.AUDITOR


def event_entries(manifest: Manifest, events: Iterable[Event]) -> Iterator[Entry]:
    """The ledger's events themselves, uninterpreted."""
    for event in events:
        size = None if event.payload is None else len(event.payload)
        text = "erased" if size is None else f"{size:,} bytes" if event.kind in BODY_KINDS else _text(event)
        yield event_entry(manifest, event, event.kind, text, {"hash": event.hash.hex(), "bytes": size})


def unit_entries(evidence: RunEvidence) -> Iterator[Entry]:
    """With all events at hand, a process is listed with how it ended."""
    manifest, watchers = evidence.manifest, evidence.writers(Standing.ENVIRONMENT)
    others = (event for event in in_time_order(evidence) if event.writer not in watchers)
    seen = environment_units(e for e in evidence.events(Standing.ENVIRONMENT) if e.payload is not None)
    return heapq.merge(
        live_entries(manifest, others), map(_seen_entry, seen), key=lambda entry: entry.time_us
    )


def live_entries(manifest: Manifest, events: Iterable[Event]) -> Iterator[Entry]:
    conversation, pairing, processes = _Conversation(), Pairing(), EnvironmentFeed()
    for event in events:
        standing = standing_of(manifest, event.writer)
        if event.payload is None or event.kind == END:
            continue
        if standing is Standing.ENVIRONMENT:
            yield from map(_seen_entry, processes.feed(event))
        elif event.kind == TUNNEL:
            for tunnel in tunnels([event]):
                kind = "tunnel" if tunnel.allowed else "tunnel_refused"
                yield event_entry(manifest, event, kind, f"{tunnel.host}:{tunnel.port}", {})
        elif event.kind.startswith("model."):
            for exchange in pairing.feed(event):
                yield from conversation.news(exchange)
        elif not (event.kind.startswith("record.") or (event.kind == "launch" and event.seq == 1)):
            yield _own_account(manifest, event)
    for exchange in pairing.rest():
        yield from conversation.news(exchange)


def record_entries(evidence: RunEvidence, writers: frozenset[str]) -> Iterator[Entry]:
    """The units of the ledger's copy of the record, if `writers` names the one who copied it."""
    if writers.isdisjoint([Standing.HARNESS, *evidence.writers(Standing.HARNESS)]):
        return
    events = evidence.events(Standing.HARNESS)
    copies = deque((event for event in events if event.kind in ("record.file", TELEMETRY)), 1)
    record = filed_record(evidence) if copies else None
    # Reported steps are events of their own, and are listed as those.
    for unit in record.units if record and record.harness != "sdk" else ():
        yield event_entry(evidence.manifest, copies[0], unit.kind, unit.text, unit.to_json())


class _Conversation:
    """Tells what is new in a request from the history that it repeats."""

    def __init__(self) -> None:
        self._listed: Counter[Item] = Counter()

    def news(self, exchange: Exchange) -> Iterator[Entry]:
        # A request that continues a stored conversation repeats nothing.
        continues = bool(exchange.previous_response_id or exchange.settings.get("conversation"))
        for item, count in _numbered(item for item in exchange.sent if item.kind not in _MODELS_OWN):
            if count > self._listed[item] or (continues and item.kind != "system_text"):
                self._listed[item] += 1
                yield _item_entry(exchange.writer, exchange.request_seq, exchange.request_time_us, item)
        seq = exchange.response_seq or exchange.request_seq
        time_us = exchange.response_time_us or exchange.request_time_us
        for choice in exchange.choices:
            yield from (_item_entry(exchange.writer, seq, time_us, item) for item in choice.items)
        if exchange.api == "unknown" or (exchange.api != "utility" and exchange.outcome != "complete"):
            kind = "unknown_api" if exchange.api == "unknown" else f"reply_{exchange.outcome}"
            text = exchange.problem or f"{exchange.method} {exchange.path}"
            yield Entry(kind, exchange.writer, Standing.MODEL, seq, time_us, text)


def _numbered(items: Iterable[Item]) -> Iterator[tuple[Item, int]]:
    counts: dict[Item, int] = {}
    for item in items:
        counts[item] = counts.get(item, 0) + 1
        yield item, counts[item]


def _seen_entry(unit: EnvironmentUnit) -> Entry:
    event = unit.event
    return Entry(
        unit.kind, event.writer, Standing.ENVIRONMENT, event.seq, unit.time_us, unit.text, unit.to_json()
    )


def _item_entry(writer: str, seq: int, time_us: int, item: Item) -> Entry:
    details = {"tool": item.tool, "call_id": item.call_id}
    return Entry(
        str(KINDS.get(item.kind, item.kind)), writer, Standing.MODEL, seq, time_us, item.text, details
    )


def _own_account(manifest: Manifest, event: Event) -> Entry:
    if event.kind == UNIT:
        try:
            unit = from_json(event.payload or b"")
            kind, text = as_text(unit.get("kind")) or UNIT, as_text(unit.get("text"))
            return event_entry(manifest, event, kind, text, without(unit, "kind", "text"))
        except FormatError:
            pass
    return event_entry(manifest, event, event.kind, _text(event), {})


def _text(event: Event) -> str:
    return (event.payload or b"").decode("utf-8", "backslashreplace")


def event_entry(manifest: Manifest, event: Event, kind: str, text: str, details: dict[str, Any]) -> Entry:
    """An entry that stands at this event."""
    standing = standing_of(manifest, event.writer)
    return Entry(str(kind), event.writer, standing, event.seq, event.time_us, text, details)
