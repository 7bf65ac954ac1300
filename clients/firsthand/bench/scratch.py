"""A ledger that exists for one measurement: its own database, writers, keys and server."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql

from firsthand.home import Home
from firsthand.sdk.ledger import Ledger
from firsthand_ledger.admin import Admin
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.credentials import login_name
from firsthand_ledger.database import connected, conninfo
from firsthand_ledger.embedded import EmbeddedServer
from firsthand_proto.errors import FirsthandError, UnreachableError
from firsthand_proto.events import Standing


@dataclass(frozen=True)
class Scratch:
    database: str
    ledger: Ledger
    server_pid: int


@contextmanager
def scratch_ledger(database: str | None) -> Iterator[Scratch]:
    """Beside `database`, which is not touched; without one, in a private cluster on this home's disk."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=Home.find().folder("bench"))))
        if database is None:
            stack.callback(EmbeddedServer(folder / "postgres").stop)
            database = Cluster(folder / "postgres").dsn()
        scratch = stack.enter_context(_scratch_database(database, folder))
        address, pid = stack.enter_context(_server(scratch, folder))
        yield Scratch(scratch, stack.enter_context(Ledger(f"grpc://{address}", Home(folder))), pid)


@contextmanager
def _scratch_database(beside: str, folder: Path) -> Iterator[str]:
    name, logins = f"firsthand_bench_{secrets.token_hex(4)}", []
    with connected(beside) as connection:
        try:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        except psycopg.errors.InsufficientPrivilege as error:
            raise FirsthandError(
                "the benchmark makes a database of its own, so its login needs CREATEDB"
            ) from error
    try:
        scratch = conninfo(beside, dbname=name)
        with connected(scratch) as connection:
            admin = Admin(connection, folder)
            for standing in (Standing.HARNESS, Standing.AUDITOR):
                admin.enrol(standing.value, standing, lambda made: made.save_in(Home(folder).credentials))
                logins.append(login_name(admin.origin, standing.value))
        yield scratch
    finally:
        with connected(beside) as connection:
            connection.execute(sql.SQL("DROP DATABASE {}").format(sql.Identifier(name)))
            for login in logins:
                connection.execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(login)))


@contextmanager
def _server(database: str, folder: Path) -> Iterator[tuple[str, int]]:
    log = folder / "server.log"
    with log.open("wb") as errors:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "firsthand", "serve", "--listen", "127.0.0.1:0"],
            env={
                **os.environ,
                "FIRSTHAND_HOME": str(folder),
                "FIRSTHAND_DATABASE": database,
                "FIRSTHAND_TSA": "",
            },
            stdin=subprocess.DEVNULL,
            stderr=errors,
        )
    try:
        while not (listening := re.search(r'\{.*"event": "listening".*\}', log.read_text())):
            if server.poll() is not None:
                raise UnreachableError(f"the benchmark's server did not start: {log.read_text().strip()}")
            time.sleep(0.05)
        yield json.loads(listening[0])["address"], server.pid
    finally:
        server.terminate()
        server.wait()
