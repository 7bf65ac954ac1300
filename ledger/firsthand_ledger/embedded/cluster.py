"""The embedded ledger's cluster, shared by every command that is running."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg import sql

from firsthand_ledger.admin import Admin
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.credentials import Credential
from firsthand_ledger.database import connected, scalar
from firsthand_ledger.files import locked, private_folder, write_private
from firsthand_proto.events import Standing
from firsthand_proto.statements import KeyRole

_NAME = "firsthand"  # of the database and of its owner


class EmbeddedCluster:
    def __init__(self, state: Path) -> None:
        self._state = private_folder(state)
        self.cluster = Cluster(state)

    @property
    def database(self) -> str:
        """As the ledger's owner, which is no superuser and so is bound by the row policies."""
        return self.cluster.dsn(_NAME, _NAME)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps PostgreSQL running. The kernel drops a dead holder's lock, so no count can go stale."""
        with (self._state / "holders.lock").open("ab") as holders:
            try:
                with locked(self._state / "cluster.lock"):
                    fcntl.flock(holders, fcntl.LOCK_SH)
                    self.cluster.start()
                    if not (self._state / "identity.json").exists():
                        self._set_up()
                yield
            finally:
                with locked(self._state / "cluster.lock"):
                    try:
                        fcntl.flock(holders, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        self.cluster.stop()
                    except BlockingIOError:
                        pass  # another command still needs it
                    finally:
                        fcntl.flock(holders, fcntl.LOCK_UN)

    def restart_if_down(self) -> None:
        if not self.cluster.running():
            with locked(self._state / "cluster.lock"):
                self.cluster.start()

    def scrub(self) -> None:
        """Drops erased payloads from the data files and the write-ahead log, where old rows linger."""
        with connected(self.cluster.dsn(_NAME)) as connection:
            connection.execute("SET lock_timeout = 0")
            for step in ("VACUUM FULL firsthand.events", "SELECT pg_switch_wal()", "CHECKPOINT"):
                connection.execute(step.encode())

    def _set_up(self) -> None:
        """Each step can be repeated, so a first start that was killed is finished by the next."""
        with connected(self.cluster.dsn()) as connection:
            if not scalar(connection, "SELECT true FROM pg_roles WHERE rolname = %s", _NAME):
                create = sql.SQL("CREATE ROLE {} LOGIN CREATEROLE PASSWORD {}")
                connection.execute(create.format(sql.Identifier(_NAME), connection.info.password))
            if not scalar(connection, "SELECT true FROM pg_database WHERE datname = %s", _NAME):
                connection.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(sql.Identifier(_NAME)))
        with connected(self.database) as connection:
            admin = Admin(connection, self._state, embedded=True)
            keys = {f"{role}_key": admin.key(role).public.hex() for role in KeyRole}
            enrolled = {writer.name for writer in admin.writers()}
            for standing in Standing:
                if standing not in enrolled:
                    admin.enrol(standing.value, standing, self._keep, may_erase=standing is Standing.AUDITOR)
        identity = {"version": 1, "origin": admin.origin, **keys}
        write_private(self._state / "identity.json", json.dumps(identity, indent=2).encode() + b"\n")

    def _keep(self, credential: Credential) -> None:
        credential.save_in(self._state / "credentials")
