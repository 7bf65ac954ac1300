"""The database's disk: the right to look after it, and the room that is left on it."""

import math
import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psycopg

from firsthand_ledger.database import Connection, scalar
from firsthand_proto.errors import FirsthandError

MIB = 1 << 20

_SPARE_BYTES = MIB  # for what others write meanwhile
_SEGMENT_NAME = re.compile(r"[0-9A-F]{8}([0-9A-F]{8})([0-9A-F]{8})(\.partial)?")


class Obstacle(FirsthandError):
    """The work cannot go on for now. Nothing is lost, and it can be taken up again."""


class Disk:
    """PostgreSQL crashes when its write-ahead log finds no room, so large writes ask here first."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.segment_bytes = self.size_setting("wal_segment_size")

    @cached_property
    def may_look_after(self) -> bool:
        """Whether this login may force a checkpoint and list the write-ahead log's files."""
        rights = "SELECT pg_has_role('pg_checkpoint', 'USAGE') AND pg_has_role('pg_monitor', 'USAGE')"
        if not scalar(self.connection, rights):
            # In PostgreSQL 15, CREATEROLE includes these roles for the asking. Later, an administrator gives them.
            with suppress(psycopg.errors.InsufficientPrivilege):
                self.connection.execute("GRANT pg_checkpoint, pg_monitor TO CURRENT_USER")
        return bool(scalar(self.connection, rights))

    @cached_property
    def folder(self) -> Path | None:
        """The cluster's folder, if it is on this machine and open to this process."""
        if not (self.connection.info.host.startswith("/") and self.may_look_after):
            return None
        folder = Path(scalar(self.connection, "SHOW data_directory"))
        return folder if os.access(folder / "pg_wal", os.R_OK) else None

    def size_setting(self, name: str) -> int:
        """One of PostgreSQL's settings, in bytes."""
        return int(scalar(self.connection, "SELECT pg_size_bytes(current_setting(%s))", name))

    def wal_position(self) -> int:
        """How many bytes the write-ahead log has ever taken."""
        return int(scalar(self.connection, "SELECT pg_current_wal_insert_lsn() - '0/0'"))

    def segment_starts(self) -> list[int]:
        """The position at which each of the write-ahead log's files begins, be it past or yet to come."""
        names = self.connection.execute("SELECT name FROM pg_ls_waldir()").fetchall()
        matches = filter(None, (_SEGMENT_NAME.fullmatch(name) for (name,) in names))
        return [(int(match[1], 16) << 32) + int(match[2], 16) * self.segment_bytes for match in matches]

    def checkpoint(self) -> None:
        """Lets PostgreSQL drop the write-ahead log's full files."""
        # It also fails if it has done so and then finds no room for the next file. Callers look at the result.
        with suppress(psycopg.errors.InternalError_):
            self.connection.execute("CHECKPOINT")

    def has_room(self, *, data: int, wal: int) -> bool:
        """True also where the disk cannot be seen from here."""
        return self._shortfall(data, wal) <= 0

    def make_room(self, *, data: int, wal: int) -> None:
        """Raises an `Obstacle` unless that many more bytes of tables and of write-ahead log will fit."""
        if self.has_room(data=data, wal=wal):
            return
        if min(self.segment_starts()) + self.segment_bytes <= self.wal_position():
            self.checkpoint()
        if (shortfall := self._shortfall(data, wal)) > 0:
            raise Obstacle(
                f"the disk that holds {self.folder} needs at least {math.ceil(shortfall / MIB)} MiB more free space"
            )

    def _shortfall(self, data: int, wal: int) -> int:
        if self.folder is None:
            return 0
        new_segments = max(0, (self.wal_position() + wal - max(self.segment_starts())) // self.segment_bytes)
        free = min(shutil.disk_usage(path).free for path in (self.folder, self.folder / "pg_wal"))
        return data + new_segments * self.segment_bytes + _SPARE_BYTES - free
