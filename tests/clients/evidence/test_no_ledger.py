"""Nothing is verified in a ledger that the command has just made, or that the user did not mean."""

import json
import os
import shutil

import click
import pytest
from click.testing import CliRunner

import firsthand
from firsthand.cli import root
from firsthand.sdk.choosing import NoLedgerError
from firsthand.sdk.ledger import connect
from firsthand_ledger.database import connected
from firsthand_ledger.files import KeyFolder
from firsthand_ledger.presence import origin_in
from firsthand_proto.errors import FirsthandError
from support.ledgers import new_database

READERS = [
    "verify",
    "verify last",
    "runs",
    "show last",
    "audit last",
    "audit --all",
    "export last -o run.zip",
    "trust export -o trust.json",
    "anchor --folder anchors",
    "monitor",
    "sql SELECT",
    "writers list",
    "writers revoke model",
    "writers rotate model",
    "writers limit model",
    "keys rotate log",
    "close last",
    "erase last --reason why",
    "upgrade",
]


def refusal(line):
    with pytest.raises((FirsthandError, click.UsageError)) as raised:
        CliRunner().invoke(root, line.split(), standalone_mode=False, catch_exceptions=False)
    return str(raised.value)


def a_run():
    with firsthand.open_run("r") as run:
        run.emit("note", "x")
    return run.id


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("line", READERS)
def test_no_command_that_reads_makes_a_ledger(empty, line):
    assert "ledger" in refusal(line)
    assert list(empty.iterdir()) == []


def test_a_client_makes_none_to_read(empty):
    with firsthand.connect() as client, pytest.raises(NoLedgerError):
        next(client.read("last"))
    assert list(empty.iterdir()) == []


def test_a_database_without_a_ledger_is_left_so(empty, cluster):
    _, owner = new_database(cluster)
    with pytest.raises(FirsthandError, match="holds no ledger"):
        CliRunner().invoke(root, ["writers", "list", "--database", owner], catch_exceptions=False)
    with connected(owner) as connection:
        assert origin_in(connection) is None


@pytest.mark.parametrize("variable", ["FIRSTHAND_DATABASE", "FIRSTHAND_CREDENTIALS", "FIRSTHAND_TLS_CA"])
@pytest.mark.parametrize("line", ["verify", "trust export", "run -- true"])
def test_half_a_configuration_names_what_is_missing(empty, monkeypatch, variable, line):
    monkeypatch.setenv(variable, "something")
    assert f"{variable} is set, but FIRSTHAND_SERVER is not" in refusal(line)
    assert not (empty / "home" / "embedded").exists()


def test_credentials_for_a_server_never_lead_to_the_embedded_ledger_unasked(home, world, monkeypatch):
    shutil.copytree(world.served.home / "credentials", home / "credentials")
    assert "FIRSTHAND_SERVER is not set" in refusal("run -- true")
    assert "--database" in refusal("writers add other --standing model")
    monkeypatch.setenv("FIRSTHAND_SERVER", "embedded")
    with connect() as ledger:
        assert ledger.embedded and list(ledger.runs()) == []


def test_a_server_that_has_lost_its_database_setting_makes_no_other_ledger(empty):
    KeyFolder(empty / "home" / "keys" / "log").create()
    assert "FIRSTHAND_DATABASE" in refusal("serve")


def test_the_ledgers_word_is_not_taken_against_a_key_that_was_made_here(empty, world, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_SERVER", world.served.address)
    monkeypatch.setenv("FIRSTHAND_CREDENTIALS", str(world.served.home / "credentials"))
    KeyFolder(empty / "home" / "keys" / "enrolment").create()
    assert "names others in their place" in refusal("trust export --from-ledger -o trust.json")
    assert not (empty / "trust.json").exists()


def test_the_trust_file_is_not_written_over_its_own_root(empty):
    (empty / "root.pem").write_text("a root")
    assert "would overwrite" in refusal("trust export --ca root.pem -o root.pem")


@pytest.mark.extended
def test_receipts_tell_of_a_deleted_ledger_also_once_there_is_a_new_one(home, cli):
    lost = a_run()
    shutil.rmtree(home / "embedded" / "cluster")
    assert "is gone" in refusal("verify")
    assert not (home / "embedded" / "cluster").exists()
    shutil.rmtree(home / "embedded")
    assert f"a receipt for run {lost[:12]}" in refusal("verify")
    with firsthand.connect():
        a_run()
        assert "a receipt for run" in refusal(f"verify {lost[:12]}")
        result = cli("verify", "--json")
    assert result.returncode == 3
    assert [gap["kind"] for gap in json.loads(result.stdout)["gaps"]] == ["receipt_without_ledger"]


def test_a_host_that_uses_two_ledgers_is_not_alarmed(home, common, monkeypatch, cli):
    monkeypatch.setenv("FIRSTHAND_HOME", str(home))
    monkeypatch.setenv("FIRSTHAND_CREDENTIALS", str(common.home / "credentials"))
    a_run()
    monkeypatch.delenv("FIRSTHAND_SERVER")
    monkeypatch.delenv("FIRSTHAND_CREDENTIALS")
    with firsthand.connect():
        a_run()
        assert cli("verify").returncode == 0


def ledger_part(cli, **environment):
    result = cli("doctor", "--json", env={**os.environ, **environment})
    return json.loads(result.stdout)["parts"]["ledger"]


def test_doctor_makes_no_ledger(empty, cli):
    assert ledger_part(cli)["works"]
    assert list(empty.iterdir()) == []


def test_doctor_tries_the_server(common, cli, tmp_path):
    assert ledger_part(cli)["works"]
    down = ledger_part(cli, FIRSTHAND_SERVER=f"unix:{tmp_path}/down")
    assert not down["works"] and "not available" in down["advice"]


def test_doctor_tries_the_embedded_ledger(home, cli):
    (home / "embedded" / "cluster" / "global" / "pg_control").unlink()
    part = ledger_part(cli)
    assert not part["works"] and "pg_control" in part["advice"]
