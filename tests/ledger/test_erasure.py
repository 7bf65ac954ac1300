"""Success means that the text is in no file. These tests search PostgreSQL's real ones."""

import json
import os
import shutil
import sys
from contextlib import contextmanager

import psycopg
import pytest

import firsthand
from firsthand.auditing.continuing import continuing_runs
from firsthand.auditing.evidence import erasing
from firsthand.sdk import spool
from firsthand.sdk.ledger import connect
from firsthand_ledger import schema
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.credentials import login_name
from firsthand_ledger.database import connected, scalar
from firsthand_ledger.embedded.cluster import EmbeddedCluster
from firsthand_ledger.storage.shelves import shelf_of
from firsthand_proto.events import ERASURE, VERDICT, Standing
from firsthand_proto.payloads import BodyWriter, to_json
from support import own_agent
from support.captures import append_exchange
from support.disks import MIB, files_holding, leave_free, new_secret, small_disk
from support.ledgers import Served, append_request, new_database
from support.scripted_model import Reply, ScriptedModel
from support.tools import wait_for


def run_with(*payloads, other_than=None):
    """A closed run. Empty ones are made for as long as they land on the shelf `other_than`."""
    while True:
        with firsthand.open_run() as run:
            if shelf_of(bytes.fromhex(run.id)) != other_than:
                for payload in payloads:
                    run.emit("note", payload)
                return run.id


def erase(cli, run):
    result = cli("erase", run, "--reason", "a key was pasted", "--json")
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def verification(cli, run):
    result = cli("verify", run, "--json")
    return result.returncode, json.loads(result.stdout)


@contextmanager
def query_open(database, isolation):
    with psycopg.connect(database) as connection:
        connection.isolation_level = isolation
        connection.execute("SELECT count(*) FROM firsthand_audit.events")
        yield


@pytest.fixture
def own_server(tmp_path, monkeypatch):
    """A shared ledger on a cluster of its own, which recycles its write-ahead log as most do."""
    cluster = Cluster(tmp_path)
    cluster.start()
    try:
        with connected(cluster.dsn()) as connection:
            connection.execute("ALTER SYSTEM SET wal_recycle = on")
            connection.execute("SELECT pg_reload_conf()")
        served = Served(cluster, tmp_path / "home").start()
        yield served.use(monkeypatch)
        served.stop()
    finally:
        cluster.stop()


def test_an_open_transaction_is_reported_and_the_next_start_finishes(home, cli):
    secret, database = new_secret(), EmbeddedCluster(home / "embedded").database
    with firsthand.connect():
        run = run_with(secret, secret * 1000)
        with query_open(database, psycopg.IsolationLevel.REPEATABLE_READ):
            code, said = erase(cli, run)
            assert (code, said["finished"]) == (3, False)
            assert "is still open" in said["obstacle"]
            assert files_holding(secret, home)
            code, result = verification(cli, run)
            assert (code, [gap["kind"] for gap in result["gaps"]]) == (3, ["not_erased"])
            assert not result["erasure"]["finished"]
    assert verification(cli, run)[0] == 0
    assert files_holding(secret, home) == []


@pytest.mark.extended
def test_a_shared_ledger_says_what_is_in_the_way_until_nothing_is(own_server, cli):
    served, secret, neighbour = own_server, new_secret(), new_secret()
    served.sql("SELECT pg_create_physical_replication_slot('standby', true)")
    run = run_with(secret, secret * 1000, *[secret * 40] * 1500, secret * 100_000)
    kept = run_with(neighbour * 1000)
    served.sql("ANALYZE")
    with query_open(served.owner, psycopg.IsolationLevel.READ_COMMITTED):
        assert "is still open" in erase(cli, run)[1]["obstacle"]
    assert "the replication slot standby" in erase(cli, run)[1]["obstacle"]
    assert {path.split("/")[0] for path in files_holding(secret, served.cluster.data)} == {"pg_wal"}
    served.sql("SELECT pg_drop_replication_slot('standby')")
    code, said = erase(cli, run)
    assert (code, said["finished"], said["seq"]) == (0, True, 1)
    assert files_holding(secret, served.cluster.folder) == []
    with firsthand.connect() as client:
        assert next(client.read(kept)).payload == neighbour * 1000


