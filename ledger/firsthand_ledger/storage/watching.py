"""Keeps the write-ahead log short while the disk is nearly full.

PostgreSQL lets the log grow to a gigabyte before it takes a checkpoint, and crashes if the disk has less. A
vacuum, or the first reading of a large run, logs as much as the table holds.
"""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from firsthand_ledger.database import connected
from firsthand_ledger.storage.disk import MIB, Disk
from firsthand_proto.errors import FirsthandError

_NEARLY_FULL_BYTES = 512 * MIB
_GLANCE_SECONDS, _WATCH_SECONDS = 0.5, 0.02


@contextmanager
def keeping_the_log_short(database: str, folder: Path) -> Iterator[None]:
    """`folder` is on the cluster's disk. While that has room, PostgreSQL is not even connected to."""
    done = threading.Event()

    def watch() -> None:
        while not done.is_set():
            with suppress(FirsthandError, OSError, psycopg.Error):
                if _is_nearly_full(folder):
                    _checkpoint_after_each_file(database, folder, done)
            done.wait(_GLANCE_SECONDS)

    threading.Thread(target=watch, name="log-watch", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _checkpoint_after_each_file(database: str, folder: Path, done: threading.Event) -> None:
    with connected(database) as connection:
        disk = Disk(connection)
        tidied = min(disk.segment_starts()) // disk.segment_bytes
        while _is_nearly_full(folder) and not done.wait(_WATCH_SECONDS):
            if (current := disk.wal_position() // disk.segment_bytes) > tidied:
                disk.checkpoint()
                tidied = current


def _is_nearly_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES
