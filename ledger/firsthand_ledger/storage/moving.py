"""Moves the events of a ledger from before the shelves onto them, without needing room for a second copy.

It takes them from the end of the old table, where a vacuum can give the space back to the disk. Each step is
one transaction, so a move that is cut short goes on where it stopped.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from firsthand_ledger.database import Connection, connected, conninfo, scalar
from firsthand_ledger.storage.disk import MIB, Disk
from firsthand_ledger.storage.shelves import ROW_BYTES

_MOST_STEPS = 128
_SMALLEST_STEP_BYTES = 2 * MIB
_WATCH_SECONDS = 0.02

_STEP = """
    WITH tail AS (
        SELECT ctid AS place, sum(size) OVER (ORDER BY ctid DESC) - size AS bytes_after
        FROM (
            SELECT ctid, coalesce(length(payload), 0) + %(row)s AS size FROM firsthand.unshelved_events
            WHERE ctid >= %(start)s::tid AND ctid < %(end)s::tid
        ) sized
    ), taken AS (
        DELETE FROM firsthand.unshelved_events
        WHERE ctid >= (SELECT min(place) FROM tail WHERE bytes_after < %(step)s) AND ctid < %(end)s::tid
        RETURNING *
    ), shelved AS (
        INSERT INTO firsthand.shelved_events TABLE taken
    ), noted AS (
        INSERT INTO firsthand.moved_annexes
        SELECT run, writer, seq, kind, received_at FROM taken WHERE kind IN ('audit.verdict', 'audit.erasure')
    )
    SELECT (min(place)::text::point)[0]::bigint FROM tail WHERE bytes_after < %(step)s"""


def move_events(connection: Connection) -> None:
    """Call between the migration that makes the shelves and the one that drops the old table."""
    page_bytes = int(scalar(connection, "SHOW block_size"))
    end = scalar(connection, "SELECT pg_relation_size('firsthand.unshelved_events')") // page_bytes
    if not end:
        return
    disk = Disk(connection)
    size = scalar(connection, "SELECT pg_total_relation_size('firsthand.unshelved_events')")
    step = max(_SMALLEST_STEP_BYTES, size // _MOST_STEPS)
    while end:
        disk.make_room(data=2 * step, wal=3 * step)
        start = max(0, end - step // page_bytes)
        bounds = {"start": f"({start},0)", "end": f"({end},0)", "step": step, "row": ROW_BYTES}
        ((page,),) = connection.execute(_STEP, bounds)
        end = start if page is None else page + 1  # that page may have more
        if page is not None:
            with _keeping_the_log_short(disk, size):
                connection.execute("VACUUM firsthand.unshelved_events")


@contextmanager
def _keeping_the_log_short(disk: Disk, table_bytes: int) -> Iterator[None]:
    """A table's first vacuum logs every page. If that may not fit, it goes slowly and checkpoints keep up."""
    if disk.has_room(data=0, wal=table_bytes):
        yield
        return
    done, info = threading.Event(), disk.connection.info

    def checkpoint_each_segment(own: Disk, segment: int) -> None:
        while not done.wait(_WATCH_SECONDS):
            if (current := own.wal_position() // own.segment_bytes) > segment:
                own.checkpoint()
                segment = current

    disk.checkpoint()
    disk.connection.execute("SET vacuum_cost_delay = '4ms'")
    with connected(conninfo(info.dsn, password=info.password)) as second:
        segment = disk.wal_position() // disk.segment_bytes
        watcher = threading.Thread(target=checkpoint_each_segment, args=[Disk(second), segment])
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
    disk.connection.execute("RESET vacuum_cost_delay")
