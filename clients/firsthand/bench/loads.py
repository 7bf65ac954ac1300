"""The loads that are timed: the ledger through the SDK, and the baselines that it is held against."""

import os
import secrets
import time
from collections.abc import Iterator
from itertools import cycle, islice

from firsthand.sdk.ledger import Ledger
from firsthand_ledger.database import Connection
from firsthand_proto.errors import UnreachableError
from firsthand_proto.events import Standing
from firsthand_proto.text import now_us

EVENT_BYTES = 1024

_PATIENCE_SECONDS = 60
_PAYLOADS = [os.urandom(EVENT_BYTES) for _ in range(1024)]  # random, so that nothing gains by compressing
_COLUMNS = "run, writer, seq, kind, time_us, payload"
_VALUES = "VALUES (%b, %b, %b::bigint, %b, %b::bigint, %b)"
# The trigger table is the usual home-made audit log: each row hashes the one before it.
_BASELINES = """
    CREATE TABLE IF NOT EXISTS plain (
        run bytea, writer text, seq bigint, kind text, time_us bigint, payload bytea, PRIMARY KEY (run, writer, seq)
    );
    CREATE TABLE IF NOT EXISTS triggered (LIKE plain INCLUDING ALL, prev bytea, hash bytea);
    CREATE OR REPLACE FUNCTION chain() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock(1);
        SELECT hash INTO NEW.prev FROM triggered WHERE run = NEW.run AND writer = NEW.writer ORDER BY seq DESC LIMIT 1;
        NEW.hash := sha256(coalesce(NEW.prev, '') || int8send(NEW.seq) || NEW.payload);
        RETURN NEW;
    END $$;
    CREATE OR REPLACE TRIGGER chain BEFORE INSERT ON triggered FOR EACH ROW EXECUTE FUNCTION chain()"""


def payloads(count: int) -> Iterator[bytes]:
    return islice(cycle(_PAYLOADS), count)


class Baselines:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        connection.execute(_BASELINES)

    def copy_rate(self, count: int) -> float:
        """One binary COPY and one commit, with no hashing at all."""
        run, start = secrets.token_bytes(32), time.perf_counter()
        with self._connection.cursor().copy(
            f"COPY plain ({_COLUMNS}) FROM STDIN (FORMAT BINARY)".encode()
        ) as copy:
            copy.set_types(["bytea", "text", "int8", "text", "int8", "bytea"])
            for seq, payload in enumerate(payloads(count)):
                copy.write_row((run, "harness", seq, "load", now_us(), payload))
        return count / (time.perf_counter() - start)

    def trigger_rate(self, count: int) -> float:
        return count / sum(self._commit_each("triggered", count))

    def insert_seconds(self, count: int) -> list[float]:
        return self._commit_each("plain", count)

    def _commit_each(self, table: str, count: int) -> list[float]:
        run, insert, seconds = (
            secrets.token_bytes(32),
            f"INSERT INTO {table} ({_COLUMNS}) {_VALUES}".encode(),
            [],
        )
        for seq, payload in enumerate(payloads(count)):
            start = time.perf_counter()
            self._connection.execute(insert, (run, "harness", seq, "load", now_us(), payload), prepare=True)
            seconds.append(time.perf_counter() - start)
        return seconds


def ingest_rate(ledger: Ledger, count: int, runs: int = 1, name: str = "load") -> float:
    """From the first append until the ledger has acknowledged the last. The runs take turns, an event each."""
    opened = [ledger.open([Standing.HARNESS], name=name) for _ in range(runs)]
    chains = [run.chain(Standing.HARNESS) for run in opened]
    start = time.perf_counter()
    for chain, payload in zip(cycle(chains), payloads(count), strict=False):
        chain.append("load", payload)
    _require(all(chain.delivered(_PATIENCE_SECONDS) for chain in chains))
    seconds = time.perf_counter() - start
    for run, chain in zip(opened, chains, strict=True):
        chain.end()
        _require(run.close())
    return count / seconds


def acknowledgement_seconds(ledger: Ledger, count: int) -> list[float]:
    run, seconds = ledger.open([Standing.HARNESS], name="latency"), []
    chain = run.chain(Standing.HARNESS)
    for payload in payloads(count):
        start = time.perf_counter()
        chain.append("load", payload)
        _require(chain.delivered(_PATIENCE_SECONDS))
        seconds.append(time.perf_counter() - start)
    chain.end()
    _require(run.close())
    return seconds


def read_rate(ledger: Ledger, name: str) -> float:
    run, start = ledger.resolve(name).id, time.perf_counter()
    count = sum(1 for _ in ledger.events(run, Standing.HARNESS.value))
    return count / (time.perf_counter() - start)


def _require(delivered: bool) -> None:
    if not delivered:
        raise UnreachableError("the ledger stopped acknowledging events, so nothing was measured")
