"""TLS, limits, rotation, metrics, logs and migrations."""

import json
import os
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import psycopg
import pytest

import firsthand
from firsthand.sdk.ledger import connect
from firsthand_ledger.admin import Admin
from firsthand_ledger.database import connected
from firsthand_ledger.schema import migrate
from firsthand_proto.errors import FirsthandError, FormatError, UnreachableError
from firsthand_proto.events import Standing
from firsthand_proto.v1.ledger_pb2 import GetWriterRequest
from support.ledgers import Served, append_request, insert_directly, new_database
from support.tools import certificate, wait_for


@pytest.fixture
def unstarted(cluster, tmp_path):
    served = Served(cluster, tmp_path / "home")
    yield served
    served.stop()


def test_mutual_tls_admits_only_the_right_certificates(unstarted, tmp_path, monkeypatch):
    server, client, stranger = (certificate(tmp_path, name) for name in ("server", "client", "stranger"))
    unstarted.start("--tls-cert", server[0], "--tls-key", server[1], "--tls-client-ca", client[0]).use(
        monkeypatch
    )

    def reach(**files):
        with monkeypatch.context() as patch:
            for part, path in files.items():
                patch.setenv(f"FIRSTHAND_TLS_{part}", str(path))
            with connect() as ledger:
                return ledger._servers.call(
                    "GetWriter", GetWriterRequest(), unstarted.credential("model").token, 0
                )

    assert reach(CA=server[0], CERT=client[0], KEY=client[1]).name == "model"
    wrong = [
        {},
        {"CA": server[0]},
        {"CA": server[0], "CERT": stranger[0], "KEY": stranger[1]},
        {"CA": stranger[0], "CERT": client[0], "KEY": client[1]},
    ]
    for files in wrong:
        with pytest.raises(UnreachableError):
            reach(**files)


def test_plaintext_off_loopback_needs_the_flag(unstarted, cli):
    served = cli("serve", "--database", unstarted.owner, "--listen", "0.0.0.0:0")
    assert (served.returncode, "--allow-plaintext" in served.stderr) == (2, True)
    with pytest.raises(FirsthandError, match="in the clear"):
        connect("grpc://0.0.0.0:1")


@pytest.mark.extended
def test_limits_refuse_with_resource_exhausted_and_the_sdk_waits_them_out(served, cli):
    limits = ("--max-event-bytes", 100, "--max-events-per-second", 10)
    assert cli("writers", "limit", "harness", *limits, "--database", served.owner).returncode == 0
    (chain,) = served.open_by_hand("harness")
    for _ in range(41):
        chain.append("note", b"x")
    with pytest.raises(grpc.RpcError) as caught:
        served.call(
            "Append", [append_request(chain.events[:40]), append_request(chain.events[40:])], "harness"
        )
    assert caught.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert int(dict(caught.value.trailing_metadata())["firsthand-retry-ms"]) > 0
    assert served.count() == 40
    with firsthand.open_run() as run:
        with pytest.raises(FormatError, match="limit of 100"):
            run.emit("note", bytes(101))
        run.emit("note", bytes(100))
    assert served.count() == 42


def test_rotation_keeps_old_evidence_and_open_runs_valid(served, cli, tmp_path):
    firsthand.open_run("old").close()
    assert cli("trust", "export", "-o", tmp_path / "trust.json").returncode == 0
    old_token = served.credential("harness").token
    with firsthand.open_run("across") as run:
        run.emit("note", "before")
        run.flush()
        for arguments in (
            ("keys", "rotate", "enrolment"),
            ("keys", "rotate", "log"),
            ("writers", "rotate", "harness"),
        ):
            assert cli(*arguments, "--database", served.owner).returncode == 0
        run.emit("note", "after")
    firsthand.open_run("new").close()
    with pytest.raises(grpc.RpcError) as caught:
        served.call("GetWriter", b"", token=old_token)
    assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
    with connect() as ledger:
        assert [run.closed for run in ledger.runs()] == [True] * 3
        assert len({run.manifest.writers[0].key for run in ledger.runs()}) == 2
    verified = cli("verify", "--trust", tmp_path / "trust.json")
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_writers_are_added_listed_and_revoked(served, cli, tmp_path):
    database = ("--database", served.owner)
    assert (
        cli("writers", "add", "box", "--standing", "host", "-o", served.home / "box", *database).returncode
        == 0
    )
    assert (served.home / "box" / "box-model.json").stat().st_mode & 0o777 == 0o600
    assert "taken" in cli("writers", "add", "box-model", "--standing", "model", *database).stderr
    (chain,) = served.open_by_hand("box-model")
    chain.append("model.request", b"x")
    with served.connect_as("box-model") as already_connected:
        assert cli("writers", "revoke", "box-model", *database).returncode == 0
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            insert_directly(already_connected, *chain.events)
    with pytest.raises(psycopg.OperationalError):
        served.connect_as("box-model")
    with pytest.raises(grpc.RpcError) as caught:
        served.open_by_hand("box-harness", "box-model")
    assert caught.value.code() is grpc.StatusCode.FAILED_PRECONDITION
    listed = [json.loads(line) for line in cli("writers", "list", "--json", *database).stdout.splitlines()]
    assert [row["name"] for row in listed if row["revoked_at"]] == ["box-model"]
    assert "--database" in cli("writers", "list").stderr  # not silently the embedded ledger


