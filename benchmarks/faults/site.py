"""A deployment under load: PostgreSQL, two servers, two clients, an authority and a monitor."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import psycopg

from benchmarks.faults.machine import Clock, Disk, Process
from benchmarks.faults.power import Platter
from benchmarks.faults.relay import Relay
from firsthand_ledger.cluster import find_binaries
from firsthand_ledger.database import conninfo, scalar
from firsthand_ledger.tsa import LocalAuthority
from firsthand_proto.events import Standing
from support.authorities import served
from support.ledgers import run_firsthand
from support.tools import FIRSTHAND, PROJECT, wait_for

SERVER_PORTS = (7455, 7456)
_RECOVERY_SECONDS = 120


class Authority:
    """`spoil(response)` is what goes out in place of each sound response."""

    def __init__(self, folder):
        self.local, self.spoil, self.spoiled = LocalAuthority(folder), None, threading.Event()

    def respond(self, request):
        response, spoil = self.local.respond(request), self.spoil
        if spoil is None:
            return response
        self.spoiled.set()
        return spoil(response)


class Site:
    def __init__(self, folder, make_database, client_options=()):
        self.folder, self._resources, self._must_live = folder, ExitStack(), []
        self._connection, self._journals = None, []
        self.clocks = {name: Clock(folder / f"{name}.clock") for name in ("database", "server", "client")}
        self.database_disk, self.client_disk = Disk(folder / "database", 1024), Disk(folder / "clients", 128)
        self.database = make_database(self.database_disk.path, self.clocks["database"].environment)
        self.database_relays = [Relay(port) for port in self.database.ports]
        self.server_relays = [Relay(port) for port in SERVER_PORTS]
        self.authority = Authority(folder / "authority")
        self._set_up_ledger()
        url = self._resources.enter_context(served(self.authority.respond))
        self.servers = [self._server(port, url) for port in SERVER_PORTS]
        self.wait_for_servers()
        (folder / "root.pem").write_bytes(self.authority.local.root_pem)
        self.firsthand(
            "trust", "export", "--ca", folder / "root.pem", "-o", folder / "trust.json", check=True
        )
        self.platters = [Platter(folder / f"platter-{number}") for number in range(2)]
        self.only_spooled_at_power_cuts = 0
        self.clients = [self._client(number, client_options) for number in range(2)]
        self.monitor_options = ["--trust", folder / "trust.json", "--state", folder / "monitor", "--json"]
        argv = [FIRSTHAND, "monitor", "--every", 0.5, *self.monitor_options]
        self.monitor = Process(argv, self.environment(folder / "outsider"), folder / "monitor.log")
        self._must_live = [*self.clients, self.monitor]

    def url(self, user="postgres", database="firsthand", ports=None):
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports or self.database.ports)
        return f"postgresql://{user}:{self.database.password}@{hosts}/{database}"

    def environment(self, home, ports=SERVER_PORTS):
        kept = {name: value for name, value in os.environ.items() if not name.startswith("FIRSTHAND_")}
        servers = ",".join(f"127.0.0.1:{port}" for port in ports)
        return kept | {"FIRSTHAND_HOME": str(home), "FIRSTHAND_SERVER": servers}

    def firsthand(self, *arguments, **options):
        return run_firsthand(*arguments, env=self.environment(self.folder / "home"), **options)

    def ask(self, query, *parameters):
        """One value from the primary, or None while there is none."""
        try:
            self._connection = self._connection or psycopg.connect(conninfo(self.url()), autocommit=True)
            return scalar(self._connection, query, *parameters)
        except psycopg.OperationalError:
            self._connection = None
            return None

    def committed(self):
        return self.wait(lambda: self.ask("SELECT sum(seq) FROM firsthand.chains"))

    def journal(self, number):
        entries, file = self._journals[number]
        position = file.tell()
        while (line := file.readline()).endswith(b"\n"):
            entries.append(json.loads(line))
            position = file.tell()
        file.seek(position)
        return entries

    def only_spooled(self, number):
        """How many of the acknowledged events of this client's latest run the database lacks."""
        entries = self.journal(number)
        run = entries[-1]["run"]
        acknowledged = {e["writer"]: e["seq"] for e in entries if e["run"] == run and "seq" in e}
        head = "SELECT seq FROM firsthand.chains WHERE run = %s AND writer = %s"
        return sum(
            max(0, seq - self.ask(head, bytes.fromhex(run), writer)) for writer, seq in acknowledged.items()
        )

    def stop_clients(self):
        self._must_live = [self.monitor]
        for client in self.clients:
            client.stop()

    def wait_for_servers(self):
        for server, port in zip(self.servers, SERVER_PORTS, strict=True):
            self.wait(lambda server=server, port=port: server.check_alive() or _listens(port))

    def wait_until_recovered(self):
        """Until each client has got a new event as far as the database, and a new checkpoint is stamped."""
        stamped = "SELECT max(size) FROM firsthand.stamps"
        arrived = "SELECT seq >= %s FROM firsthand.chains WHERE run = %s AND writer = %s"
        before = self.wait(lambda: self.ask(stamped))
        for number, seen in enumerate([len(self.journal(number)) for number in range(len(self.clients))]):
            entry = self.wait(
                lambda n=number, seen=seen: next((e for e in self.journal(n)[seen:] if "seq" in e), None)
            )
            self.wait(lambda e=entry: self.ask(arrived, e["seq"], bytes.fromhex(e["run"]), e["writer"]))
        self.wait(lambda: (self.ask(stamped) or 0) > before)

    def wait(self, condition):
        def checked():
            for process in self._must_live:
                process.check_alive()
            return condition() or time.sleep(0.05)

        return wait_for(checked, _RECOVERY_SECONDS)

    def _set_up_ledger(self):
        script = [find_binaries() / "psql", "-q", "-f", PROJECT / "deploy/database.sql"]
        password = {
            "FIRSTHAND_DATABASE_PASSWORD": self.database.password,
            "PGTARGETSESSIONATTRS": "read-write",
        }
        subprocess.run([*script, self.url(database="postgres")], env=password, check=True)
        for standing in (Standing.HARNESS, Standing.ENVIRONMENT, Standing.AUDITOR):
            self.firsthand(
                "writers",
                "add",
                standing,
                "--standing",
                standing,
                "--database",
                self.url("firsthand"),
                check=True,
            )

    def _server(self, port, authority):
        database = self.url("firsthand", ports=[relay.port for relay in self.database_relays])
        options = [
            "--listen",
            f"127.0.0.1:{port}",
            "--tsa",
            authority,
            "--tsa-interval",
            0,
            "--seal-interval",
            0.5,
            "--public-log",
        ]
        argv = [FIRSTHAND, "serve", "--database", f"{database}?application_name={port}", *options]
        environment = self.environment(self.folder / "home") | self.clocks["server"].environment
        return Process(argv, environment, self.folder / f"server-{port}.log")

    def _client(self, number, options):
        home, journal = self.client_disk.path / str(number), self.folder / f"journal-{number}"
        shutil.copytree(self.folder / "home/credentials", home / "credentials")
        self.platters[number].keep_all(home)
        self._journals.append(([], journal.open("w+b")))
        ports = [relay.port for relay in self.server_relays][:: -1 if number else 1]
        environment = self.environment(home, ports) | self.clocks["client"].environment
        powered = [sys.executable, "-m", "benchmarks.faults.power", self.platters[number].folder]
        argv = [*powered, "benchmarks.faults.client", journal, *options, *["--write-ahead"] * number]
        return Process(argv, environment, self.folder / f"client-{number}.log")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
