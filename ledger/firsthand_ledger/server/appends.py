"""The append stream. The server checks what the database cannot, the signatures, and explains refusals."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass

from grpc import StatusCode

from firsthand_ledger.database import Pool, fetch_all
from firsthand_ledger.server.bare import append_bare
from firsthand_ledger.server.callers import Caller, Callers
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.rows import Rows, Span
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import check_kind, check_run_id, head_message
from firsthand_proto.keys import verify_signature
from firsthand_proto.v1.conventions import MAX_REQUEST_EVENTS
from firsthand_proto.v1.ledger_pb2 import AppendRequest, AppendResponse, Batch, Head

_RECHECK_TOKEN_SECONDS = 2
_REMEMBERED_KEYS = 10_000


@dataclass
class Ingest:
    """Acknowledged since the server started, resends included."""

    events: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Prepared:
    """A request that has passed the server's checks."""

    request: AppendRequest
    caller: Caller
    spans: Sequence[Span]
    rows: Rows | None  # none for bare events, which are chained as they are stored
    size: int


class AppendStream:
    def __init__(self, caller: Caller, callers: Callers, pool: Pool, ingest: Ingest) -> None:
        self._caller, self._callers, self._pool, self._ingest = caller, callers, pool, ingest
        self._identified = time.monotonic()
        self._keys: dict[str, bytes] = {}

    async def prepared(self, requests: AsyncIterator[bytes]) -> AsyncGenerator[Prepared, None]:
        """Reads and checks the next request while the last one commits. A refusal waits for its turn too."""
        upcoming = asyncio.create_task(self._prepare_next(requests))
        try:
            while prepared := await upcoming:
                upcoming = asyncio.create_task(self._prepare_next(requests))
                yield prepared
        finally:
            if not upcoming.cancel() and not upcoming.cancelled():
                upcoming.exception()  # an earlier request has ended the stream, so this one is not answered

    async def commit(self, prepared: Prepared) -> AppendResponse:
        """Returns once the events are durable."""
        caller, spans = prepared.caller, prepared.spans
        if prepared.rows:
            await caller.login.committer.commit(caller.name, prepared.rows, prepared.size)
        else:
            await append_bare(caller, spans)
        self._ingest.events += sum(len(span.events) for span in spans)
        self._ingest.bytes += prepared.size
        lasts = ((span.run.hex(), span.events[-1]) for span in spans)
        return AppendResponse(
            heads=[Head(run=run, writer=caller.name, seq=e.seq, hash=e.hash) for run, e in lasts]
        )

    async def _prepare_next(self, requests: AsyncIterator[bytes]) -> Prepared | None:
        data = await anext(requests, None)
        return None if data is None else await self._prepare(AppendRequest.FromString(data))

    async def _prepare(self, request: AppendRequest) -> Prepared:
        if time.monotonic() - self._identified > _RECHECK_TOKEN_SECONDS:
            self._caller = await self._callers.identify(self._caller.token)
            self._identified = time.monotonic()
        caller, batches = self._caller, list(request.batches)
        runs, count = {batch.run for batch in batches}, sum(len(batch.events) for batch in batches)
        if not batches:
            raise FormatError("a request holds at least one batch")
        if count > MAX_REQUEST_EVENTS:
            raise Refusal(
                StatusCode.RESOURCE_EXHAUSTED, f"a request holds at most {MAX_REQUEST_EVENTS} events"
            )
        if not runs <= self._keys.keys():
            await self._learn_keys(runs)
        spans = [self._checked(batch) for batch in batches]
        size = sum(sum(map(len, span.payloads)) for span in spans)
        caller.spend(count, size)
        is_chained = caller.key or all(span.events[-1].hash for span in spans)
        return Prepared(request, caller, spans, Rows(spans) if is_chained else None, size)

    async def _learn_keys(self, runs: set[str]) -> None:
        """A run keeps the key that its manifest names, also after the writer's key is rotated."""
        if len(self._keys) > _REMEMBERED_KEYS:
            self._keys.clear()
        unknown = runs - self._keys.keys()
        for run in unknown:
            check_run_id(run)
        rows = await fetch_all(
            self._pool,
            """SELECT encode(id, 'hex'), team, (SELECT key FROM firsthand.chains WHERE run = id AND writer = %s)
            FROM firsthand.runs WHERE id = ANY(%s)""",
            self._caller.name,
            [bytes.fromhex(run) for run in unknown],
        )
        keys = {
            run: self._caller.key if self._caller.audits else key
            for run, team, key in rows
            if key is not None or self._caller.may_know_of(team)
        }
        for run in unknown:
            if run not in keys:
                raise Refusal(StatusCode.NOT_FOUND, f"there is no run {run}", run=run)
            if keys[run] is None:
                raise Refusal(
                    StatusCode.PERMISSION_DENIED, f"the run does not name {self._caller.name}", run=run
                )
        self._keys.update(keys)

    def _checked(self, batch: Batch) -> Span:
        events = list(batch.events)
        span = Span(bytes.fromhex(batch.run), events, [event.payload for event in events])
        try:
            self._check(span, batch.run)
        except (FormatError, VerificationError) as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(error), run=batch.run) from error
        return span

    def _check(self, span: Span, run: str) -> None:
        caller, key = self._caller, self._keys[run]
        if not span.events:
            raise FormatError("a batch holds at least one event")
        if max(map(len, span.payloads)) > caller.limits.event_bytes:
            message = f"a payload is past {caller.name}'s limit of {caller.limits.event_bytes} bytes"
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, message, run=run)
        for kind in {event.kind for event in span.events}:
            check_kind(kind)
            if not caller.standing.allows(kind):
                message = f"a writer of {caller.standing} standing cannot write {kind} events"
                raise Refusal(StatusCode.PERMISSION_DENIED, message, run=run)
        if key and not span.events[-1].signature:
            raise FormatError("a signing writer chains its own events and signs the last of each batch")
        for event in span.events:
            if event.signature:
                verify_signature(key, event.signature, head_message(event.hash))
