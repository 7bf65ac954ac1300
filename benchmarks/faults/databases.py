"""PostgreSQL three ways: alone, with a standby, and under Patroni. Each has `ports` and `password`."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from benchmarks.faults.machine import Process, kill_tree
from benchmarks.faults.relay import Relay
from firsthand_ledger.cluster import Cluster, find_binaries
from firsthand_ledger.database import connected, scalar
from firsthand_ledger.files import private_folder
from support.tools import PROJECT, require, wait_for

_SMALL = "-c max_wal_size=48MB -c min_wal_size=32MB -c shared_buffers=32MB"
_LOGS_ERRORS = "-c log_min_messages=warning"  # the suite waits there for the disk to fill


class Node(Cluster):
    """A cluster on a TCP port. The suite has a network of its own, so every port is free."""

    def __init__(self, folder, port, environment=(), options=""):
        super().__init__(private_folder(folder))
        self.port, self._options = port, f"-h 127.0.0.1 -p {port} {_SMALL} {_LOGS_ERRORS} {options}"
        self._environment = [f"{name}={value}" for name, value in dict(environment).items()]

    def dsn(self, database="postgres", user="postgres"):
        return make_conninfo(super().dsn(database, user), host="127.0.0.1", port=self.port)

    def command(self, program, *arguments):
        argv = super().command(program, *arguments)
        return ["env", *self._environment, *argv, *self._options.split()] if program == "postgres" else argv

    def kill(self):
        kill_tree(int((self.data / "postmaster.pid").read_text().split()[0]))


class Single:
    ports = (5432,)

    def __init__(self, folder, environment):
        self.node = Node(folder / "postgres", self.ports[0], environment)
        self.log = self.node._log = folder.with_name("postgres.log")  # off the disk that will be filled
        self.node.start()
        self.password = conninfo_to_dict(self.node.dsn())["password"]


class Standby:
    """A primary and one standby, which swap places at each fail-over."""

    ports = (5432, 5433)

    def __init__(self, folder, environment, synchronous=True):
        options = "-c synchronous_standby_names=walreceiver" if synchronous else ""
        self._primary, self._standby = (
            Node(folder / str(port), port, environment, options) for port in self.ports
        )
        self._primary.start()
        self.password = conninfo_to_dict(self._primary.dsn())["password"]
        shutil.copy(self._primary.folder / "superuser-password", self._standby.folder)
        self._build_standby()

    def fail_over(self):
        # The primary works on for a moment while its WAL goes nowhere: the worst time for it to die.
        self._replication.losing_replies = True
        time.sleep(1)
        self._primary.kill()
        self._replication.cut()
        with connected(make_conninfo(self._standby.dsn(), target_session_attrs="any")) as connection:
            assert scalar(connection, "SELECT pg_promote()")
        self._primary, self._standby = self._standby, self._primary
        self._build_standby()

    def _build_standby(self):
        shutil.rmtree(self._standby.data, ignore_errors=True)
        self._replication = Relay(self._primary.port)
        source = make_conninfo(self._primary.dsn(), port=self._replication.port)
        copy = self._primary.command(
            "pg_basebackup", "-R", "-c", "fast", "-d", source, "-D", self._standby.data
        )
        subprocess.run(copy, check=True, cwd="/")
        self._standby.start()
        with connected(self._primary.dsn()) as connection:
            wait_for(
                lambda: scalar(connection, "SELECT true FROM pg_stat_replication WHERE state = 'streaming'")
            )


class Patroni:
    """Three members on deploy/patroni/patroni.yml as it is shipped, and one etcd."""

    ports, password = (5432, 5433, 5434), "not-secret"

    def __init__(self, folder, environment):
        plain = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self._etcd = Process([require("etcd"), "--data-dir", folder / "etcd"], plain, folder / "etcd.log")
        unprivileged = Cluster(folder).command("postgres")[:-1]
        argv = [*unprivileged, require("patroni"), PROJECT / "deploy/patroni/patroni.yml"]
        self._members = {
            port: Process(argv, plain | self._settings(folder, port), folder / f"patroni-{port}.log")
            for port in self.ports
        }
        self._leader = wait_for(self._healthy_leader, 180)

    def fail_over(self):
        dead, member = self._leader, self._members[self._leader]
        member.kill()
        kill_tree(int((member.log.with_name(str(dead)) / "postmaster.pid").read_text().split()[0]))
        wait_for(lambda: any(m["role"] == "leader" and m["port"] != dead for m in self._cluster()), 180)
        member.start()
        self._leader = wait_for(self._healthy_leader, 300)

    def _healthy_leader(self):
        members = {
            member["role"]: member
            for member in self._cluster()
            if member["state"] in ("running", "streaming")
        }
        whole = members.keys() == {"leader", "sync_standby", "replica"}
        return whole and members["replica"]["state"] == "streaming" and members["leader"]["port"]

    def _cluster(self):
        time.sleep(0.5)
        for port in self.ports:
            with (
                suppress(OSError),
                build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port + 3000}/cluster") as reply,
            ):
                return json.load(reply)["members"]
        return []

    def _settings(self, folder, port):
        addresses = {"RESTAPI": f"127.0.0.1:{port + 3000}", "POSTGRESQL": f"127.0.0.1:{port}"}
        settings = {
            "NAME": f"db{port}",
            "ETCD3_HOSTS": "127.0.0.1:2379",
            "POSTGRESQL_DATA_DIR": folder / str(port),
            "POSTGRESQL_BIN_DIR": find_binaries(),
            "POSTGRESQL_PGPASS": folder / f"pgpass-{port}",
            "RESTAPI_USERNAME": "patroni",
            **{f"{user}_PASSWORD": self.password for user in ("SUPERUSER", "REPLICATION", "RESTAPI")},
            **{
                f"{part}_{use}": at for part, at in addresses.items() for use in ("LISTEN", "CONNECT_ADDRESS")
            },
        }
        return {f"PATRONI_{name}": str(value) for name, value in settings.items()}
