"""Runs that open in the spool, while the ledger is starting or away."""

import json
import signal
import subprocess
import sys

import pytest

from firsthand.auditing.evidence import export, load
from firsthand.sdk.ledger import connect
from firsthand.sdk.starting import starting
from firsthand_ledger.admin import Admin
from firsthand_ledger.database import connected
from firsthand_ledger.files import locked
from firsthand_proto.errors import RefusedError
from firsthand_proto.events import Standing
from firsthand_proto.text import now_us
from support.tools import FIRSTHAND, wait_for

WRITERS = [Standing.MODEL, Standing.HARNESS]


def begin(ledger, name="ahead"):
    run = ledger().open(WRITERS, name=name, witnesses={"model": "proxy"})
    run.chain(Standing.HARNESS).append("note", b"acknowledged")
    run.chain(Standing.HARNESS).flush()
    return run


def end(run):
    for standing in WRITERS:
        run.chain(standing).end()
    return run.close()


def spooled(home):
    return [path for path in home.glob("spool/**/*") if path.is_file()]


def revoke(served, name):
    with connected(served.owner) as connection:
        Admin(connection, served.home).revoke(name)


def test_the_harness_starts_before_the_embedded_ledger_does(home, cli, tmp_path):
    assert cli("run", "--", "true", cwd=tmp_path).returncode == 0
    with locked(home / "embedded" / "cluster.lock"):  # which keeps PostgreSQL from starting
        command = [FIRSTHAND, "run", "--name", "early", "--", "touch", "started"]
        running = subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL)
        wait_for((tmp_path / "started").exists)
    assert running.wait(120) == 0
    assert spooled(home) == []
    assert json.loads(cli("verify", "early", "--json").stdout)["outcome"] == "verified"


def test_no_harness_waits_for_libraries_that_only_traffic_or_an_audit_needs():
    script = """if True:
        import sys, firsthand.cli.run, firsthand.project.running, firsthand.run.launch.planning
        import firsthand.run.witnessing, firsthand.sdk.ahead
        print(*sys.modules)"""
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    slow = {"aiohttp", "psycopg", "firsthand_reconciler.wire", "firsthand_reconciler.checks"}
    assert imported & slow == set()


def test_a_revoked_embedded_writer_is_refused_before_the_harness_starts(home, cli):
    with connect():
        with starting() as ledger:
            assert end(begin(ledger))
        assert cli("writers", "revoke", "model").returncode == 0
        with starting() as ledger, pytest.raises(RefusedError, match="revoked"):
            begin(ledger)


@pytest.mark.extended
def test_runs_made_while_the_ledger_is_away_arrive_in_order_and_say_when(served, tmp_path, cli):
    served.kill()
    for name in ("first", "second"):
        with starting() as ledger:
            assert not end(begin(ledger, name))
    assert json.loads(cli("doctor", "--json").stdout)["parts"]["spool"]["detail"].endswith(": 2")
    back = now_us()
    served.start()
    with connect() as ledger:
        assert [run.name for run in ledger.runs()] == ["second", "first"]
        export(ledger, ledger.resolve("first").id, tmp_path / "run.zip")
        for source in ("first", tmp_path / "run.zip"):
            verification = load(source, ledger=ledger).verification
            assert verification.outcome == "verified"
            assert verification.basis.first_seen_us > back
            assert "the ledger first saw this run at" in " ".join(verification.basis.sentences)
    assert spooled(served.home) == []


def test_a_silent_ledger_that_wakes_in_mid_run_gets_the_run_then(served):
    served.process.send_signal(signal.SIGSTOP)
    with starting() as ledger:
        try:
            run = begin(ledger)
        finally:
            served.process.send_signal(signal.SIGCONT)
        wait_for(lambda: served.count() == 1)
        assert end(run)
    assert (spooled(served.home), load(run.id).verification.outcome) == ([], "verified")


def test_what_a_killed_run_had_flushed_arrives_later(served):
    script = """if True:
        import os
        from firsthand.sdk.starting import starting
        from firsthand_proto.events import Standing
        with starting() as ledger:
            chain = ledger().open([Standing.HARNESS], name="killed").chain(Standing.HARNESS)
            chain.append("note", b"acknowledged")
            chain.flush()
            os.kill(os.getpid(), 9)"""
    served.kill()
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == -9
    served.start()
    with connect() as ledger:
        events = ledger.events(ledger.resolve("killed").id, "harness")
        assert [event.payload for event in events] == [b"acknowledged"]


@pytest.mark.extended
@pytest.mark.parametrize(("writer", "in_mid_run"), [("model", False), ("harness", False), ("model", True)])
def test_a_run_whose_writer_was_revoked_meanwhile_is_refused_kept_and_explained(
    served, caplog, writer, in_mid_run
):
    served.kill()
    with starting() as ledger:
        run = begin(ledger)
        revoke(served, writer)
        if in_mid_run:
            served.start()
            wait_for(lambda: ledger().credential(Standing.AUDITOR))
            with pytest.raises(RefusedError, match="is kept in"):
                end(run)
        else:
            assert not end(run)
            served.start()
    caplog.clear()
    with connect() as ledger:
        assert list(ledger.runs()) == []
    (folder,) = served.home.glob("spool/*/refused/*")
    assert all(part in caplog.text for part in (run.id[:12], "revoked", str(folder)))
    assert sorted(path.suffix for path in folder.iterdir()) == ["", ".closing", ".spool", ".spool"]
    assert any(b"acknowledged" in path.read_bytes() for path in folder.iterdir())