@pytest.mark.extended
def test_an_owner_without_the_rights_is_told_what_to_ask_for(served, cli):
    run, owner = run_with(b"text"), psycopg.conninfo.conninfo_to_dict(served.owner)["user"]
    served.sql(f"REVOKE pg_checkpoint, pg_monitor FROM {owner}; ALTER ROLE {owner} NOCREATEROLE")
    code, said = erase(cli, run)
    assert code == 3
    served.sql(said["obstacle"].split("`")[1])
    served.stop()
    served.start()
    assert wait_for(lambda: verification(cli, run)[0] == 0)


@pytest.mark.extended
def test_a_copy_that_a_crash_left_behind_goes_too(home):
    secret = new_secret()
    with firsthand.connect(), connect() as ledger:
        kept, run = run_with(b"kept"), run_with(secret)
        with connected(EmbeddedCluster(home / "embedded").database) as connection:
            file = scalar(connection, "SELECT pg_relation_filepath('firsthand.runs')")
        (home / "embedded/cluster" / file).with_name("4000000").write_bytes(secret)
        ledger.erase(run, "a key was pasted")
        assert ledger.finish_erasure(run) is None
        assert next(ledger.events(kept, "harness")).payload == b"kept"
    assert files_holding(secret, home) == []


@pytest.mark.extended
def test_a_nearly_full_disk_needs_no_room_for_the_table_or_the_run(home, tmp_path, monkeypatch, cli):
    secret = new_secret()
    with small_disk(tmp_path / "disk", 400 * MIB) as disk:
        shutil.copytree(home, disk / "home")
        monkeypatch.setenv("FIRSTHAND_HOME", str(disk / "home"))
        with firsthand.connect():
            kept = run_with(*[os.urandom(MIB)] * 40)
            run = run_with(*[secret + os.urandom(MIB)] * 40, other_than=shelf_of(bytes.fromhex(kept)))
            with connected(EmbeddedCluster(disk / "home/embedded").cluster.dsn()) as connection:
                for step in ("CHECKPOINT", "SELECT pg_switch_wal()", "CHECKPOINT"):  # leaves one file of WAL
                    connection.execute(step)
        leave_free(disk, 4 * MIB)
        code, said = erase(cli, run)
        assert code == 3
        assert "more free space" in said["obstacle"]
        leave_free(disk, 24 * MIB)
        assert erase(cli, run)[0] == 0
        assert files_holding(secret, disk / "home") == []
        assert verification(cli, kept)[0] == 0


def witnessed(cli, folder, *arguments):
    with ScriptedModel({"": [Reply(f"I have done this: {arguments[0]}")]}) as model:
        options = ["--no-trace", "--no-sandbox", "--record", "t.json", "--upstream", model.url]
        cli("run", *options, "--", sys.executable, "-IS", own_agent.__file__, *arguments, cwd=folder)
    with connect() as ledger:
        return ledger.resolve("last").id


@pytest.mark.parametrize("answer", ["y", pytest.param(None, marks=pytest.mark.extended)])
def test_the_runs_that_resumed_it_are_named_and_offered(common, cli, tmp_path, answer):
    first = witnessed(cli, tmp_path, f"Find {new_secret().decode()}.")
    resumed = witnessed(cli, tmp_path, "Note it.", "--resume")
    if answer is None:
        said = cli("erase", first, "--reason", "asked to").stderr
        assert f"firsthand erase {resumed[:12]}" in said
    else:
        keyboard, terminal = os.openpty()
        os.write(keyboard, f"{answer}\n".encode())
        streams = {"stdin": terminal, "stderr": terminal, "capture_output": False}
        cli("erase", first, "--reason", "asked to", env={**os.environ, "TERM": "dumb"}, **streams)
        said = os.read(keyboard, 1 << 16).decode()
        os.close(keyboard)
        os.close(terminal)
    assert f"run {resumed[:12]} resumed run {first[:12]}" in said
    with connect() as ledger:
        assert [ledger.resolve(run).erased for run in (first, resumed)] == [True, answer == "y"]


