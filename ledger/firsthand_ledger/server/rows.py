"""Turns batches into one INSERT. COPY would be quicker, but PostgreSQL refuses it under row security."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from psycopg.adapt import Dumper
from psycopg.pq import Format

from firsthand_ledger.database import AsyncConnection
from firsthand_proto.v1.ledger_pb2 import Event

_BYTEA, _TEXT, _BIGINT = 17, 25, 20
_ARRAY_HEADER = struct.Struct(">iiIii").pack
_LENGTH = struct.Struct(">i").pack
_INTEGER = struct.Struct(">q").pack

_INTO = """INSERT INTO firsthand.events
    (run, writer, seq, kind, time_us, prev, commitment, hash, signature, salt, payload)"""
_INSERT_ONE = (
    f"{_INTO} VALUES (%b, %b, %b::bigint, %b, %b::bigint, %b, %b, %b, nullif(%b, ''), %b, %b)".encode()
)
# In the select list, unnest streams its rows; in FROM it would first store them all.
_INSERT_MANY = f"""{_INTO}
    SELECT unnest(%b::bytea[]), %b, unnest(%b::bigint[]), unnest(%b::text[]), unnest(%b::bigint[]),
        unnest(%b::bytea[]), unnest(%b::bytea[]), unnest(%b::bytea[]), nullif(unnest(%b::bytea[]), ''),
        unnest(%b::bytea[]), unnest(%b::bytea[])""".encode()


@dataclass(frozen=True)
class Span:
    """Consecutive events of one chain. Reading a payload from a message copies it, so that is done once."""

    run: bytes
    events: Sequence[Event]
    payloads: Sequence[bytes]

    def after(self, count: int) -> "Span":
        return Span(self.run, self.events[count:], self.payloads[count:])


@dataclass(frozen=True)
class _Array:
    """An array that is in PostgreSQL's binary form already. psycopg would walk it element by element."""

    data: bytes


class _ArrayDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: _Array) -> bytes:
        return obj.data


async def insert(connection: AsyncConnection, writer: str, spans: Sequence[Span]) -> None:
    events = [event for span in spans for event in span.events]
    cursor = connection.cursor()
    if len(events) == 1:
        span, one = next(span for span in spans if span.events), events[0]
        hashes = (one.prev, one.commitment, one.hash, one.signature, one.salt)
        row = (span.run, writer, one.seq, one.kind, one.time_us, *hashes, span.payloads[0])
        await cursor.execute(_INSERT_ONE, row, prepare=True)
        return
    cursor.adapters.register_dumper(_Array, _ArrayDumper)
    columns = (
        _byte_array([span.run for span in spans for _ in span.events]),
        writer,
        _integer_array([event.seq for event in events]),
        _byte_array([event.kind.encode() for event in events], _TEXT),
        _integer_array([event.time_us for event in events]),
        _byte_array([event.prev for event in events]),
        _byte_array([event.commitment for event in events]),
        _byte_array([event.hash for event in events]),
        _byte_array([event.signature for event in events]),
        _byte_array([event.salt for event in events]),
        _byte_array([payload for span in spans for payload in span.payloads]),
    )
    await cursor.execute(_INSERT_MANY, columns, prepare=True)


def _byte_array(values: list[bytes], element: int = _BYTEA) -> _Array:
    header, lengths = _ARRAY_HEADER(1, 0, element, len(values), 1), set(map(len, values))
    if len(lengths) == 1:
        return _Array(_LENGTH(lengths.pop()).join([header, *values]))
    elements = chain.from_iterable(zip(map(_LENGTH, map(len, values)), values, strict=True))
    return _Array(b"".join([header, *elements]))


def _integer_array(values: list[int]) -> _Array:
    header = _ARRAY_HEADER(1, 0, _BIGINT, len(values), 1)
    return _Array(_LENGTH(8).join([header, *map(_INTEGER, values)]))
