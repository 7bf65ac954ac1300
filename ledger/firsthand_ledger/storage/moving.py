"""Moves the events of a ledger from before the shelves onto them, without needing room for a second copy.

It takes them from the end of the old table, where a vacuum can give the space back to the disk. Each step is
one transaction, so a move that is cut short goes on where it stopped.
"""

from firsthand_ledger.database import Connection, scalar
from firsthand_ledger.storage.disk import MIB, Disk
from firsthand_ledger.storage.shelves import ROW_BYTES

_EMPTY_SHELVES_BYTES = 3 * MIB
_MOST_STEPS = 128
_SMALLEST_STEP_BYTES = 2 * MIB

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


def make_room_to_move(connection: Connection) -> None:
    """Call before the shelves are made, so that a ledger that cannot be moved is left as it is."""
    if scalar(connection, "SELECT pg_relation_size('firsthand.events')"):
        step = _step_bytes(scalar(connection, "SELECT pg_total_relation_size('firsthand.events')"))
        Disk(connection).make_room(data=_EMPTY_SHELVES_BYTES + 2 * step, wal=_EMPTY_SHELVES_BYTES + 3 * step)


def move_events(connection: Connection) -> None:
    """Call between the migration that makes the shelves and the one that drops the old table."""
    page_bytes = int(scalar(connection, "SHOW block_size"))
    end = scalar(connection, "SELECT pg_relation_size('firsthand.unshelved_events')") // page_bytes
    if not end:
        return
    disk = Disk(connection)
    size = scalar(connection, "SELECT pg_total_relation_size('firsthand.unshelved_events')")
    step = _step_bytes(size)
    if not disk.has_room(data=0, wal=size):
        # A table's first vacuum logs every page, so it must go slowly enough for checkpoints to keep up.
        connection.execute("SET vacuum_cost_delay = '4ms'")
    while end:
        disk.make_room(data=2 * step, wal=3 * step)
        start = max(0, end - step // page_bytes)
        bounds = {"start": f"({start},0)", "end": f"({end},0)", "step": step, "row": ROW_BYTES}
        ((page,),) = connection.execute(_STEP, bounds)
        end = start if page is None else page + 1  # that page may have more
        if page is not None:
            connection.execute("VACUUM firsthand.unshelved_events")


def _step_bytes(table_bytes: int) -> int:
    return max(_SMALLEST_STEP_BYTES, table_bytes // _MOST_STEPS)
