"""OTLP as JSON, as JSON Lines or as protobuf, and spans as Python's console exporter prints them."""

from collections.abc import Iterator, Sequence

from firsthand_proto.errors import FormatError
from firsthand_reconciler.records.record import Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.telemetry import otlp
from firsthand_reconciler.telemetry.record import NAME, telemetry_record
from firsthand_reconciler.telemetry.spans import is_span, read_spans
from firsthand_reconciler.wire.values import Object

_FIRST_FIELD = b"\n"  # of an export in protobuf
_LENGTH_BYTES = 4


def _recognises(source: Source) -> bool:
    return bool(_from_protobuf(source.data)) or any(_is_telemetry(value) for _, value in source.items)


def _is_telemetry(value: object) -> bool:
    return otlp.is_export(value) or is_span(value)


def _read(sources: Sequence[Source]) -> Record:
    return telemetry_record(
        read_spans((source.name, each) for source in sources for each in _exports(source))
    )


def _exports(source: Source) -> list[Object]:
    if exports := _from_protobuf(source.data):
        source.damage.clear()  # other readers have tried it as text
        return exports
    return [value for _, value in source.objects if _is_telemetry(value)]


def _from_protobuf(data: bytes) -> list[Object]:
    """Empty for any other file."""
    is_bare = data.startswith(_FIRST_FIELD)
    if not is_bare and data[_LENGTH_BYTES : _LENGTH_BYTES + 1] != _FIRST_FIELD:
        return []
    try:
        return [_export(message) for message in ([data] if is_bare else _framed(data))]
    except FormatError:
        return []


def _framed(data: bytes) -> Iterator[bytes]:
    """The collector's file exporter writes each export after its length."""
    start = 0
    while start < len(data):
        body = start + _LENGTH_BYTES
        start = body + int.from_bytes(data[start:body])
        if start > len(data):
            raise FormatError("an export is cut short")
        yield data[body:start]


def _export(message: bytes) -> Object:
    """Nothing in the bytes says which signal they are of."""
    try:
        export = otlp.from_protobuf(message, otlp.Signal.TRACES)
        read_spans([("", export)])
    except FormatError:
        return otlp.from_protobuf(message, otlp.Signal.LOGS)
    return export


READER = Reader(NAME, _recognises, _read)
