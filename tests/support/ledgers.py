"""Real ledgers for tests: a PostgreSQL cluster, and `firsthand serve` on a database of its own."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import psycopg

from firsthand_ledger.admin import Admin
from firsthand_ledger.credentials import Credential, login_name, login_password
from firsthand_ledger.database import connected, conninfo
from firsthand_proto.events import Standing
from support.tools import FIRSTHAND, wait_for


def run_firsthand(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 240, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([FIRSTHAND, *map(str, arguments)], **options)


def new_database(cluster):
    """Returns its superuser's and its owner's connection strings. The owner is no superuser, as in production."""
    name = f"ledger_{secrets.token_hex(6)}"
    with connected(cluster.dsn()) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN CREATEROLE PASSWORD '{connection.info.password}'")
        connection.execute(f"CREATE DATABASE {name} OWNER {name}")
    return cluster.dsn(name), cluster.dsn(name, name)


class Served:
    """Four writers are enrolled, each named for its standing."""

    def __init__(self, cluster, home: Path, *options):
        self.cluster, self.home, self.options = cluster, home, options
        self.database, self.owner = new_database(cluster)
        self.address, self.process = "127.0.0.1:0", None
        self.log = home.with_name(f"{home.name}.log")
        for standing in Standing:
            self.enrol(
                standing.value, standing, self.home / "credentials", may_erase=standing is Standing.AUDITOR
            )

    def enrol(self, name, standing, folder=None, **options):
        """By default the credential is kept apart, so that this host does not start to use it."""
        path = (folder or self.home / "others") / f"{name}.json"
        with connected(self.owner) as connection:
            return Admin(connection, self.home).enrol(name, standing, lambda made: made.save(path), **options)

    def credential(self, name):
        return Credential.load(next(self.home.glob(f"*/{name}.json")))

    def start(self, *options):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [FIRSTHAND, "serve", "--listen", self.address, *map(str, options or self.options)],
                env={**os.environ, "FIRSTHAND_HOME": str(self.home), "FIRSTHAND_DATABASE": self.owner},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        self.listening = wait_for(self._listening)
        self.address = self.listening["address"]
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def sql(self, query, parameters=None):
        """As a superuser who has switched the triggers off."""
        with psycopg.connect(self.database, autocommit=True) as connection:
            connection.execute("SET session_replication_role = replica")
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    def connect_as(self, name):
        """Straight to PostgreSQL, with nothing but what the writer holds."""
        writer = self.credential(name)
        login = {"user": login_name(writer.ledger, writer.name), "password": login_password(writer.token)}
        return psycopg.connect(conninfo(self.database, **login), autocommit=True)

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        lines = self.log.read_text().split("\n")[:-1]
        return next((json.loads(line) for line in lines if '"event": "listening"' in line), None)
