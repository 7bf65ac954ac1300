"""A private PostgreSQL cluster, made with the machine's own binaries and reached only by a Unix socket."""

import os
import re
import secrets
import shutil
import signal
import socket
import struct
import subprocess
import threading
import time
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from firsthand_ledger.binaries import AS_NOBODY, NOBODY, find_binaries, plain_environment, unprivileged
from firsthand_ledger.files import own_folder, private_folder, socket_folder, sync_folder, write_private
from firsthand_ledger.postmaster import postmaster_of, serves
from firsthand_proto.errors import FirsthandError, UnreachableError

_SETTINGS = """
listen_addresses = ''
max_connections = 200
wal_recycle = off  # a recycled segment would keep erased payloads
log_min_error_statement = panic
log_error_verbosity = terse  # the detail of a refused row is its payload
"""
_PATIENCE_SECONDS = 120
_LOOK_SECONDS = 0.004
_START_LOOK_SECONDS = 0.02  # each look costs the server a fork
_MOST_LAUNCHES = 10
_RELAUNCH_SECONDS = 0.5
_STARTUP_MESSAGE = struct.pack(">IHH15s", 23, 3, 0, b"user\0postgres\0\0")  # its length, and protocol 3.0
_CANNOT_CONNECT_NOW = b"57P03"


class _State(Enum):
    DOWN = auto()
    BETWEEN = auto()  # starting, recovering or stopping
    READY = auto()


class Cluster:
    """Callers that may race to create, start or stop it must hold a lock of their own."""

    port = 5432  # it only names the socket

    def __init__(self, folder: Path, binaries: Path | None = None) -> None:
        self.folder = folder
        self.data = folder / "cluster"
        self.sockets = socket_folder(folder)
        self.password_file = folder / "superuser-password"
        self._binaries = binaries
        self._log = folder / "postgres.log"

    @property
    def major(self) -> int | None:
        """The version of PostgreSQL that made it, or None before it is made."""
        version = self.data / "PG_VERSION"
        return int(version.read_text()) if version.exists() else None

    @property
    def binaries(self) -> Path:
        """The folder of the programs that can run it."""
        return self._binaries or find_binaries(self.major)

    def dsn(self, database: str = "postgres", user: str = "postgres") -> str:
        """A connection string, with the password."""
        from psycopg.conninfo import make_conninfo

        return make_conninfo(
            host=str(self.sockets),
            hostaddr="",  # with the next three: whatever PG* variables say, this is the cluster meant
            port=self.port,
            options="",
            sslmode="disable",
            dbname=database,
            user=user,
            password=self.password_file.read_text().strip(),
        )

    def command(self, program: str, *arguments: object) -> list[str]:
        """The command line for one of PostgreSQL's programs."""
        return [*unprivileged(), str(self.binaries / program), *map(str, arguments)]

    def running(self) -> bool:
        """Whether it accepts connections."""
        return self._ping() is _State.READY

    def start(self) -> None:
        """Returns once it accepts connections. It is made if it does not exist."""
        if not self.data.exists():
            self._create()
        own_folder(self.sockets)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (state := self._ping()) is not _State.READY:
            if time.monotonic() > deadline:
                raise UnreachableError(f"PostgreSQL did not become ready; see {self._log}")
            if state is _State.DOWN:
                self._launch()
            else:
                time.sleep(_START_LOOK_SECONDS)

    def stop(self) -> None:
        """Returns once its server, if it has one, is gone."""
        if (postmaster := postmaster_of(self.data)) is None:
            return
        with suppress(ProcessLookupError):
            os.kill(postmaster, signal.SIGINT)  # as pg_ctl would, which then looks only ten times a second
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while serves(postmaster, self.data):
            if time.monotonic() > deadline:
                raise UnreachableError(f"PostgreSQL did not stop; see {self._log}")
            time.sleep(_LOOK_SECONDS)

    @property
    def _socket(self) -> str:
        return str(self.sockets / f".s.PGSQL.{self.port}")

    def _ping(self) -> _State:
        """As libpq's `PQping`, which takes longer to load than PostgreSQL takes to start."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(_PATIENCE_SECONDS)
            try:
                probe.connect(self._socket)
            except (FileNotFoundError, ConnectionRefusedError):
                return _State.DOWN
            with suppress(ConnectionError):
                probe.sendall(_STARTUP_MESSAGE)
                answer = probe.recv(4096)
                if answer and _CANNOT_CONNECT_NOW not in answer:
                    return _State.READY
        return _State.BETWEEN

    def _create(self) -> None:
        draft = self.folder / "cluster.draft"
        command = self.command("initdb", "-D", draft, "-U", "postgres", "--pwfile", self.password_file)
        shutil.rmtree(draft, ignore_errors=True)
        self._hand_over(private_folder(draft))
        if not self.password_file.exists():
            write_private(self.password_file, secrets.token_hex(32).encode())
        result = subprocess.run(
            [*command, "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--data-checksums"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd="/",
            env=plain_environment(),
            start_new_session=True,
        )
        if result.returncode:
            raise FirsthandError(f"initdb failed: {result.stderr.strip()[-600:]}")
        settings = draft / "postgresql.conf"
        with settings.open("a") as file:
            file.write(_SETTINGS)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(self.data)
        sync_folder(self.folder)

    def _launch(self) -> None:
        self._hand_over(self.data)
        for _ in range(_MOST_LAUNCHES):
            self.stop()  # a server that has lost its socket, as to a cleaner of /tmp
            # No server holds these now, and PostgreSQL would believe any process that has the id in them.
            (self.data / "postmaster.pid").unlink(missing_ok=True)
            Path(f"{self._socket}.lock").unlink(missing_ok=True)
            if self._comes_up():
                return
            log = self._log.read_text(errors="replace")
            # After a kill, the old server's children take a moment to let go of its shared memory.
            if not re.search("still in use|already exists", log):
                break
            time.sleep(_RELAUNCH_SECONDS)
        raise UnreachableError(f"PostgreSQL did not start: {log.strip()[-600:]}")

    def _comes_up(self) -> bool:
        # An error's message can quote a payload, so only what ranks above errors is logged.
        command = self.command("postgres", "-D", self.data, "-k", self.sockets, "-c", "log_min_messages=log")
        self._log.unlink(missing_ok=True)
        with self._log.open("ab") as log:
            server = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=plain_environment(),
                start_new_session=True,
            )
        reaper = threading.Thread(target=server.wait, name="postgres", daemon=True)
        reaper.start()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while reaper.is_alive() and time.monotonic() < deadline:
            if self.running():
                return True
            reaper.join(_START_LOOK_SECONDS)
        return False

    def _hand_over(self, tree: Path) -> None:
        if os.geteuid() != 0:
            return
        owner = NOBODY if unprivileged() is AS_NOBODY else 0
        if tree.stat().st_uid != owner:
            for path in (*tree.rglob("*"), tree):
                os.chown(path, owner, owner, follow_symlinks=False)
