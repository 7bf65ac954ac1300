"""Gets the write-ahead log off the disk, up to a position.

PostgreSQL drops a file of the log at the first checkpoint after the log has moved past it. By default it does
so by renaming the file for later use, with its contents. Only a superuser may skip to the next file, but
anyone may write to the log, so both are dealt with by writing blanks.
"""

from firsthand_ledger.database import scalar
from firsthand_ledger.storage.disk import MIB, Disk, Obstacle

_BLANK_BYTES = 4 * MIB
_MOST_KEPT_BYTES = 4096 * MIB
_INTO_THE_LAST_PAGE = 4096  # pages are written whole, and going further would make one more file


def retire(disk: Disk, position: int) -> None:
    """On return, no file in pg_wal holds what was logged before `position`."""
    boundary = (position // disk.segment_bytes + 1) * disk.segment_bytes
    kept = disk.size_setting("wal_keep_size")
    if boundary + kept - disk.wal_position() > _MOST_KEPT_BYTES:
        raise Obstacle(f"wal_keep_size makes PostgreSQL keep {kept // MIB:,} MiB of its write-ahead log")
    _write_blanks(disk, until=boundary + kept + 1)
    disk.checkpoint()
    starts = disk.segment_starts()
    if min(starts) < boundary:
        raise Obstacle(f"PostgreSQL keeps its old write-ahead log for {_keeper(disk, boundary)}")
    if max(starts) > disk.wal_position():
        _write_blanks(disk, until=max(starts) + disk.segment_bytes - _INTO_THE_LAST_PAGE)
        disk.checkpoint()


def _write_blanks(disk: Disk, until: int) -> None:
    while (missing := until - disk.wal_position()) > 0:
        size = min(_BLANK_BYTES, missing * 99 // 100)  # the log's own headers make up the rest
        disk.make_room(data=0, wal=min(missing, size + size // 50))
        scalar(disk.connection, "SELECT pg_logical_emit_message(true, 'firsthand', repeat(' ', %s))", size)


def _keeper(disk: Disk, boundary: int) -> str:
    behind = "SELECT slot_name FROM pg_replication_slots WHERE restart_lsn - '0/0' < %s"
    if slot := scalar(disk.connection, behind, boundary):
        return f"the replication slot {slot}"
    return "archiving or a backup that has not caught up"
