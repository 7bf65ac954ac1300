"""One of the partitions of `events`: taking a run's payloads out of its rows, and then out of its files."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql

from firsthand_ledger.database import scalar
from firsthand_ledger.storage.disk import MIB, Disk, Obstacle

ROW_BYTES = 400  # of an event without its payload, with its entry in the index

_FIRST_BYTES_PER_SHELF = 4
_FIRST_BYTES_PER_INDEX_SHELF = 16
_SPAN_EVENTS, _SPAN_BYTES = 1000, 2 * MIB
_BRIEF_SECONDS = 2  # also longer than an autovacuum takes to give way
_POLL_SECONDS = 0.05
_RELATION_FILE = re.compile(r"(\d+)(_[a-z]+)?(\.\d+)?")
_FIRST_USER_FILE = 16384

_SIZES = """
    SELECT run, writer, seq, coalesce(length(payload), 0) FROM firsthand.events
    WHERE run BETWEEN %s AND %s AND (run, writer, seq) > (%s, %s, %s) ORDER BY run, writer, seq LIMIT %s"""
_EMPTY = """
    UPDATE firsthand.events SET payload = NULL, salt = NULL
    WHERE run = %s AND writer = %s AND seq BETWEEN %s AND %s
        AND payload IS NOT NULL AND NOT starts_with(kind, 'audit.')"""
# A rewrite keeps the rows that an open transaction may still see, and waits for whoever has the shelf open.
_IN_THE_WAY = """
    WITH emptied AS (SELECT min(age(xmin)) AS age FROM firsthand.erasures WHERE run = ANY(%(runs)s))
    SELECT format('a query or transaction of %%s (PostgreSQL process %%s) is still open', usename, pid), is_brief
    FROM emptied, pg_stat_activity,
        coalesce(now() - xact_start < make_interval(secs => %(brief)s), true) AS is_brief
    WHERE pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker' AND (
        age(backend_xid) >= emptied.age
        OR (age(backend_xmin) >= emptied.age AND coalesce(datname = current_database(), true))
        OR (NOT is_brief AND datname = current_database()
            AND pid IN (SELECT pid FROM pg_locks WHERE relation = %(shelf)s::regclass))
    )
    UNION ALL
    SELECT format('the replication slot %%s keeps old rows for its standby', slot_name), true
    FROM emptied, pg_replication_slots slot WHERE age(slot.xmin) >= emptied.age
    UNION ALL
    SELECT format('the prepared transaction %%s is still open', gid), false
    FROM emptied, pg_prepared_xacts WHERE age(transaction) >= emptied.age
    ORDER BY 2 LIMIT 1"""
# The rewrite has dropped every row that was replaced before the transaction that it leaves in `relfrozenxid`.
_STILL_KEPT = """
    SELECT true FROM firsthand.erasures WHERE run = ANY(%(runs)s) AND NOT coalesce(age(xmin) > (
        SELECT age(relfrozenxid) FROM pg_class WHERE oid = %(shelf)s::regclass AND relfilenode <> %(file)s
    ), false)"""
_NOTE_REWRITTEN = """
    UPDATE firsthand.erasures SET stage = 'rewritten', rewritten_at = pg_current_wal_insert_lsn()
    WHERE run = ANY(%s) AND stage = 'emptied'"""


@dataclass
class _Span:
    """Events of one chain, few enough to be changed with little room."""

    run: bytes
    writer: str
    first: int
    last: int
    size: int


def shelf_of(run: bytes) -> int:
    """The number of the shelf that holds a run's events."""
    return run[0] // _FIRST_BYTES_PER_SHELF


