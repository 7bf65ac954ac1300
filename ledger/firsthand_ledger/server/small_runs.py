"""Adds to a page of runs the events of the small ones, which would each cost several calls to read."""

from firsthand_ledger.database import fetch_all
from firsthand_ledger.server.callers import Caller
from firsthand_proto.v1 import ledger_pb2 as messages

PAGE_RUNS = 50
_MOST_EVENTS = 250
_MOST_BYTES = 256 << 10

# One statement, so a run's chains are of one moment. octet_length reads a payload's size without fetching it.
_EVENTS = f"""
    SELECT place, writer, seq, kind, payload, time_us, salt, prev, commitment, hash, signature,
        (date_part('epoch', received_at) * 1e6)::bigint
    FROM unnest(%s::bytea[]) WITH ORDINALITY wanted (id, place), LATERAL (
        SELECT *, count(*) OVER () AS events, sum(octet_length(payload)) OVER () AS bytes
        FROM (SELECT * FROM firsthand.events WHERE run = id ORDER BY writer, seq LIMIT {_MOST_EVENTS + 1}) first
    ) run
    WHERE events <= {_MOST_EVENTS} AND coalesce(bytes, 0) <= {_MOST_BYTES} ORDER BY place, writer, seq"""


async def add_events(page: messages.SearchRunsResponse, caller: Caller) -> None:
    """A run gets all of its events or none. They are read under the caller's login, and so its policies."""
    if not caller.audits:
        return  # its policies show it only its own chain, which must not pass for the whole run
    rows = await fetch_all(caller.login.pool, _EVENTS, [bytes.fromhex(run.id) for run in page.runs])
    chains: dict[tuple[int, str], messages.EventPage] = {}
    for place, writer, seq, kind, payload, time_us, salt, prev, commitment, digest, signature, at in rows:
        if (place, writer) not in chains:
            chains[place, writer] = page.runs[place - 1].chains.add(writer=writer)
        chains[place, writer].events.add(
            seq=seq,
            kind=kind,
            payload=payload,
            time_us=time_us,
            salt=salt,
            prev=prev,
            commitment=commitment,
            hash=digest,
            signature=signature,
            received_us=at,
        )
