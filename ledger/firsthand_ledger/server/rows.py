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
_ELEMENT_TYPES = (_BYTEA, _BIGINT, _TEXT, _BIGINT, *[_BYTEA] * 6)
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


class Rows:
    """One request's events, with each column's values in PostgreSQL's binary form."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.spans = spans
        events = [event for span in spans for event in span.events]
        self.count = len(events)
        self.columns = (
            _elements([span.run for span in spans for _ in span.events]),
            _elements([_INTEGER(event.seq) for event in events]),
            _elements([event.kind.encode() for event in events]),
            _elements([_INTEGER(event.time_us) for event in events]),
            _elements([event.prev for event in events]),
            _elements([event.commitment for event in events]),
            _elements([event.hash for event in events]),
            _elements([event.signature for event in events]),
            _elements([event.salt for event in events]),
            _elements([payload for span in spans for payload in span.payloads]),
        )


async def insert(connection: AsyncConnection, writer: str, requests: Sequence[Rows]) -> None:
    count, cursor = sum(rows.count for rows in requests), connection.cursor()
    if count == 1:
        span = requests[0].spans[0]
        one = span.events[0]
        hashes = (one.prev, one.commitment, one.hash, one.signature, one.salt)
        row = (span.run, writer, one.seq, one.kind, one.time_us, *hashes, span.payloads[0])
        await cursor.execute(_INSERT_ONE, row, prepare=True)
        return
    cursor.adapters.register_dumper(_Array, _ArrayDumper)
    runs, *others = (
        _Array(
            b"".join([_ARRAY_HEADER(1, 0, element, count, 1), *(rows.columns[place] for rows in requests)])
        )
        for place, element in enumerate(_ELEMENT_TYPES)
    )
    await cursor.execute(_INSERT_MANY, (runs, writer, *others), prepare=True)


def _elements(values: list[bytes]) -> bytes:
    lengths = set(map(len, values))
    if len(lengths) == 1:
        return _LENGTH(lengths.pop()).join([b"", *values])
    return b"".join(chain.from_iterable(zip(map(_LENGTH, map(len, values)), values, strict=True)))
