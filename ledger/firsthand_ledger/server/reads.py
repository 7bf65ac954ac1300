"""Reading chains. Events are read under the caller's own login, so the row policies decide what it sees."""

import asyncio
from collections.abc import AsyncIterator

from grpc import StatusCode

from firsthand_ledger.database import Pool, fetch_all, fetch_one
from firsthand_ledger.server.callers import Caller, Callers
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.runs import page_size, run_key
from firsthand_proto.v1 import ledger_pb2 as messages

_PAGE_EVENTS = 4000
_PAGE_BYTES = 3 << 20  # with the events' other fields, within the 4 MiB that most clients accept
_FOLLOW_SECONDS = 0.2

# octet_length reads a large payload's size without fetching it.
_PAGE = """
    SELECT seq, kind, payload, time_us, salt, prev, commitment, hash, signature,
        (date_part('epoch', received_at) * 1e6)::bigint
    FROM (
        SELECT *, row_number() OVER chain AS place, sum(octet_length(payload)) OVER chain AS filled
        FROM firsthand.events WHERE run = %s AND writer = %s AND seq > %s
        WINDOW chain AS (ORDER BY seq ROWS UNBOUNDED PRECEDING) ORDER BY seq LIMIT %s
    ) page WHERE place = 1 OR coalesce(filled, 0) <= %s ORDER BY seq"""
_FIELDS = (
    "seq",
    "kind",
    "payload",
    "time_us",
    "salt",
    "prev",
    "commitment",
    "hash",
    "signature",
    "received_us",
)

# From the events themselves, one index probe a writer, so that a row put there behind `chains` shows too.
# The run is given twice, so that the planner need look at only its shelf.
_HEADS = """
    WITH RECURSIVE head AS (
        (SELECT writer, seq, hash FROM firsthand.events WHERE run = %s ORDER BY writer DESC, seq DESC LIMIT 1)
        UNION ALL
        SELECT earlier.* FROM head, LATERAL (
            SELECT writer, seq, hash FROM firsthand.events
            WHERE run = %s AND writer < head.writer ORDER BY writer DESC, seq DESC LIMIT 1
        ) earlier
    ) SELECT writer, seq, hash FROM head ORDER BY writer"""


class Reads:
    def __init__(self, pool: Pool, callers: Callers) -> None:
        self._pool, self._callers = pool, callers

    async def page(self, request: messages.ReadEventsRequest, caller: Caller) -> messages.EventPage:
        run, writer = run_key(request.run), request.writer or caller.name
        await self._is_closed(run, caller)
        if writer != caller.name and not await _may_read_chain(caller, run, writer):
            raise Refusal(StatusCode.PERMISSION_DENIED, "only an auditor can read another writer's events")
        return await _page(caller, run, writer, request.after_seq, page_size(request.limit, _PAGE_EVENTS))

    async def heads(self, request: messages.GetHeadsRequest, caller: Caller) -> messages.GetHeadsResponse:
        """Of every writer in the run, since the opener has to sign them all."""
        run = run_key(request.run)
        await self._is_closed(run, caller)
        rows = await fetch_all(self._pool, _HEADS, run, run)
        heads = (
            messages.Head(run=run.hex(), writer=writer, seq=seq, hash=head) for writer, seq, head in rows
        )
        return messages.GetHeadsResponse(heads=heads)

    async def follow(
        self, request: messages.FollowEventsRequest, caller: Caller
    ) -> AsyncIterator[messages.EventPage]:
        run, sent = run_key(request.run), dict(request.after_seq)
        while True:
            closed = await self._is_closed(run, caller)  # asked first, so that no last event is missed
            for writer, last, _ in await fetch_all(caller.login.pool, _HEADS, run, run):
                while sent.get(writer, 0) < last:
                    page = await _page(caller, run, writer, sent.get(writer, 0), _PAGE_EVENTS)
                    sent[writer] = page.events[-1].seq if page.events else last
                    yield page
            if closed:
                return
            await asyncio.sleep(_FOLLOW_SECONDS)
            caller = await self._callers.identify(caller.token)

    async def _is_closed(self, run: bytes, caller: Caller) -> bool:
        row = await fetch_one(
            caller.login.pool, "SELECT closing IS NOT NULL FROM firsthand.runs WHERE id = %s", run
        )
        if row is None:
            raise Refusal(StatusCode.NOT_FOUND, f"there is no run {run.hex()} that {caller.name} may read")
        return bool(row[0])


async def _may_read_chain(caller: Caller, run: bytes, writer: str) -> bool:
    """A policy would hide the chain without a word, and it would look cut."""
    if caller.audits:
        return True
    query = "SELECT firsthand.may_read_chain(me, %s, %s) FROM firsthand.me"
    return bool(await fetch_one(caller.login.pool, query, run, writer) == (True,))


async def _page(caller: Caller, run: bytes, writer: str, after_seq: int, limit: int) -> messages.EventPage:
    rows = await fetch_all(caller.login.pool, _PAGE, run, writer, after_seq, limit, _PAGE_BYTES)
    page = messages.EventPage(run=run.hex(), writer=writer)
    for row in rows:
        page.events.add(**dict(zip(_FIELDS, row, strict=True)))
    return page
