"""Spans and events as values, whichever exports they came in, in whatever order, and however often."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from firsthand_proto.errors import FormatError
from firsthand_reconciler.telemetry import otlp
from firsthand_reconciler.telemetry.otlp import Signal
from firsthand_reconciler.units import Place
from firsthand_reconciler.wire.values import Object, as_list, as_object, as_text

_ERROR = ("2", "STATUS_CODE_ERROR", "ERROR")
_ENTRANCES = ("2", "5", "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER", "SpanKind.SERVER", "SpanKind.CONSUMER")
_PARENT_IS_REMOTE = 0x200


@dataclass(frozen=True, slots=True)
class Event:
    """A span's own event, or a log record."""

    name: str
    attributes: Object
    body: object = None
    time_ns: int = 0
    trace: str = ""
    span: str = ""


@dataclass(slots=True)
class Span:
    """One operation. `scope` names the instrumentation that made it."""

    place: Place
    trace: str
    id: str
    parent: str = ""
    name: str = ""
    scope: str = ""
    start_ns: int = 0
    end_ns: int = 0
    attributes: Object = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    has_failed: bool = False
    may_have_remote_parent: bool = False


def is_span(value: object) -> bool:
    """Whether a JSON value is a span as Python's console exporter prints one."""
    return "span_id" in as_object(as_object(value).get("context")) and "attributes" in as_object(value)


def read_spans(exports: Iterable[tuple[str, Object]]) -> list[Span]:
    """The spans of these exports, each given with its file's name, by their start and with their events."""
    spans: list[Span] = []
    logged: list[tuple[str, Event]] = []
    for file, export in exports:
        if is_span(export):
            spans.append(_printed_span(file, export))
            continue
        spans += [_span(file, scope, entry) for scope, entry in otlp.entries(export, Signal.TRACES)]
        logged += [(file, event) for event in log_events(export)]
    spans = _once_each(spans)
    _attach(logged, spans)
    return sorted(spans, key=lambda span: (span.start_ns, -span.end_ns))


def log_events(export: Object) -> Iterator[Event]:
    """The log records of an export that are events of the GenAI conventions."""
    for _, entry in otlp.entries(export, Signal.LOGS):
        attributes = otlp.attributes(entry)
        name = otlp.text(entry, "eventName") or as_text(attributes.get("event.name"))
        if name.startswith("gen_ai."):
            time_ns = otlp.whole_number(entry, "timeUnixNano") or otlp.whole_number(
                entry, "observedTimeUnixNano"
            )
            trace, span = _id(entry, "traceId"), _id(entry, "spanId")
            yield Event(name, attributes, otlp.plain(entry.get("body")), time_ns, trace, span)


def _id(entry: Object, name: str) -> str:
    """An id of zeros stands for none."""
    written = otlp.text(entry, name).lower().removeprefix("0x").replace("/", "_")
    return written if written.strip("0") else ""


def _span(file: str, scope: str, entry: Object) -> Span:
    trace, span = _id(entry, "traceId"), _id(entry, "spanId")
    if not trace or not span:
        raise FormatError("a span must have a `traceId` and a `spanId`")
    is_remote = bool(otlp.whole_number(entry, "flags") & _PARENT_IS_REMOTE)
    return Span(
        Place(file, f"span {span}"),
        trace,
        span,
        parent=_id(entry, "parentSpanId"),
        name=otlp.text(entry, "name"),
        scope=scope,
        start_ns=otlp.whole_number(entry, "startTimeUnixNano"),
        end_ns=otlp.whole_number(entry, "endTimeUnixNano"),
        attributes=otlp.attributes(entry),
        events=[Event(otlp.text(one, "name"), otlp.attributes(one)) for one in otlp.objects(entry, "events")],
        has_failed=otlp.text(as_object(entry.get("status")), "code") in _ERROR,
        may_have_remote_parent=is_remote or otlp.text(entry, "kind") in _ENTRANCES,
    )


def _printed_span(file: str, printed: Object) -> Span:
    context = as_object(printed["context"])
    events = map(as_object, as_list(printed.get("events")))
    return Span(
        Place(file, f"span {_id(context, 'span_id')}"),
        _id(context, "trace_id"),
        _id(context, "span_id"),
        parent=_id(printed, "parent_id"),
        name=as_text(printed.get("name")),
        start_ns=_printed_time(printed.get("start_time")),
        end_ns=_printed_time(printed.get("end_time")),
        attributes=as_object(printed["attributes"]),
        events=[Event(as_text(one.get("name")), as_object(one.get("attributes"))) for one in events],
        has_failed=as_object(printed.get("status")).get("status_code") in _ERROR,
        may_have_remote_parent=printed.get("kind") in _ENTRANCES,
    )


def _printed_time(value: object) -> int:
    try:
        return round(datetime.fromisoformat(as_text(value)).timestamp() * 1e6) * 1000
    except ValueError:
        raise FormatError(f"a span's time, {as_text(value)[:40]!r}, is not an ISO date") from None


def _once_each(spans: Iterable[Span]) -> list[Span]:
    """An exporter that got no answer sends again. Two versions of one span are both kept, and both judged."""
    versions: dict[tuple[str, str], list[Span]] = {}
    for span in spans:
        known = versions.setdefault((span.trace, span.id), [])
        if not any((one.attributes, one.events) == (span.attributes, span.events) for one in known):
            known.append(span)
    return [span for known in versions.values() for span in known]


def _attach(logged: Iterable[tuple[str, Event]], spans: list[Span]) -> None:
    """Gives each event to its span. One whose span was not exported gets a span to stand for it."""
    by_id = {(span.trace, span.id): span for span in spans}
    distinct = {repr(event): (file, event) for file, event in logged}
    for number, (file, event) in enumerate(sorted(distinct.values(), key=lambda pair: pair[1].time_ns), 1):
        key = (event.trace or "untraced", event.span)
        if key not in by_id:
            place = Place(file, f"span {event.span}" if event.span else f"events from {number}")
            by_id[key] = Span(place, *key, start_ns=event.time_ns, end_ns=event.time_ns)
            spans.append(by_id[key])
        by_id[key].events.append(event)
