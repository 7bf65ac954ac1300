"""Brings a database's schema up to date."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from importlib.resources.abc import Traversable

import psycopg

from firsthand_ledger.binaries import OLDEST_POSTGRES
from firsthand_ledger.database import Connection, describe, scalar
from firsthand_ledger.storage.disk import Obstacle
from firsthand_ledger.storage.moving import make_room_to_move, move_events
from firsthand_proto.errors import FirsthandError

_MIGRATION_LOCK = 0x46480001
_POLL_SECONDS = 0.1
# Work that goes before a migration, and that is too large for its transaction.
_PREPARATIONS = {"004_shelves.sql": make_room_to_move, "005_erasures.sql": move_events}


def migrate(connection: Connection, *, embedded: bool = False) -> str:
    """Applies the migrations that are missing, each wholly or not at all. Returns the ledger's origin."""
    _check_server(connection)
    migrations = _migrations()
    if _version(connection) != len(migrations):
        with _alone(connection):
            applied = _version(connection)
            if applied > len(migrations):
                raise FirsthandError(
                    f"a newer Firsthand made this ledger (schema {applied}); upgrade this one"
                )
            for number, file in enumerate(migrations[applied:], applied + 1):
                try:
                    _apply(connection, number, file, embedded)
                except (Obstacle, psycopg.errors.DiskFull, psycopg.errors.LockNotAvailable) as error:
                    raise FirsthandError(
                        f"the ledger's upgrade stopped: {describe(error)}. "
                        "Nothing is lost, and it goes on at the next start."
                    ) from error
    return str(scalar(connection, "SELECT origin FROM firsthand.ledger"))


def _migrations() -> list[Traversable]:
    return sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda file: file.name)


def _apply(connection: Connection, number: int, file: Traversable, embedded: bool) -> None:
    if prepare := _PREPARATIONS.get(file.name):
        prepare(connection)
    with connection.transaction():
        if number == 1:
            connection.execute("CREATE SCHEMA firsthand")
            connection.execute("CREATE TABLE firsthand.migrations (number integer PRIMARY KEY, name text)")
        # New tables and their policies must be the owner's, also if a superuser does the upgrade.
        connection.execute(
            """SELECT set_config('role', pg_get_userbyid(nspowner), true)
            FROM pg_namespace WHERE nspname = 'firsthand'"""
        )
        connection.execute(file.read_bytes())
        connection.execute("INSERT INTO firsthand.migrations VALUES (%s, %s)", [number, file.name])
        connection.execute(
            "INSERT INTO firsthand.ledger (origin, embedded) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            [f"firsthand/{secrets.token_hex(12)}", embedded],
        )


@contextmanager
def _alone(connection: Connection) -> Iterator[None]:
    # A statement that waited for the lock would have a snapshot, for which a vacuum keeps every old row.
    while not scalar(connection, "SELECT pg_try_advisory_lock(%s)", _MIGRATION_LOCK):
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        if not connection.closed:
            connection.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])


def _version(connection: Connection) -> int:
    if not scalar(
        connection, "SELECT true FROM pg_tables WHERE schemaname = 'firsthand' AND tablename = 'migrations'"
    ):
        return 0
    return int(scalar(connection, "SELECT max(number) FROM firsthand.migrations"))


def _check_server(connection: Connection) -> None:
    if connection.info.server_version < OLDEST_POSTGRES * 10_000:
        raise FirsthandError(f"the ledger needs PostgreSQL {OLDEST_POSTGRES} or later")
    if scalar(connection, "SHOW fsync") != "on":
        raise FirsthandError(
            "PostgreSQL runs with fsync off, so no acknowledgement could be kept; turn it on"
        )
    if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
        raise FirsthandError("the ledger's database must be created with ENCODING 'UTF8'")