def empty(disk: Disk, run: bytes) -> None:
    """Takes the payloads and salts out of a run's rows. The rows' old versions stay in the shelf's files."""
    for span in _spans(disk, run, run):
        rows = (span.last - span.first + 1) * ROW_BYTES
        disk.make_room(data=rows, wal=span.size + span.size // 8 + rows)
        disk.connection.execute(_EMPTY, [span.run, span.writer, span.first, span.last])
    disk.connection.execute("UPDATE firsthand.erasures SET stage = 'emptied' WHERE run = %s", [run])


def rewrite(disk: Disk, shelf: int, runs: list[bytes]) -> None:
    """Replaces the shelf's files with new ones, in which nothing is left of these emptied runs' payloads.

    The same is done to the index's shelf, from which their entries were deleted as the erasures were recorded.
    """
    _rewrite(disk, f"events_{shelf:02}", runs, lambda: _live_bytes(disk, shelf))
    entries = f"index_entries_{runs[0][0] // _FIRST_BYTES_PER_INDEX_SHELF:02}"
    _rewrite(disk, entries, runs, lambda: _entries_bytes(disk, entries))
    disk.connection.execute(_NOTE_REWRITTEN, [runs])


def _rewrite(disk: Disk, name: str, runs: list[bytes], live_bytes: Callable[[], int]) -> None:
    connection = disk.connection
    facts = {"runs": runs, "shelf": f"firsthand.{name}", "brief": _BRIEF_SECONDS}
    _wait_until_clear(disk, facts)
    size = scalar(connection, "SELECT pg_total_relation_size(%s)", facts["shelf"])
    if not disk.has_room(data=size, wal=size):
        size = live_bytes()
        disk.make_room(data=size, wal=size)
    old_file = scalar(connection, "SELECT pg_relation_filenode(%s)", facts["shelf"])
    # Appends to the shelf queue up behind a rewrite that waits for its lock.
    scalar(connection, "SELECT set_config('lock_timeout', %s, false)", f"{_BRIEF_SECONDS}s")
    try:
        connection.execute(sql.SQL("VACUUM FULL {}").format(sql.Identifier("firsthand", name)))
    except psycopg.errors.LockNotAvailable:
        raise Obstacle("a query or transaction still has the run's table open") from None
    if connection.execute(_STILL_KEPT, {**facts, "file": old_file}).fetchone():
        raise Obstacle("PostgreSQL keeps the run's old rows for a transaction or a standby that may see them")


def _entries_bytes(disk: Disk, name: str) -> int:
    """Twice the entries that stay on a shelf of the index, since their tokens are stored again for searching."""
    return int(scalar(disk.connection, f"SELECT coalesce(2 * sum(size), 0) FROM firsthand.{name}"))


def remove_stray_files(disk: Disk) -> None:
    """A crash in mid-rewrite leaves a copy of other runs' payloads, in files that PostgreSQL then forgets."""
    if disk.folder is None:
        return
    connection = disk.connection
    database = scalar(connection, "SELECT oid FROM pg_database WHERE datname = current_database()")
    names = (_RELATION_FILE.fullmatch(path.name) for path in (disk.folder / "base" / str(database)).iterdir())
    files = {name[0]: int(name[1]) for name in names if name and int(name[1]) >= _FIRST_USER_FILE}
    # Whoever makes a file holds such a lock until the catalogue lists it. So the order of these steps matters.
    making = "SELECT pid FROM pg_locks WHERE database = %s AND mode = 'AccessExclusiveLock' AND granted"
    if maker := scalar(connection, making, database):
        raise Obstacle(f"PostgreSQL process {maker} is changing a table")
    unlisted = "SELECT n FROM unnest(%s::oid[]) n WHERE pg_filenode_relation(0, n) IS NULL"
    strays = {number for (number,) in connection.execute(unlisted, [list(files.values())])}
    for name, number in files.items():
        if number in strays:
            _truncate(disk.folder / "base" / str(database) / name)


def _truncate(path: Path) -> None:
    """The name stays, since PostgreSQL may be keeping it from reuse until its next checkpoint."""
    with suppress(FileNotFoundError):
        os.truncate(path, 0)


def _wait_until_clear(disk: Disk, facts: dict[str, object]) -> None:
    deadline = time.monotonic() + _BRIEF_SECONDS
    while found := disk.connection.execute(_IN_THE_WAY, facts).fetchone():
        obstacle, is_brief = found
        if not is_brief or time.monotonic() > deadline:
            raise Obstacle(obstacle)
        time.sleep(_POLL_SECONDS)


def _live_bytes(disk: Disk, shelf: int) -> int:
    first = shelf * _FIRST_BYTES_PER_SHELF
    low, high = bytes([first]), bytes([first + _FIRST_BYTES_PER_SHELF - 1]) + b"\xff" * 31
    return sum(span.size + span.size // 8 for span in _spans(disk, low, high))


def _spans(disk: Disk, low: bytes, high: bytes) -> Iterator[_Span]:
    after = (low, "", 0)
    while True:
        disk.make_room(data=0, wal=_SPAN_BYTES)  # the first reading of a page is logged too
        rows = disk.connection.execute(_SIZES, [low, high, *after, _SPAN_EVENTS]).fetchall()
        if not rows:
            return
        spans: list[_Span] = []
        for run, writer, seq, size in rows:
            same_chain = (run, writer) == after[:2]
            if not (spans and same_chain and spans[-1].size + size <= _SPAN_BYTES):
                spans.append(_Span(run, writer, seq, seq, 0))
            spans[-1].last = seq
            spans[-1].size += size + ROW_BYTES
            after = (run, writer, seq)
        yield from spans
