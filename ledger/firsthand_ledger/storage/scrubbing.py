"""Takes each erasure from being on record to being finished.

Invariants, by an erasure's stage:
- `emptied`: no row of the run has a payload, outside its annexes.
- `rewritten`: nor does any file of a table or an index.
- `finished`: nor does the write-ahead log.

Each step can be repeated, so whatever stops one is made up for by the next attempt, on any server.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from firsthand_ledger.database import Connection, describe, scalar
from firsthand_ledger.storage import shelves, wal
from firsthand_ledger.storage.disk import Disk, Obstacle

_SCRUBBING_LOCK = 0x46480003


def scrub(connection: Connection) -> dict[bytes, str]:
    """Returns what is in the way of each run. Nothing is tried while another server is at it.

    The connection must be closed afterwards, which frees its lock.
    """
    if not scalar(connection, "SELECT pg_try_advisory_lock(%s)", _SCRUBBING_LOCK):
        return {}
    # A run is read in steps, which a plan that sorts all of it for each one would defeat.
    connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
    attempt = _Attempt(Disk(connection))
    attempt.empty_runs()
    attempt.rewrite_shelves()
    attempt.finish()
    return attempt.obstacles


class _Attempt:
    def __init__(self, disk: Disk) -> None:
        self._disk, self._connection = disk, disk.connection
        self.obstacles: dict[bytes, str] = {}

    def empty_runs(self) -> None:
        for run in self._at("recorded"):
            with self._on_behalf_of([run]):
                shelves.empty(self._disk, run)

    def rewrite_shelves(self) -> None:
        by_shelf = defaultdict(list)
        for run in self._at("emptied"):
            by_shelf[shelves.shelf_of(run)].append(run)
        for shelf, runs in by_shelf.items():
            with self._on_behalf_of(runs):
                self._remove_stray_files()  # first, since they may take the room that the rewrite needs
                shelves.rewrite(self._disk, shelf, runs)

    def finish(self) -> None:
        if not (runs := self._at("rewritten")):
            return
        with self._on_behalf_of(runs):
            self._check_rights()
            self._remove_stray_files()
            # A dump that is loaded into another cluster brings positions that may lie in its future.
            self._connection.execute(
                """UPDATE firsthand.erasures SET rewritten_at = pg_current_wal_insert_lsn()
                WHERE stage = 'rewritten' AND rewritten_at > pg_current_wal_insert_lsn()"""
            )
            last = "SELECT max(rewritten_at) - '0/0' FROM firsthand.erasures WHERE run = ANY(%s)"
            wal.retire(self._disk, int(scalar(self._connection, last, runs)))
            self._connection.execute(
                "UPDATE firsthand.erasures SET stage = 'finished' WHERE stage = 'rewritten' AND run = ANY(%s)",
                [runs],
            )

    def _at(self, stage: str) -> list[bytes]:
        rows = self._connection.execute("SELECT run FROM firsthand.erasures WHERE stage = %s", [stage])
        return [run for (run,) in rows]

    def _check_rights(self) -> None:
        if not self._disk.may_look_after:
            owner = scalar(self._connection, "SELECT quote_ident(current_user)")
            raise Obstacle(
                "the ledger may not clear PostgreSQL's write-ahead log until the database's administrator has run "
                f"`GRANT pg_checkpoint, pg_monitor TO {owner}`"
            )

    def _remove_stray_files(self) -> None:
        """Only from the embedded cluster, whose folder is Firsthand's own."""
        if scalar(self._connection, "SELECT embedded FROM firsthand.ledger"):
            shelves.remove_stray_files(self._disk)

    @contextmanager
    def _on_behalf_of(self, runs: list[bytes]) -> Iterator[None]:
        """What stops these runs' erasure need not stop the others'."""
        try:
            yield
        except (Obstacle, OSError, psycopg.Error) as error:
            if self._connection.closed:
                raise
            self.obstacles.update(dict.fromkeys(runs, describe(error)))
