"""A private PostgreSQL cluster, made with the machine's own binaries and reached only by a Unix socket."""

import glob
import os
import re
import secrets
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from firsthand_ledger.database import OLDEST_POSTGRES
from firsthand_ledger.files import own_folder, private_folder, socket_folder, sync_folder, write_private
from firsthand_proto.errors import FirsthandError, UnreachableError

_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
_SETTINGS = """
listen_addresses = ''
max_connections = 200
wal_recycle = off  # a recycled segment would keep erased payloads
log_min_error_statement = panic
log_error_verbosity = terse  # the detail of a refused row is its payload
"""
_NOBODY = 65534
# PostgreSQL refuses to run as root. In a user namespace root's files are its own, and nothing is loosened.
_AS_MAPPED_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
# Containers often forbid namespaces. The capability lets `nobody` reach a folder under root's home.
_AS_NOBODY = [
    *("setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"),
    *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]
_START_SECONDS = 120


class Cluster:
    """Callers that may race to create, start or stop it must hold a lock of their own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data = folder / "cluster"
        self.sockets = socket_folder(folder)
        self._password_file = folder / "superuser-password"
        self._log = folder / "postgres.log"

    def dsn(self, database: str = "postgres", user: str = "postgres") -> str:
        password = self._password_file.read_text().strip()
        return make_conninfo(
            host=str(self.sockets),
            hostaddr="",  # with the next three: whatever PG* variables say, this is the cluster meant
            port=5432,
            options="",
            sslmode="disable",
            dbname=database,
            user=user,
            password=password,
        )

    def command(self, program: str, *arguments: object) -> list[str]:
        version = self.data / "PG_VERSION"
        binaries = find_binaries(int(version.read_text()) if version.exists() else None)
        return [*_unprivileged(), str(binaries / program), *map(str, arguments)]

    def running(self) -> bool:
        """Whether it accepts connections. A process id alone could be left from before a reboot."""
        return self._ping() == psycopg.pq.Ping.OK

    def start(self) -> None:
        if not self.data.exists():
            self._create()
        own_folder(self.sockets)
        deadline = time.monotonic() + _START_SECONDS
        while (state := self._ping()) != psycopg.pq.Ping.OK:
            if time.monotonic() > deadline:
                raise UnreachableError(f"PostgreSQL did not become ready; see {self._log}")
            if state == psycopg.pq.Ping.NO_RESPONSE:
                self._launch()
            else:
                time.sleep(0.05)  # starting, recovering or stopping

    def stop(self) -> None:
        if self._ping() == psycopg.pq.Ping.NO_RESPONSE:
            return
        postmaster = int((self.data / "postmaster.pid").read_text().split()[0])
        deadline = time.monotonic() + _START_SECONDS
        with suppress(ProcessLookupError):
            os.kill(postmaster, signal.SIGINT)  # as pg_ctl would, which then looks only ten times a second
            while (self.data / "postmaster.pid").exists():
                if time.monotonic() > deadline:
                    raise UnreachableError(f"PostgreSQL did not stop; see {self._log}")
                os.kill(postmaster, 0)
                time.sleep(0.005)
            for _ in range(20):  # it removes its pid file a moment before it is gone
                os.kill(postmaster, 0)
                time.sleep(0.005)

    def _ping(self) -> int:
        if not self.data.exists():
            return psycopg.pq.Ping.NO_RESPONSE
        return psycopg.pq.PGconn.ping(self.dsn().encode())

    def _create(self) -> None:
        draft = self.folder / "cluster.draft"
        shutil.rmtree(draft, ignore_errors=True)
        self._hand_over(private_folder(draft))
        write_private(self._password_file, secrets.token_hex(32).encode())
        self._run(
            *(
                "initdb",
                "-D",
                draft,
                "-U",
                "postgres",
                "--auth=scram-sha-256",
                "--pwfile",
                self._password_file,
            ),
            *("--encoding=UTF8", "--locale=C", "--data-checksums"),
        )
        with (draft / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)
        draft.rename(self.data)
        sync_folder(self.folder)

    def _launch(self) -> None:
        self._hand_over(self.data)
        self._log.unlink(missing_ok=True)
        for _ in range(10):
            try:
                self._run(
                    *("pg_ctl", "start", "-D", self.data, "-l", self._log, "-t", _START_SECONDS),
                    *("-o", f"-k {self.sockets}"),
                )
                return
            except FirsthandError as error:
                log = self._log.read_text(errors="replace") if self._log.exists() else str(error)
                # After a kill, the old postmaster's children take a moment to go.
                if not re.search("still in use|already exists", log):
                    break
                time.sleep(0.5)
        raise UnreachableError(f"PostgreSQL did not start: {log.strip()[-600:]}")

    def _hand_over(self, tree: Path) -> None:
        if os.geteuid() != 0:
            return
        owner = _NOBODY if _unprivileged() is _AS_NOBODY else 0
        if tree.stat().st_uid != owner:
            for path in (*tree.rglob("*"), tree):
                os.chown(path, owner, owner, follow_symlinks=False)

    def _run(self, program: str, *arguments: object) -> None:
        result = subprocess.run(
            self.command(program, *arguments),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"},
            start_new_session=True,
        )
        if result.returncode:
            raise FirsthandError(f"{program} failed: {result.stderr.strip()[-600:]}")


@cache
def find_binaries(major: int | None = None) -> Path:
    """The newest PostgreSQL here, or the version that an existing cluster needs."""
    chosen = os.environ.get("FIRSTHAND_POSTGRES_BIN")
    places = [chosen] if chosen else [*os.get_exec_path(), *(p for u in _USUAL_PLACES for p in glob.glob(u))]
    found = {}
    for folder in dict.fromkeys(Path(place, "pg_ctl").resolve().parent for place in reversed(places)):
        if all(os.access(folder / program, os.X_OK) for program in ("pg_ctl", "initdb", "postgres")):
            said = subprocess.run([folder / "pg_ctl", "--version"], capture_output=True, text=True).stdout
            if version := re.search(r"\) (\d+)", said):
                found[int(version[1])] = folder
    wanted = major or max(OLDEST_POSTGRES, *found, 0)
    if wanted not in found:
        need = f"{major}, which made it" if major else f"{OLDEST_POSTGRES} or later"
        raise FirsthandError(
            f"the embedded ledger needs PostgreSQL {need}. Install it (`apt install postgresql`, "
            "`brew install postgresql@17`), or set FIRSTHAND_POSTGRES_BIN to the folder that holds initdb."
        )
    return found[wanted]


@cache
def _unprivileged() -> list[str]:
    if os.geteuid() != 0:
        return []
    for wrapper in (_AS_MAPPED_USER, _AS_NOBODY):
        if (
            shutil.which(wrapper[0])
            and not subprocess.run([*wrapper, "true"], capture_output=True).returncode
        ):
            return wrapper
    raise FirsthandError(
        "PostgreSQL cannot run as root, and neither unshare nor setpriv (util-linux) works here. "
        "Run Firsthand as an ordinary user."
    )
