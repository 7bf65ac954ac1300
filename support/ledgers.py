"""Real ledgers for tests: a PostgreSQL cluster, and `firsthand serve` on a database of its own."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import grpc
import psycopg
from google.protobuf.message_factory import GetMessageClass

from firsthand_ledger.admin import Admin
from firsthand_ledger.binaries import usual_places, versions_in
from firsthand_ledger.credentials import Credential, login_name, login_password
from firsthand_ledger.database import connected, conninfo
from firsthand_proto.events import Standing
from firsthand_proto.statements import Closing, Manifest, Signed
from firsthand_proto.text import now_us
from firsthand_proto.v1 import index_pb2, ledger_pb2, log_pb2
from firsthand_proto.v1.ledger_pb2 import AppendRequest, CloseRunRequest, OpenRunRequest
from support.chains import MemoryChain
from support.tools import FIRSTHAND, TOOLS, missing, wait_for

EVENT_COLUMNS = "run, writer, seq, kind, time_us, prev, salt, payload, commitment, hash, signature"
_SERVICES = [
    each for file in (ledger_pb2, log_pb2, index_pb2) for each in file.DESCRIPTOR.services_by_name.values()
]


def run_firsthand(*arguments, **options):
    options = {"capture_output": True, "text": True, "timeout": 240, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([FIRSTHAND, *map(str, arguments)], **options)


def postgres(major):
    """The folder of that version's programs."""
    places = [TOOLS / f"postgresql-{major}" / "bin", *usual_places()]
    return versions_in(places).get(major) or missing(f"PostgreSQL {major}")


def new_database(cluster):
    """Returns its superuser's and its owner's connection strings. The owner is no superuser, as in production."""
    name = f"ledger_{secrets.token_hex(6)}"
    with connected(cluster.dsn()) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN CREATEROLE PASSWORD '{connection.info.password}'")
        connection.execute(f"CREATE DATABASE {name} OWNER {name}")
        if connection.info.server_version >= 160_000:  # before that, the owner takes them itself
            connection.execute(f"GRANT pg_checkpoint, pg_monitor TO {name}")
    return cluster.dsn(name), cluster.dsn(name, name)


class Served:
    """Four writers are enrolled, each named for its standing."""

    def __init__(self, cluster, home: Path, *options, databases=None):
        self.cluster, self.home, self.options = cluster, home, options
        self.database, self.owner = databases or new_database(cluster)
        self.address, self.process = "127.0.0.1:0", None
        self.log = home.with_name(f"{home.name}.log")
        for standing in Standing:
            self.enrol(
                standing.value, standing, self.home / "credentials", may_erase=standing is Standing.AUDITOR
            )

    def enrol(self, name, standing, folder=None, **options):
        """By default the credential is kept apart, so that this host does not start to use it."""
        folder = folder or self.home / "others"
        with connected(self.owner) as connection:
            return Admin(connection, self.home).enrol(
                name, standing, lambda made: made.save_in(folder), **options
            )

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

    def call(self, method, request, writer=None, token=None):
        """One RPC with no SDK in between. A request may be bytes; `Append` takes and returns lists."""
        token = self.credential(writer).token if writer else token
        described = next(s.methods_by_name[method] for s in _SERVICES if method in s.methods_by_name)
        path = f"/{described.containing_service.full_name}/{method}"
        parse = GetMessageClass(described.output_type).FromString
        options = {"metadata": [("authorization", f"Bearer {token}")] if token else [], "timeout": 120}
        with grpc.insecure_channel(self.address) as channel:
            if described.client_streaming:
                return list(channel.stream_stream(path, _serialised, parse)(iter(request), **options))
            if described.server_streaming:
                return list(channel.unary_stream(path, _serialised, parse)(request, **options))
            return channel.unary_unary(path, _serialised, parse)(request, **options)

    def open_by_hand(self, *names):
        """Opens a run over the bare API, and returns an empty in-memory chain for each writer."""
        writers = [self.credential(name) for name in names]
        members = tuple(writer.member for writer in writers)
        manifest = Manifest(writers[0].ledger, os.urandom(16), now_us(), names[0], members)
        self.call(
            "OpenRun", OpenRunRequest(signed_manifest=Signed.by(writers[0].key, manifest).encode()), names[0]
        )
        return [MemoryChain(manifest.run, writer.name, writer.key) for writer in writers]

    def close_by_hand(self, *chains):
        closing = Closing(chains[0].run, chains[0].writer, now_us(), tuple(chain.head for chain in chains))
        signed = Signed.by(chains[0].key, closing)
        return signed, self.call(
            "CloseRun", CloseRunRequest(signed_closing=signed.encode()), chains[0].writer
        )

    def use(self, monkeypatch):
        """Points commands and the SDK at this server."""
        monkeypatch.setenv("FIRSTHAND_HOME", str(self.home))
        monkeypatch.setenv("FIRSTHAND_SERVER", self.address)
        return self

    def count(self, table="events"):
        return self.sql(f"SELECT count(*) FROM firsthand.{table}")[0][0]


def append_request(*batches):
    """Each batch is a list of one chain's events."""
    request = AppendRequest()
    for events in batches:
        batch = request.batches.add(run=events[0].run)
        for event in events:
            batch.events.add(
                **{name: value for name, value in event._asdict().items() if name not in ("run", "writer")}
            )
    return request


def insert_directly(connection, *events):
    rows = ", ".join(["(" + ", ".join(["%s"] * 11) + ")"] * len(events))
    values = [value for event in events for value in (bytes.fromhex(event.run), *event[1:11])]
    connection.execute(f"INSERT INTO firsthand.events ({EVENT_COLUMNS}) VALUES {rows}", values)


def _serialised(request):
    return request if isinstance(request, bytes) else request.SerializeToString()
