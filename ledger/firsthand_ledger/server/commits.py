"""Group commit: whatever one writer's streams have waiting goes into one statement and one flush."""

import asyncio
from collections import deque
from dataclasses import dataclass

import psycopg
from grpc import StatusCode

from firsthand_ledger.database import AsyncConnection, Pool, confirm_durable, fetch_all
from firsthand_ledger.server.refusals import Refusal, refusal_for
from firsthand_ledger.server.rows import Rows, Span, insert

_LANES = 2  # fewer than the writer's connections, so that its reads are never starved
_GROUP_BYTES = 8 << 20
_RACES_WITH_A_RESEND = 5


@dataclass(frozen=True)
class _Request:
    writer: str
    rows: Rows
    size: int
    done: asyncio.Future[None]


class Committer:
    """Each stream has one request here at a time, so lanes cannot reorder a chain."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: deque[_Request] = deque()
        self._lanes: set[asyncio.Task[None]] = set()

    async def commit(self, writer: str, rows: Rows, size: int) -> None:
        request = _Request(writer, rows, size, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._lanes = {lane for lane in self._lanes if not lane.done()}
        if len(self._lanes) < _LANES:
            self._lanes.add(asyncio.create_task(self._drain()))
        await request.done

    async def _drain(self) -> None:
        while self._waiting:
            group, size = [], 0
            while self._waiting and size < _GROUP_BYTES:
                group.append(self._waiting.popleft())
                size += group[-1].size
            try:
                connection = await self._pool.getconn()
                try:
                    await _write(connection, group)
                finally:
                    await self._pool.putconn(connection)
            except Exception as error:
                for request in group:
                    _settle(request, error)


async def _write(connection: AsyncConnection, group: list[_Request]) -> None:
    try:
        await insert(connection, group[0].writer, [request.rows for request in group])
    except psycopg.Error:
        if connection.closed:
            raise
        # A resend or a bad batch is among them, and must not cost the others their commit.
        for request in group:
            try:
                await _write_what_is_new(connection, request)
            except Refusal as refusal:
                _settle(request, refusal)
            else:
                _settle(request)
    else:
        for request in group:
            _settle(request)


async def _write_what_is_new(connection: AsyncConnection, request: _Request) -> None:
    async with connection.transaction():
        for span in request.rows.spans:
            try:
                await _write_span(connection, request.writer, span)
            except (psycopg.Error, Refusal) as error:
                refusal = refusal_for(error)
                refusal.run = span.run.hex()
                raise refusal from error
        await confirm_durable(connection)


async def _write_span(connection: AsyncConnection, writer: str, span: Span) -> None:
    for _ in range(_RACES_WITH_A_RESEND):
        stored = await fetch_all(
            connection,
            "SELECT hash FROM firsthand.events WHERE run = %s AND writer = %s AND seq BETWEEN %s AND %s ORDER BY seq",
            *(span.run, writer, span.events[0].seq, span.events[-1].seq),
        )
        for (digest,), event in zip(stored, span.events, strict=False):
            if digest != event.hash:
                message = f"event {event.seq} would fork the chain: another event has its place"
                raise Refusal(StatusCode.ALREADY_EXISTS, message)
        if len(stored) == len(span.events):
            return None
        try:
            async with connection.transaction():
                return await insert(connection, writer, [Rows([span.after(len(stored))])])
        except psycopg.errors.UniqueViolation:
            continue
    raise Refusal(StatusCode.UNAVAILABLE, "another connection keeps appending to this chain")


def _settle(request: _Request, error: Exception | None = None) -> None:
    if request.done.done():  # also if its caller has hung up
        return
    if error:
        request.done.set_exception(error)
    else:
        request.done.set_result(None)
