"""Connecting to PostgreSQL."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from firsthand_proto.errors import FirsthandError, UnreachableError

Connection = psycopg.Connection[Any]
AsyncConnection = psycopg.AsyncConnection[Any]
Pool = AsyncConnectionPool[AsyncConnection]

_ASK_AGAIN_SECONDS = 0.5
_DEFAULTS: dict[str, Any] = {
    "application_name": "firsthand",
    "target_session_attrs": "read-write",  # with several hosts in the URL, this finds the primary
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
}
_SESSION = """
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '20s';
    SET idle_in_transaction_session_timeout = '60s';
    SET work_mem = '32MB';
    SET jit = off
"""
# It writes no table, so no trigger makes its commit a durable one.
_CONFIRM = """
    SELECT pg_logical_emit_message(true, 'firsthand', ''), CASE
        WHEN current_setting('synchronous_commit') <> 'remote_apply'
        THEN set_config('synchronous_commit', 'on', true)
    END"""
_MISSING_CA = re.compile(r'root certificate file ".*" does not exist|certificate verify failed')


def conninfo(url: str, **overrides: Any) -> str:
    try:
        given = conninfo_to_dict(url)
    except psycopg.Error:
        # libpq's message would repeat the URL, password included.
        raise FirsthandError("the database URL is not valid; write postgresql://USER@HOST/DATABASE") from None
    return make_conninfo(**{**_DEFAULTS, **given, **overrides, "client_encoding": "UTF8"})


@contextmanager
def connected(url: str) -> Iterator[Connection]:
    """One autocommit connection, whose errors are the product's."""
    try:
        with psycopg.connect(conninfo(url), autocommit=True) as connection:
            _refuse_shared_sessions(connection, url)
            connection.execute(_SESSION)
            yield connection
    except psycopg.OperationalError as error:
        raise UnreachableError(f"cannot use PostgreSQL: {_cause(error)}") from error
    except psycopg.errors.InsufficientPrivilege as error:
        raise FirsthandError(
            f"PostgreSQL refused: {error.diag.message_primary}. "
            "Use the login that owns the ledger's database; it needs CREATEROLE."
        ) from error


def _refuse_shared_sessions(connection: Connection, url: str) -> None:
    """Locks, settings and prepared statements last for a session, so a pooler must not pass sessions around."""
    if _backend(connection) == connection.info.backend_pid:  # a pooler makes up the number that it announces
        return
    with psycopg.connect(conninfo(url), autocommit=True) as other:
        ours, theirs = ({_backend(each), _backend(each)} for each in (connection, other))
    if len(ours) > 1 or len(theirs) > 1 or ours == theirs:
        raise FirsthandError(
            "the database's address leads to a connection pooler, such as PgBouncer, in transaction or statement "
            "mode, and the ledger needs sessions of its own. "
            "Connect to PostgreSQL directly, or set pool_mode = session."
        )


def _backend(connection: Connection) -> int:
    return int(scalar(connection, "SELECT pg_backend_pid()"))


def _cause(error: psycopg.OperationalError) -> str:
    """Of several addresses psycopg leads with the last, which is often one that nobody listens on."""
    if missing := _MISSING_CA.search(str(error)):
        return (
            f"the CA of its TLS certificate is missing on this host ({missing[0]}). "
            "Name that CA's PEM file with sslrootcert=FILE in the database's URL, or in PGSSLROOTCERT."
        )
    return str(error).strip()


class _RetryingPool(AsyncConnectionPool[AsyncConnection]):
    """A pool that gave up connecting tries again only for a new caller, so a waiting one keeps asking anew."""

    async def getconn(self, timeout: float | None = None) -> AsyncConnection:
        deadline = time.monotonic() + (timeout or self.timeout)
        while True:
            try:
                return await super().getconn(_ASK_AGAIN_SECONDS)
            except PoolTimeout:
                if time.monotonic() >= deadline:
                    raise PoolTimeout(await self._trouble()) from None

    async def _trouble(self) -> str:
        """The pool keeps to itself why it could not connect, as when a writer's login is not admitted."""
        try:
            async with asyncio.timeout(_ASK_AGAIN_SECONDS):
                await (await AsyncConnection.connect(str(self.conninfo))).close()
        except psycopg.OperationalError as error:
            return _cause(error)
        except TimeoutError:
            pass
        return "no connection could be had"


async def open_pool(info: str, size: int) -> Pool:
    """Grows on demand and shrinks to nothing, so that idle writers hold no connection."""

    async def configure(connection: AsyncConnection) -> None:
        await connection.execute(_SESSION)

    pool = _RetryingPool(
        info,
        min_size=0,
        max_size=size,
        open=False,
        kwargs={"autocommit": True},
        configure=configure,
        timeout=10,
        max_idle=30,
        reconnect_timeout=0.2,  # give up soon: the next caller starts afresh, without a long back-off
        num_workers=1,
    )
    await pool.open()
    return pool


def scalar(connection: Connection, query: str, *parameters: object) -> Any:
    row = connection.execute(query.encode(), parameters or None).fetchone()
    return row[0] if row else None


async def fetch_all(source: Pool | AsyncConnection, query: str, *parameters: object) -> list[Any]:
    if isinstance(source, AsyncConnectionPool):
        async with source.connection() as connection:
            return await fetch_all(connection, query, *parameters)
    cursor = await source.execute(query.encode(), parameters or None, binary=True)
    return await cursor.fetchall() if cursor.description is not None else []


async def fetch_one(source: Pool | AsyncConnection, query: str, *parameters: object) -> Any:
    return next(iter(await fetch_all(source, query, *parameters)), None)


async def confirm_durable(connection: AsyncConnection) -> None:
    """Call before acknowledging rows that were found, not written.

    A commit whose wait for the standby was cut short is visible, though a fail-over could lose it. A
    later commit that is confirmed confirms it too.
    """
    await connection.execute(_CONFIRM)


def describe(error: Exception) -> str:
    """Without PostgreSQL's detail line, which repeats the refused row and so its payload."""
    primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return primary or str(error).strip().partition("\n")[0] or type(error).__name__
