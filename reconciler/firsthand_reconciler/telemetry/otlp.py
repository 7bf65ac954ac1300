"""OTLP's two encodings. The ledger keeps the JSON one, and everything else is read from that."""

import base64
from collections.abc import Iterator
from enum import StrEnum
from functools import cache
from typing import Any

from firsthand_proto.errors import FormatError
from firsthand_reconciler.wire.values import Object


class Signal(StrEnum):
    """The kinds of telemetry that can hold a conversation."""

    TRACES = "traces"
    LOGS = "logs"


# The lists that lead from an export to its spans or log records.
_LISTS = {
    Signal.TRACES: ("resourceSpans", "scopeSpans", "spans"),
    Signal.LOGS: ("resourceLogs", "scopeLogs", "logRecords"),
}
_IDS = ("traceId", "spanId", "parentSpanId")
_DEEPEST_VALUE = 64


def from_protobuf(data: bytes, signal: Signal) -> Object:
    """An export in OTLP's JSON encoding."""
    from google.protobuf.json_format import Error, MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        message = TracesData.FromString(data) if signal is Signal.TRACES else LogsData.FromString(data)
        export: Object = MessageToDict(message, use_integers_for_enums=True)
    except (DecodeError, Error) as error:
        raise FormatError(f"this is not a protobuf export of OTLP {signal}: {error}") from error
    if data and not export:
        raise FormatError(f"this protobuf message holds no field of an export of OTLP {signal}")
    for _, entry in entries(export, signal):
        for holder in (entry, *entry.get("links", ())):
            holder.update({name: base64.b64decode(holder[name]).hex() for name in _IDS if name in holder})
    return export


def is_export(value: object) -> bool:
    """Whether a JSON value is an export of traces or logs."""
    return isinstance(value, dict) and any(_field(value, lists[0]) is not None for lists in _LISTS.values())


def entries(export: Object, signal: Signal) -> Iterator[tuple[str, Object]]:
    """Each span or log record, with the name of the instrumentation that made it."""
    resources, scopes, leaves = _LISTS[signal]
    for resource in objects(export, resources):
        for scope in objects(resource, scopes):
            named = scope.get("scope")
            name = str(named.get("name", "")) if isinstance(named, dict) else ""
            for entry in objects(scope, leaves):
                yield name, entry


def objects(holder: Object, name: str) -> list[Object]:
    """A repeated field."""
    listed = _field(holder, name)
    if listed is None:
        return []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise FormatError(f"OTLP's `{name}` must be a list of objects")
    return listed


def text(holder: Object, name: str) -> str:
    """A field that is a string, or a number written either way."""
    value = _field(holder, name)
    if isinstance(value, dict | list):
        raise FormatError(f"OTLP's `{name}` must be a string or a number")
    return "" if value is None else str(value)


def attributes(holder: Object, name: str = "attributes", depth: int = 0) -> Object:
    """A list of keys and values, as plain values."""
    return {text(pair, "key"): plain(pair.get("value"), depth) for pair in objects(holder, name)}


def plain(value: Any, depth: int = 0) -> Any:
    """What one of OTLP's `AnyValue`s holds."""
    if value is None or value == {}:
        return None
    if not isinstance(value, dict):
        raise FormatError('an OTLP value must be an object such as {"stringValue": "text"}')
    if depth > _DEEPEST_VALUE:
        raise FormatError(f"an OTLP value may be nested at most {_DEEPEST_VALUE} deep")
    if isinstance(array := _field(value, "arrayValue"), dict):
        return [plain(each, depth + 1) for each in objects(array, "values")]
    if isinstance(pairs := _field(value, "kvlistValue"), dict):
        return attributes(pairs, "values", depth + 1)
    if _field(value, "intValue") is not None:
        return whole_number(value, "intValue")
    return next(iter(value.values()))


def whole_number(holder: Object, name: str) -> int:
    """A field of 64 bits, which JSON gives as a string or as a number."""
    try:
        return int(text(holder, name) or 0)
    except ValueError:
        raise FormatError(f"OTLP's `{name}` must be a whole number") from None


def _field(holder: Object, name: str) -> Any:
    """Protobuf's own JSON printers may keep the field's original name."""
    if name in holder:
        return holder[name]
    return holder.get(_original_name(name))


@cache
def _original_name(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)
