"""The index of runs. Entries are read and written under the caller's own login, so the row policies decide."""

from typing import Any

from grpc import StatusCode

from firsthand_ledger.database import Pool, fetch_all
from firsthand_ledger.server.callers import Caller
from firsthand_ledger.server.refusals import Refusal
from firsthand_ledger.server.runs import run_key, search_conditions
from firsthand_proto.errors import FormatError
from firsthand_proto.v1 import index_pb2 as messages
from firsthand_proto.v1.conventions import MAX_ENTRY_BYTES, MAX_QUERY_TOKENS

_PAGE_RUNS = 1000
_PAGE_BYTES = 16 << 20

_NO_SCANS = """
    SELECT set_config(name, 'off', true)
    FROM unnest('{enable_seqscan,enable_hashjoin,enable_mergejoin,jit}'::text[]) name"""
_UNINDEXED = """
    WITH states AS MATERIALIZED (SELECT run FROM firsthand.index_states WHERE format < %s)
    SELECT array_agg(id ORDER BY number DESC) FILTER (WHERE closing IS NOT NULL AND stage IS NULL),
        array_agg(id ORDER BY number DESC) FILTER (WHERE closing IS NULL),
        count(stage)
    FROM states JOIN firsthand.runs ON id = states.run
    LEFT JOIN firsthand.verdicts ON verdicts.run = id LEFT JOIN firsthand.erasures ON erasures.run = id
    WHERE {}"""
_STORE = """
    INSERT INTO firsthand.index_entries (run, format, size, tokens, summary, commands, files, model_calls)
    VALUES (%s, %s, %s, %s::bigint[], %s::jsonb, %s::jsonb, %s::jsonb, %s::jsonb)
    ON CONFLICT (run) DO UPDATE SET (format, size, tokens, summary, commands, files, model_calls) = (
        excluded.format, excluded.size, excluded.tokens, excluded.summary,
        excluded.commands, excluded.files, excluded.model_calls
    )"""
_VISIBLE = "SELECT id, number FROM firsthand.runs WHERE id = ANY(%s)"
_SIZES = "SELECT run, size FROM firsthand.index_entries WHERE run = ANY(%s) AND format >= %s"
_ENTRIES = """
    SELECT run, format, summary::text, CASE WHEN %s THEN commands::text END, CASE WHEN %s THEN files::text END,
        CASE WHEN wanted <> '{}' THEN ARRAY(SELECT unnest(tokens) INTERSECT SELECT unnest(wanted)) END
    FROM firsthand.index_entries, (SELECT %s::bigint[] AS wanted) query WHERE run = ANY(%s) AND format >= %s"""


class Index:
    """Answers the service `Index`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def unindexed(
        self, request: messages.ListUnindexedRequest, caller: Caller
    ) -> messages.ListUnindexedResponse:
        """Costs as much as there are such runs, however many others there are."""
        wanted = search_conditions(request.among)
        query = _UNINDEXED.format(" AND ".join(wanted) or "true")
        ((closed, still_open, erased),) = await _probe(caller, query, request.format, *wanted.values())
        return messages.ListUnindexedResponse(closed=_ids(closed), open=_ids(still_open), erased=erased)

    async def store(self, entry: messages.Entry, caller: Caller) -> messages.StoreEntryResponse:
        """Replaces or removes a run's entry."""
        if not caller.audits:
            raise Refusal(StatusCode.PERMISSION_DENIED, "only an auditor can write the index")
        run, size = run_key(entry.run), entry.ByteSize()
        if size > MAX_ENTRY_BYTES:
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, f"an entry has at most {MAX_ENTRY_BYTES >> 20} MiB")
        if entry.format == 0:
            await fetch_all(caller.login.pool, "DELETE FROM firsthand.index_entries WHERE run = %s", run)
        else:
            parts = entry.summary, entry.commands, entry.files, entry.model_calls
            await fetch_all(caller.login.pool, _STORE, run, entry.format, size, list(entry.tokens), *parts)
        return messages.StoreEntryResponse()

    async def find(self, request: messages.FindRunsRequest, caller: Caller) -> messages.FindRunsResponse:
        """Under a row policy PostgreSQL would not use the tokens' index. So the server's own login looks
        the tokens up, and the caller's login then says which of those runs it may see.
        """
        tokens = _limited(list(request.tokens))
        lookup = "SELECT firsthand.runs_with(%s::bigint[], %s)"
        runs = [run for (run,) in await fetch_all(self._pool, lookup, tokens, request.any)]
        visible = await _probe(caller, _VISIBLE, runs)
        visible.sort(key=lambda row: -row[1])
        return messages.FindRunsResponse(runs=[run.hex() for run, _ in visible])

    async def read(
        self, request: messages.ReadEntriesRequest, caller: Caller
    ) -> messages.ReadEntriesResponse:
        """As many of the entries as fit into one answer."""
        asked, tokens = [run_key(run) for run in request.runs], _limited(list(request.tokens))
        runs = asked[:_PAGE_RUNS]
        if request.commands or request.files:
            runs = _fitting(runs, dict(await _probe(caller, _SIZES, runs, request.format)))
        rows = await _probe(caller, _ENTRIES, request.commands, request.files, tokens, runs, request.format)
        response = messages.ReadEntriesResponse(remaining=_ids(asked[len(runs) :]))
        for run, version, summary, commands, files, held in rows:
            response.entries.add(
                run=run.hex(), format=version, summary=summary, commands=commands, files=files, tokens=held
            )
        return response


async def _probe(caller: Caller, query: str, *parameters: object) -> list[Any]:
    """Row by row through indexes. A plan that scans, as stale statistics suggest, asks the policy about every run."""
    async with caller.login.pool.connection() as connection, connection.transaction():
        await connection.execute(_NO_SCANS)
        return await fetch_all(connection, query, *parameters)


def _ids(runs: list[bytes] | None) -> list[str]:
    return [run.hex() for run in runs or ()]


def _limited(tokens: list[int]) -> list[int]:
    if len(tokens) > MAX_QUERY_TOKENS:
        raise FormatError(f"a search has at most {MAX_QUERY_TOKENS:,} tokens")
    return tokens


def _fitting(runs: list[bytes], sizes: dict[bytes, int]) -> list[bytes]:
    """The first run, and as many of the next as fill a page."""
    filled = 0
    for place, run in enumerate(runs):
        filled += sizes.get(run, 0)
        if place and filled > _PAGE_BYTES:
            return runs[:place]
    return runs