@pytest.mark.extended
def test_a_run_that_resumes_an_erased_one_is_named_by_erasing_that_again(common, cli, tmp_path):
    first = witnessed(cli, tmp_path, f"Find {new_secret().decode()}.")
    assert erase(cli, first)[1]["resumed_by"] == []
    resumed = witnessed(cli, tmp_path, "Note it.", "--resume")
    witnessed(cli, tmp_path, "Another task at the same path.")
    assert erase(cli, first)[1]["resumed_by"] == [resumed]


def test_a_fork_of_an_erased_run_is_known_by_an_id_that_nobody_could_guess(common):
    def run_that(sent, replied):
        calls = [[{"id": call, "function": {"name": "sh", "arguments": "{}"}}] for call in (sent, replied)]
        request = {"model": "m", "messages": [{"role": "assistant", "tool_calls": calls[0]}]}
        reply = {"choices": [{"index": 0, "message": {"tool_calls": calls[1]}, "finish_reason": "stop"}]}
        with connect() as ledger:
            run = ledger.open([Standing.MODEL])
            bodies = BodyWriter(run.chain(Standing.MODEL))
            append_exchange(bodies, "/v1/chat/completions", to_json(request), to_json(reply))
            run.close()
        return run.id

    call = f"call_1{os.urandom(12).hex()}a"
    earlier = [run_that("call_0", call), run_that("call_0", "call_1")]
    with connect() as ledger:
        records = [erasing.erase(ledger, ledger.resolve(run), "asked to").record for run in earlier]
        fork, _ = run_that(call, "call_2"), run_that("call_1", "call_2")
        assert [[each.id for each in continuing_runs(ledger, run)] for run in earlier] == [[fork], []]
    assert call.encode() not in records[0].payload
    assert json.loads(records[1].payload)["traces"] == []


@pytest.mark.extended
def test_an_erasure_is_unfinished_while_a_running_commands_spool_holds_the_text(served, cli):
    (memory,) = served.open_by_hand("harness")
    served.close_by_hand(memory)
    with connect() as ledger:
        held = spool.Spool(ledger.home.spool(ledger.origin), "harness")
    memory.append("note", b"text")
    held.write([append_request(memory.events).SerializeToString()])
    assert erase(cli, memory.run)[0] == 3
    assert "not_erased" in [gap["kind"] for gap in verification(cli, memory.run)[1]["gaps"]]
    held.leave()
    assert verification(cli, memory.run)[1]["erasure"]["finished"]


def test_a_shelf_cannot_be_reached_past_the_tables_rules(common):
    shelf = f"firsthand.events_{shelf_of(bytes.fromhex(run_with(b'text'))):02}"
    with psycopg.connect(common.owner, autocommit=True) as owner, common.connect_as("auditor") as auditor:
        assert owner.execute(f"UPDATE {shelf} SET payload = NULL, salt = NULL").rowcount == 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            owner.execute(f"INSERT INTO {shelf} TABLE firsthand.events")
        with pytest.raises(psycopg.Error, match="append-only"):
            owner.execute(f"TRUNCATE {shelf}")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            auditor.execute(f"TABLE {shelf}")


def file_verdict(ledger, run, verdict):
    findings = [{"kind": "omitted", "where": {"file": "a\0b"}}] if verdict == "contradicted" else []
    ledger.annotate(run, VERDICT, to_json({"verdict": verdict, "findings": findings}))


