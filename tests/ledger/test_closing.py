"""An auditor can close only a run whose writers are gone, and is named for it."""

import json
import queue
import signal
import subprocess
import sys
from contextlib import contextmanager
from copy import copy

import grpc
import pytest

import firsthand
from firsthand.home import Home
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from firsthand_proto.v1.ledger_pb2 import AppendRequest, Batch, Event, OpenRunRequest
from firsthand_proto.v1.ledger_pb2_grpc import LedgerStub
from support.ledgers import append_request

AGENT = """if True:
    import firsthand
    run = firsthand.open_run()
    print(run.id, flush=True)
    input()"""


@contextmanager
def idle_agent():
    with subprocess.Popen(
        [sys.executable, "-c", AGENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as agent:
        try:
            yield agent, agent.stdout.readline().strip()
        finally:
            agent.kill()


def close_from_another_host(served, run, tmp_path, address=None):
    with connect(address or served.address, Home(tmp_path, served.home / "credentials")) as ledger:
        ledger.close_abandoned(run)


@pytest.mark.extended
def test_an_idle_run_stays_open_until_its_writer_is_killed_and_then_names_its_closer(served, cli, tmp_path):
    with idle_agent() as (agent, run):
        served.stop()  # so that no stream is left to stand for the run
        served.start()
        with pytest.raises(firsthand.RefusedError, match="its writer harness is still active"):
            close_from_another_host(served, run, tmp_path)
        agent.send_signal(signal.SIGSTOP)
        served.stop()
        served.start()
        suspended = cli("close", run)
        assert suspended.returncode == 2
        assert f"in process {agent.pid}" in suspended.stderr
    assert cli("close", run).returncode == 0

    bundle, page = tmp_path / "run.zip", tmp_path / "run.html"
    cli("export", run, "-o", bundle)
    reports = [cli("audit", run, "--html", page), cli("audit", "--all"), cli("verify", bundle)]
    for text in (*(report.stdout for report in reports), page.read_text()):
        assert "closed by the auditor auditor, not by its opener" in text
    assert json.loads(cli("verify", run, "--json").stdout)["closed_by"] == "auditor"
    assert "The auditor auditor closed the run" in cli("verify").stdout
    assert "closed by auditor" in cli("runs").stdout
    assert served.sql("SELECT closed_by FROM firsthand_audit.runs") == [("auditor",)]


@pytest.mark.extended
def test_an_open_stream_to_another_server_stands_for_its_run(common, tmp_path):
    second = copy(common)
    second.address, second.log = "127.0.0.1:0", tmp_path / "second.log"
    (chain,), requests = common.open_by_hand("harness"), queue.Queue()
    chain.append("note", b"text")
    requests.put(append_request(chain.events))
    token = [("authorization", f"Bearer {common.credential('harness').token}")]
    try:
        with grpc.insecure_channel(second.start().address) as channel:
            stream = LedgerStub(channel).Append(iter(requests.get, None), metadata=token)
            next(stream)
            with pytest.raises(firsthand.RefusedError, match="still active"):
                close_from_another_host(common, chain.run, tmp_path)
    finally:
        requests.put(None)
        second.stop()


def test_a_script_that_connects_for_each_event_is_given_time(common, tmp_path):
    token = common.enrol("thin-script", Standing.HARNESS, signs=False).token
    run = common.call("OpenRun", OpenRunRequest(name="thin"), token=token).id
    common.call("Append", [AppendRequest(batches=[Batch(run=run, events=[Event(kind="note")])])], token=token)
    with pytest.raises(firsthand.RefusedError, match="thin-script wrote to it"):
        close_from_another_host(common, run, tmp_path)
