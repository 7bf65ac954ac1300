"""Backups, made and restored the way docs/guides/operating.md says, into a cluster that never saw the ledger."""

import os
import re
import shutil
import subprocess

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from firsthand.sdk.ledger import connect
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.files import private_folder
from firsthand_proto.events import Standing
from support.ledgers import Served

PAYLOAD = bytes(range(256))


def write_run(name):
    with connect() as ledger:
        run = ledger.open([Standing.HARNESS], name=name)
        run.chain(Standing.HARNESS).append("note", PAYLOAD)
        run.chain(Standing.HARNESS).end()
        assert run.close()


def copy_files(source, target):
    subprocess.run(
        source.command("pg_basebackup", "-c", "fast", "-d", source.dsn(), "-D", target.data), check=True
    )
    subprocess.run(source.command("pg_verifybackup", target.data), check=True)
    shutil.copy(source.folder / "superuser-password", target.folder)
    target.start()


def dump_and_load(source, target):
    password = {**os.environ, "PGPASSWORD": conninfo_to_dict(source.dsn())["password"]}
    dump = subprocess.check_output(source.command("pg_dumpall", "-d", source.dsn()), env=password)
    target.start()
    script = re.sub(rb"(?m)^(CREATE|ALTER) ROLE postgres\b.*", b"", dump)  # The new cluster has its own.
    subprocess.run(
        target.command("psql", "-q", "-v", "ON_ERROR_STOP=1", target.dsn()), input=script, check=True
    )


@pytest.fixture
def clusters(tmp_path):
    pair = [Cluster(private_folder(tmp_path / name)) for name in ("lost", "new")]
    pair[0].start()
    yield pair
    for cluster in pair:
        cluster.stop()


@pytest.mark.extended
@pytest.mark.parametrize("back_up", [copy_files, dump_and_load])
def test_a_restored_ledger_works_and_cannot_hide_what_the_backup_lacks(
    back_up, clusters, cli, tmp_path, monkeypatch
):
    lost, new = clusters
    served = Served(lost, tmp_path / "home").start()
    monkeypatch.setenv("FIRSTHAND_HOME", str(served.home))
    monkeypatch.setenv("FIRSTHAND_SERVER", served.address)
    try:
        write_run("kept")
        back_up(lost, new)
        write_run("too late")
        served.stop()
        lost.stop()
        served.owner = make_conninfo(served.owner, host=conninfo_to_dict(new.dsn())["host"])
        served.start()
        write_run("afterwards")
        with connect() as ledger:
            assert [run.name for run in ledger.runs()] == ["afterwards", "kept"]
            assert next(ledger.events(ledger.resolve("kept").id, "harness")).payload == PAYLOAD
        verified = cli("verify")
        assert verified.returncode == 1 and verified.stdout.count("receipt_broken") == 1
        assert cli("verify", "kept").returncode == 0
    finally:
        served.stop()