def test_a_verdict_filed_before_an_erasure_stands(served, cli):
    with connect() as ledger:
        judged, unjudged = run_with(b"text"), run_with(b"text")
        file_verdict(ledger, judged, "corroborated")
        file_verdict(ledger, judged, "contradicted")
        for run in (judged, unjudged):
            ledger.erase(run, "asked to")
        outcomes = json.loads(cli("audit", "--all", "--file", "--json").stdout)["runs"]
        assert [(each["filed"], each["standing_verdict"]) for each in outcomes] == [
            (True, None),
            (False, "contradicted"),
        ]
        file_verdict(ledger, judged, "incomplete")  # as an earlier release would
        assert [run.verdict for run in ledger.runs()] == ["incomplete", "contradicted"]
        assert [run.id for run in ledger.runs(finding_kind="omitted")] == [judged]
    with served.connect_as("auditor") as auditor:
        rows = auditor.execute(
            "SELECT verdict, kind FROM firsthand_audit.runs JOIN firsthand_audit.findings USING (run)"
        )
        assert rows.fetchall() == [("contradicted", "omitted")]


def as_before_the_shelves(served, monkeypatch):
    """Points a stopped server at a copy of its ledger that has only the first three migrations."""
    superuser, owner = new_database(served.cluster)
    first_three = schema._migrations()[:3]
    with monkeypatch.context() as patch, connected(owner) as connection:
        patch.setattr(schema, "_migrations", lambda: first_three)
        schema.migrate(connection)
    with connected(served.database) as source, connected(superuser) as target:
        target.execute("SET session_replication_role = replica; DELETE FROM firsthand.ledger")
        tables = """SELECT tablename, string_agg(attname, ', ' ORDER BY attnum)
            FROM pg_tables JOIN pg_attribute ON attrelid = to_regclass('firsthand.' || tablename) AND attnum > 0
            WHERE schemaname = 'firsthand' AND tablename <> 'migrations' GROUP BY 1"""
        for table, columns in target.execute(tables).fetchall():
            with (
                source.cursor().copy(f"COPY (SELECT {columns} FROM firsthand.{table}) TO STDOUT") as rows,
                target.cursor().copy(f"COPY firsthand.{table} FROM STDIN") as copy,
            ):
                for row in rows:
                    copy.write(row)
        for standing in Standing:
            login = login_name(served.credential(standing).ledger, standing)
            target.execute(f"GRANT USAGE ON SCHEMA firsthand TO {login}")
        replaced = source.info.dbname
    with connected(served.cluster.dsn()) as connection:
        connection.execute(f"DROP DATABASE {replaced} WITH (FORCE)")
    served.database, served.owner = superuser, owner


@pytest.mark.extended
def test_a_ledger_from_before_the_shelves_is_moved_whole_and_can_be_erased(served, monkeypatch, cli):
    secret = new_secret()
    with connect() as ledger:
        erased = run_with(b"text")
        large = run_with(*[secret * 30] * 3000, *[secret * 40_000] * 3)
        file_verdict(ledger, erased, "contradicted")
        ledger.annotate(erased, ERASURE, to_json({"reason": "asked to"}))
        file_verdict(ledger, erased, "incomplete")
    served.stop()
    everything = "SELECT md5(e::text) FROM firsthand.events e ORDER BY run, writer, seq"
    before = served.sql(everything)
    as_before_the_shelves(served, monkeypatch)
    served.start()
    assert served.sql(everything) == before
    assert cli("verify").returncode == 0
    with connect() as ledger:
        info = ledger.resolve(erased)
        assert (info.verdict, info.erased, info.erasure_unfinished) == ("contradicted", True, False)
    assert erase(cli, large)[0] == 0
    ((database,),) = served.sql("SELECT oid FROM pg_database WHERE datname = current_database()")
    for folder in (f"base/{database}", "pg_wal"):
        assert files_holding(secret, served.cluster.data / folder) == []
