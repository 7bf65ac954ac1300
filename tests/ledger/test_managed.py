"""PostgreSQL as a provider runs it: no superuser, a pooler in front, a private CA, and other defaults."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import firsthand
from firsthand.sdk.ledger import connect
from firsthand_ledger.binaries import unprivileged
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.database import connected, scalar
from firsthand_proto.errors import FirsthandError, UnreachableError
from firsthand_proto.v1.log_pb2 import DescribeRequest
from support.ledgers import Served, insert_directly, postgres
from support.tools import PROJECT, certificate, missing, wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(major):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), postgres(major))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()


def make_database(cluster, password):
    script = [
        cluster.binaries / "psql",
        "-qX",
        "-f",
        PROJECT / "deploy/database.sql",
        cluster.dsn(user="admin"),
    ]
    environment = {"FIRSTHAND_DATABASE_PASSWORD": password} if password else {}
    return subprocess.run(script, env=environment, capture_output=True, text=True)


def works_from_writing_to_expiry(served, cli, monkeypatch):
    """Returns how `expire` ended."""
    served.start().use(monkeypatch)
    try:
        with firsthand.open_run("managed") as run:
            run.emit("note", "hello")
        assert cli("verify").returncode == 0
        for change in ("rotate", "revoke"):
            assert cli("writers", change, "model", "--database", served.owner).returncode == 0
        return cli("expire", "--older-than", "0s")
    finally:
        served.stop()


@pytest.mark.extended
@pytest.mark.parametrize(("major", "may_grant"), [(15, True), (18, True), (18, False)])
def test_the_database_is_made_and_run_without_a_superuser(major, may_grant, tmp_path, cli, monkeypatch):
    with started(major) as cluster, connected(cluster.dsn()) as superuser:
        password = superuser.info.password
        superuser.execute(f"CREATE ROLE admin LOGIN CREATEROLE CREATEDB PASSWORD '{password}'")
        if may_grant and major > 15:
            superuser.execute("GRANT pg_checkpoint, pg_monitor TO admin WITH ADMIN OPTION")
        assert "set FIRSTHAND_DATABASE_PASSWORD" in make_database(cluster, "").stderr
        for _ in range(2):
            made = make_database(cluster, password)
            assert (made.returncode, "WARNING" in made.stderr) == (0, not may_grant), made.stderr
        assert not scalar(superuser, "SELECT has_database_privilege('public', 'firsthand', 'CONNECT')")
        databases = cluster.dsn("firsthand"), cluster.dsn("firsthand", "firsthand")
        expired = works_from_writing_to_expiry(
            Served(cluster, tmp_path / "home", databases=databases), cli, monkeypatch
        )
    assert expired.returncode == (0 if may_grant else 3), expired.stderr
    assert may_grant or "GRANT pg_checkpoint" in expired.stderr


@contextmanager
def pooled(served, folder, mode, *, finds_writers=True):
    """The owner's connection string through PgBouncer."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing("pgbouncer")
    port, owner = free_port(), psycopg.conninfo.conninfo_to_dict(served.owner)
    users = "".join(f'"{name}" "{owner["password"]}"\n' for name in ("postgres", owner["user"]))
    (folder / "users").write_text(users)
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={owner['host']}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
        f"unix_socket_dir =\npool_mode = {mode}\nauth_type = scram-sha-256\nauth_file = {folder}/users\n"
        + ("auth_user = postgres\n" if finds_writers else "")
    )
    with subprocess.Popen([*unprivileged(), program, "-q", folder / "pgbouncer.ini"]) as pooler:

        def listens():
            assert pooler.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        try:
            wait_for(listens)
            yield make_conninfo(served.owner, host="127.0.0.1", port=port)
        finally:
            pooler.terminate()


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_a_pooler_that_shares_sessions_is_refused(common, tmp_path, mode):
    with (
        pooled(common, tmp_path, mode) as url,
        pytest.raises(FirsthandError, match="pool_mode = session"),
        connected(url),
    ):
        pass


@pytest.mark.extended
def test_a_pooler_in_session_mode_works(cluster, tmp_path, cli, monkeypatch):
    served = Served(cluster, tmp_path / "home")
    with pooled(served, tmp_path, "session") as served.owner:
        expired = works_from_writing_to_expiry(served, cli, monkeypatch)
    assert expired.returncode == 0 and "Erased 1 run" in expired.stdout, expired.stderr


@pytest.mark.extended
def test_a_pooler_that_does_not_admit_the_writers_logins_is_explained(cluster, tmp_path, cli, monkeypatch):
    served = Served(cluster, tmp_path / "home")
    with pooled(served, tmp_path, "session", finds_writers=False) as served.owner:
        served.start().use(monkeypatch)
        try:
            assert "authentication failed" in cli("runs").stderr
        finally:
            served.stop()


@pytest.mark.parametrize(("setting", "committed"), [("off", "on"), ("local", "on"), ("remote_apply",) * 2])
def test_an_event_is_committed_durably_whatever_the_session_says(common, setting, committed):
    (chain,) = common.open_by_hand("harness")
    chain.append("note", b"")
    with common.connect_as("harness") as connection:
        connection.execute(f"SET synchronous_commit = {setting}")
        with connection.transaction():
            insert_directly(connection, *chain.events)
            assert scalar(connection, "SHOW synchronous_commit") == committed


@pytest.mark.extended
def test_a_missing_ca_of_postgresql_is_reported_as_that(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (own, key), (other, _), port = certificate(tmp_path, "db"), certificate(tmp_path, "other"), free_port()
    with started(15) as cluster:
        cluster.stop()
        with (cluster.data / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {port}\nssl = on\n")
            settings.write(f"ssl_cert_file = '{own}'\nssl_key_file = '{key}'\n")
        cluster.port = port
        cluster.start()
        # Nobody listens on the second address, as with a name that has an IPv6 one too.
        url = make_conninfo(
            cluster.dsn(), host="127.0.0.1,127.0.0.1", port=f"{port},{free_port()}", sslmode="verify-ca"
        )
        for roots in ({}, {"sslrootcert": other}):
            with (
                pytest.raises(UnreachableError, match=r"CA .* is missing") as failure,
                connected(make_conninfo(url, **roots)),
            ):
                pass
            assert "refused" not in str(failure.value)
        with connected(make_conninfo(url, sslrootcert=own)) as connection:
            assert connection.pgconn.ssl_in_use


@pytest.mark.extended
def test_a_missing_ca_of_the_server_is_reported_as_that(cluster, tmp_path, monkeypatch):
    (own, key), (other, _) = certificate(tmp_path, "ledger"), certificate(tmp_path, "other")
    served = Served(cluster, tmp_path / "home").start("--tls-cert", own, "--tls-key", key).use(monkeypatch)
    by_name = served.address.replace("127.0.0.1", "localhost")
    cases = [
        (f"grpcs://{by_name}", "", "CA of its TLS certificate is missing"),
        (by_name, "", "CA of its TLS certificate is missing"),
        (by_name, other, "not issued by the CA in"),
        (by_name, own, "not valid for 'localhost'"),
        (f"grpc://{served.address}", own, "expects TLS"),
    ]
    try:
        for address, roots, words in cases:
            monkeypatch.setenv("FIRSTHAND_TLS_CA", str(roots))
            with connect(address) as ledger, pytest.raises(UnreachableError, match=words):
                ledger._servers.call("Describe", DescribeRequest(), "", patience=0)
    finally:
        served.stop()