def test_metrics_logs_and_a_graceful_stop(unstarted, monkeypatch):
    served = unstarted.start("--metrics", "127.0.0.1:0", "--seal-interval", 3600).use(monkeypatch)
    secret = os.urandom(8).hex()

    def metrics():
        text = (
            urllib.request.build_opener(urllib.request.ProxyHandler({}))
            .open(f"http://{served.listening['metrics']}")
            .read()
        )
        lines = (line.rsplit(" ", 1) for line in text.decode().splitlines() if line.startswith("firsthand_"))
        return {name.removeprefix("firsthand_"): float(value) for name, value in lines}

    (chain,) = served.open_by_hand("harness")
    with connect() as ledger:
        ledger.log.note_anchor("a folder", ledger.log.seal().size)
    wait_for(lambda: metrics().get("stamp_age_seconds"))
    assert metrics()["seal_lag_seconds"] == 0
    chain.append("note", secret.encode())
    chain.append("note", secret.encode())
    with pytest.raises(grpc.RpcError):
        served.call("Append", [append_request([chain.events[0]._replace(salt=bytes(16))])], "harness")
    served.call("Append", [append_request(chain.events)], "harness")
    now = metrics()
    assert (now["ingested_events_total"], now["ingested_bytes_total"], now["open_runs"]) == (2, 32, 1)
    assert now['refusals_total{status="INVALID_ARGUMENT"}'] == 1
    assert min(now["seal_lag_seconds"], now['anchor_age_seconds{target="a folder"}']) > 0

    served.stop()
    assert served.process.returncode == 0
    assert served.sql("SELECT seq FROM firsthand.sealed_heads") == [(2,)]
    log = served.log.read_text()
    assert {"listening", "refused", "sealed", "stopping"} <= {
        json.loads(line)["event"] for line in log.splitlines()
    }
    for private in (secret, secret.encode().hex(), served.credential("harness").token[-20:], "password"):
        assert private not in log


def test_a_public_log_needs_no_token_but_runs_still_do(unstarted, tmp_path, monkeypatch):
    unstarted.start("--public-log").use(monkeypatch)
    firsthand.open_run().close()
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "stranger"))
    with connect() as ledger:
        assert len(list(ledger.log.leaves())) == ledger.log.checkpoint().size
    for method in ("SearchRuns", "Seal"):
        with pytest.raises(grpc.RpcError) as caught:
            unstarted.call(method, b"")
        assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED


def test_migrations_run_once_and_a_newer_schema_is_refused(cluster):
    _, owner = new_database(cluster)

    def migrated(_):
        with connected(owner) as connection:
            return migrate(connection)

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(migrated, range(3)))) == 1
    with connected(owner) as connection:
        connection.execute("INSERT INTO firsthand.migrations VALUES (999, 'from the future')")
        with pytest.raises(FirsthandError, match="newer"):
            migrate(connection)


def test_the_enrolment_key_is_needed_to_enrol(common, tmp_path):
    with connected(common.owner) as connection, pytest.raises(FirsthandError, match="copy it there"):
        Admin(connection, tmp_path).enrol("intruder", Standing.MODEL, lambda credential: None)


def test_auditors_views_show_filed_findings_and_are_read_only(common, cli):
    with firsthand.open_run(labels={"team": "a"}) as run:
        run.emit("note", "plain")
        run.emit("note", b"\xff\0")
    finding = {"check": "reverse", "kind": "fabricated", "where": {"entry": 3}, "summary": "never sent"}
    with connect() as ledger:
        ledger.annotate(run.id, "audit.verdict", b"not JSON")
        ledger.annotate(
            run.id, "audit.verdict", json.dumps({"verdict": "contradicted", "findings": [finding]}).encode()
        )
        assert run.id in [
            found.id for found in ledger.runs(finding_kind="fabricated", verdict="contradicted")
        ]
        assert run.id not in [found.id for found in ledger.runs(verdict="none")]
    query = f"""SELECT verdict, labels, kind,
        ARRAY(SELECT text FROM events e WHERE e.run = runs.run AND e.kind = 'note' ORDER BY seq)
        FROM runs JOIN findings USING (run) WHERE run = '{run.id}'"""
    row = json.loads(cli("sql", query, "--database", common.database).stdout)
    assert row == {
        "verdict": "contradicted",
        "labels": {"team": "a"},
        "kind": "fabricated",
        "array": ["plain", None],
    }
    with common.connect_as("auditor") as auditor, pytest.raises(psycopg.errors.InsufficientPrivilege):
        auditor.execute("DELETE FROM firsthand_audit.events")
