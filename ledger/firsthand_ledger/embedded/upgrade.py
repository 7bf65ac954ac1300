"""Moves the embedded ledger to a newer major version of PostgreSQL.

Invariants:
- The old cluster is only read, until a copy in `upgrade/` has been compared with it and stopped.
- Two renames then swap them. Wherever that is interrupted, `settle` leaves one whole cluster in place.
- The other is deleted, because an erasure would not reach it.
"""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from psycopg import sql

from firsthand_ledger.binaries import find_binaries, plain_environment, usual_places, versions_in
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.database import connected
from firsthand_ledger.embedded.cluster import NAME, EmbeddedCluster
from firsthand_ledger.files import sync_folder, write_private
from firsthand_proto.errors import FirsthandError

_ALREADY_THERE = b"CREATE ROLE postgres;\n"


@dataclass(frozen=True)
class Upgrade:
    """The major versions before and after. They are equal if there was nothing to do."""

    old: int
    new: int


def upgrade(state: Path, old_binaries: Path | None = None) -> Upgrade:
    """Moves the ledger in `state` to the newest PostgreSQL. `old_binaries` is searched first for its own."""
    embedded = EmbeddedCluster(state)
    with embedded.alone():
        old_major = embedded.cluster.major
        if old_major is None:
            raise FirsthandError(f"{embedded.cluster.data} holds no cluster of PostgreSQL")
        [(new_major, new_binaries)] = versions_in([find_binaries()]).items()
        if new_major <= old_major:
            find_binaries(old_major)  # raises if this machine has only older ones
            return Upgrade(old_major, old_major)
        old = Cluster(state, _binaries_for(old_major, old_binaries))
        new = Cluster(embedded.upgrade_folder, new_binaries)
        try:
            _copy(old, new)
            old.data.rename(embedded.replaced_data)
            sync_folder(embedded.upgrade_folder)
        finally:
            embedded.settle()
    return Upgrade(old_major, new_major)


def _binaries_for(major: int, named: Path | None) -> Path:
    found = versions_in([named, named / "bin"] if named else usual_places())
    if major in found:
        return found[major]
    raise FirsthandError(
        f"only PostgreSQL {major} can read the ledger's files, and it is not {f'in {named}' if named else 'here'}. "
        f"The ledger is unchanged. Install it beside the new one (`apt install postgresql-{major}`, "
        f"`brew install postgresql@{major}`) and run `firsthand upgrade` again. Or, without root: "
        f"`micromamba create -p ./old -c conda-forge postgresql={major}`, then `firsthand upgrade --old-bin ./old/bin`."
    )


def _copy(old: Cluster, new: Cluster) -> None:
    write_private(new.password_file, old.password_file.read_bytes())
    with ExitStack() as running:
        for cluster in (old, new):
            running.callback(cluster.stop)
            cluster.start()
        _dump_and_load(old, new)
        _let_the_owner_manage_logins(new)
        before, after = _contents(old), _contents(new)
    if differing := sorted(table for table in before if before[table] != after.get(table)):
        raise FirsthandError(f"the copy of {', '.join(differing)} differs, so the ledger is unchanged")


def _dump_and_load(old: Cluster, new: Cluster) -> None:
    if missing := [name for name in ("pg_dumpall", "psql") if not (new.binaries / name).exists()]:
        raise FirsthandError(f"{new.binaries} lacks {' and '.join(missing)}; install PostgreSQL's client too")
    environment = {**plain_environment(), "PGUSER": "postgres"}
    environment["PGPASSWORD"] = old.password_file.read_text().strip()
    dumping: list[str | Path] = [new.binaries / "pg_dumpall", "-h", old.sockets]
    loading: list[str | Path] = [
        new.binaries / "psql",
        "-h",
        new.sockets,
        "-Xq",
        "-v",
        "ON_ERROR_STOP=1",
        "-v",
        "VERBOSITY=terse",
    ]
    with tempfile.TemporaryFile(dir=new.folder) as errors:
        with (
            subprocess.Popen(dumping, stdout=subprocess.PIPE, stderr=errors, env=environment) as dump,
            suppress(BrokenPipeError),  # psql has said why
            subprocess.Popen(
                loading, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, env=environment
            ) as load,
        ):
            assert dump.stdout and load.stdin
            _relay(dump.stdout, load.stdin)
        if dump.returncode or load.wait():
            errors.seek(0)
            cause = errors.read(600).decode(errors="replace").strip()
            raise FirsthandError(f"copying failed, so the ledger is unchanged: {cause}")


def _relay(dump: IO[bytes], load: IO[bytes]) -> None:
    for line in dump:
        if line == _ALREADY_THERE:
            break
        load.write(line)
    shutil.copyfileobj(dump, load)


def _let_the_owner_manage_logins(cluster: Cluster) -> None:
    """From version 16 on, a role can change only the roles that it was made an administrator of."""
    grant = sql.SQL("GRANT {} TO {} WITH ADMIN TRUE, INHERIT FALSE, SET FALSE")
    with connected(cluster.dsn()) as connection:
        for (login,) in connection.execute("SELECT rolname FROM pg_roles WHERE rolname ~ '^fh_'").fetchall():
            connection.execute(grant.format(sql.Identifier(login), sql.Identifier(NAME)))


def _contents(cluster: Cluster) -> dict[str, object]:
    """For each table, the number of its rows and a sum of their hashes."""
    summary = sql.SQL("SELECT count(*), sum(hashtextextended(whole::text, 0)) FROM firsthand.{} whole")
    with connected(cluster.dsn(NAME)) as connection:
        connection.execute("SET timezone = 'UTC'")
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'firsthand'")
        return {
            table: connection.execute(summary.format(sql.Identifier(table))).fetchone()
            for (table,) in tables.fetchall()
        }
