"""Starts and stops a server."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import grpc
import psycopg
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from firsthand_ledger.admin import Admin, key_folder
from firsthand_ledger.database import Pool, connected, conninfo, fetch_one, open_pool
from firsthand_ledger.sealer import Sealer
from firsthand_ledger.server.callers import Callers, Limits
from firsthand_ledger.server.erasures import Erasures
from firsthand_ledger.server.routes import INDEX_SERVICE, LEDGER_SERVICE, LOG_SERVICE, Routes
from firsthand_ledger.tsa import LocalAuthority, Stamper
from firsthand_ledger.tsa.turns import Turns
from firsthand_proto.errors import FirsthandError
from firsthand_proto.statements import KeyRole
from firsthand_proto.v1.conventions import AUTHORITY_INTERVAL_SECONDS, MAX_MESSAGE_BYTES, is_local

log = logging.getLogger(__name__)

SERVER_CONNECTIONS = 8
_GRACE_SECONDS = 2
_HEALTH_SECONDS = 2
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.keepalive_time_ms", 60_000),
)


@dataclass(frozen=True)
class Tls:
    certificate: bytes
    key: bytes = field(repr=False)
    client_roots: bytes | None = None  # with these, clients must show a certificate


@dataclass(frozen=True)
class Settings:
    database: str = field(repr=False)
    state: Path  # holds the log's key and the local authority
    listen: str
    authorities: Sequence[str] = ()
    authority_roots: Sequence[bytes] = ()
    authority_interval: float = AUTHORITY_INTERVAL_SECONDS
    seal_interval: float = 10.0
    limits: Limits = field(default_factory=Limits)
    tls: Tls | None = None
    allow_plaintext: bool = False
    public_log: bool = False


@dataclass(frozen=True)
class Serving:
    origin: str
    address: str
    routes: Routes


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Serving]:
    """On the way out it lets calls finish, and seals what they wrote."""
    if not (settings.tls or settings.allow_plaintext or is_local(settings.listen)):
        raise FirsthandError(
            f"{settings.listen} is not a loopback address, and tokens would travel in the clear. "
            "Give --tls-cert and --tls-key, or --allow-plaintext."
        )
    local = None if settings.authorities else LocalAuthority(settings.state / "tsa")
    turns = Turns(settings.database, settings.authority_interval)
    stamper = Stamper(settings.authorities, local, roots=settings.authority_roots, turns=turns)
    origin = _prepare(settings, local)
    pool = await open_pool(conninfo(settings.database), SERVER_CONNECTIONS)
    callers = Callers(settings.database, pool, settings.limits)
    sealer = Sealer(origin, pool, key_folder(settings.state, KeyRole.LOG), stamper)
    erasures = Erasures(settings.database, pool)
    routes = Routes(origin, pool, callers, sealer, erasures, public_log=settings.public_log)
    server = grpc.aio.server(handlers=routes.handlers(), options=_OPTIONS)
    checks: Any = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [LEDGER_SERVICE, LOG_SERVICE, INDEX_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    chores: list[asyncio.Task[NoReturn]] = []
    try:
        address = _bind(server, settings)
        await _report_health(checks, pool)
        await erasures.attempt()  # first, since an embedded server may not live long
        await server.start()
        gc.freeze()  # each batch sets off collections, which need not walk all that was imported
        chores = [
            asyncio.create_task(sealer.keep_sealing(settings.seal_interval)),
            asyncio.create_task(_keep_reporting_health(checks, pool)),
            asyncio.create_task(erasures.keep_finishing()),
            asyncio.create_task(routes.attendance.keep_answering()),
        ]
        yield Serving(origin, address, routes)
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(_GRACE_SECONDS)
        with suppress(psycopg.Error, FirsthandError, TimeoutError):
            await asyncio.wait_for(sealer.seal_and_stamp(), _GRACE_SECONDS)
        for chore in chores:
            chore.cancel()
        await asyncio.gather(*chores, sealer.stamping.stop(), erasures.stop(), return_exceptions=True)
        await asyncio.gather(callers.close(), pool.close())


def _prepare(settings: Settings, local: LocalAuthority | None) -> str:
    with connected(settings.database) as connection:
        admin = Admin(connection, settings.state)
        admin.key(KeyRole.LOG)
        if local:
            connection.execute(
                "INSERT INTO firsthand.local_authorities VALUES (%s) ON CONFLICT DO NOTHING",
                [local.root_pem.decode()],
            )
        return admin.origin


def _bind(server: grpc.aio.Server, settings: Settings) -> str:
    try:
        if tls := settings.tls:
            pair = [(tls.key, tls.certificate)]
            credentials = grpc.ssl_server_credentials(pair, tls.client_roots, bool(tls.client_roots))
            port = server.add_secure_port(settings.listen, credentials)
        else:
            port = server.add_insecure_port(settings.listen)
    except RuntimeError as error:
        advice = ", or the TLS certificate and key do not belong together" if settings.tls else ""
        raise FirsthandError(
            f"cannot listen on {settings.listen}: it is in use or not HOST:PORT{advice}"
        ) from error
    return (
        settings.listen
        if settings.listen.startswith("unix:")
        else f"{settings.listen.rpartition(':')[0]}:{port}"
    )


async def _keep_reporting_health(checks: Any, pool: Pool) -> NoReturn:
    while True:
        await asyncio.sleep(_HEALTH_SECONDS)
        await _report_health(checks, pool)


async def _report_health(checks: Any, pool: Pool) -> None:
    try:
        async with pool.connection(timeout=_HEALTH_SECONDS) as connection:
            (standby,) = await fetch_one(connection, "SELECT pg_is_in_recovery()")
    except psycopg.Error:
        standby = True
        await pool.check()  # the other connections are most likely dead too
    status = health_pb2.HealthCheckResponse.NOT_SERVING if standby else health_pb2.HealthCheckResponse.SERVING
    for service in ("", LEDGER_SERVICE, LOG_SERVICE):
        await checks.set(service, status)
