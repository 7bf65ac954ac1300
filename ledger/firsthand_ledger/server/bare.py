"""Chains the bare events of a writer that does not sign. The server could forge these, and verifiers know it."""

import os
from collections.abc import Sequence

from grpc import StatusCode

from firsthand_ledger.database import AsyncConnection, confirm_durable, fetch_one
from firsthand_ledger.server.callers import Caller
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.rows import Rows, Span, insert
from firsthand_proto.events import SALT_BYTES, ChainHasher, commit
from firsthand_proto.text import now_us
from firsthand_proto.v1.ledger_pb2 import Event


async def append_bare(caller: Caller, spans: Sequence[Span]) -> None:
    """Fills in the events' sequence numbers and hashes as it stores them."""
    async with caller.login.pool.connection() as connection, connection.transaction():
        for span in sorted(spans, key=lambda span: span.run):
            # Several thin clients may share a chain, and each must see the head that the last one left.
            await fetch_one(
                connection,
                "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))",
                span.run.hex() + caller.name,
            )
            await _append(connection, caller.name, span)
        await confirm_durable(connection)


async def _append(connection: AsyncConnection, writer: str, span: Span) -> None:
    head = await fetch_one(
        connection, "SELECT seq, head FROM firsthand.chains WHERE run = %s AND writer = %s", span.run, writer
    ) or await fetch_one(connection, "SELECT 0, closing_digest FROM firsthand.runs WHERE id = %s", span.run)
    seq, prev = head
    hasher, resent = ChainHasher(span.run.hex(), writer), 0
    for position, (event, payload) in enumerate(zip(span.events, span.payloads, strict=True)):
        if position == resent and 0 < event.seq <= seq:
            event.hash = await _stored_hash(connection, span.run, writer, event)
            resent += 1
            continue
        seq += 1
        if event.seq not in (0, seq):
            message = f"event {event.seq} would leave a gap: the next is {seq}"
            raise Refusal(StatusCode.FAILED_PRECONDITION, message, run=span.run.hex())
        event.seq, event.time_us, event.prev = seq, event.time_us or now_us(), prev or b""
        event.salt = os.urandom(SALT_BYTES)
        event.commitment = commit(event.salt, payload)
        event.hash = prev = hasher.hash(event.prev, seq, event.time_us, event.commitment, event.kind)
    if resent < len(span.events):
        await insert(connection, writer, [Rows([span.after(resent)])])


async def _stored_hash(connection: AsyncConnection, run: bytes, writer: str, event: Event) -> bytes:
    row = await fetch_one(
        connection,
        "SELECT hash FROM firsthand.events WHERE (run, writer, seq, kind, payload) = (%s, %s, %s, %s, %s)",
        *(run, writer, event.seq, event.kind, event.payload),
    )
    if row is None:
        message = f"event {event.seq} would fork the chain: another event has its place"
        raise Refusal(StatusCode.ALREADY_EXISTS, message, run=run.hex())
    return bytes(row[0])
