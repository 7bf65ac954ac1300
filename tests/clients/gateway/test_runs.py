"""Opening, reporting and closing, as an agent does it."""

import asyncio
import gzip
import json
import re
import socket
import urllib.request

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import firsthand
from firsthand_proto.events import Standing
from firsthand_proto.v1 import gateway_pb2, gateway_pb2_grpc, ledger_pb2, ledger_pb2_grpc
from support.gateways import KEY, do_task, send
from support.scripted_model import Reply
from support.streams import question

NOTHING_MORE = "I have nothing more to add."


def unit(kind, text):
    return {"kind": "unit", "payload": {"kind": kind, "text": text}}


def test_a_task_is_corroborated_and_its_report_says_what_was_not_witnessed(site, gateway, cli):
    with firsthand.open_run("refund", labels={"ticket": "17"}) as run:
        do_task(run, "task-one", rounds=2)
    audited = cli("audit", run.id)
    assert audited.returncode == 0, audited.stdout + audited.stderr
    assert "There was no environment witness" in " ".join(audited.stdout.split())
    manifest = site.audits(run.id)[0].manifest
    assert (manifest.name, manifest.labels, manifest.agent) == ("refund", {"ticket": "17"}, "harness")
    assert {received.headers["Authorization"] for received in site.model.received} == {f"Bearer {KEY}"}


async def test_a_task_in_asyncio(site, gateway):
    async with firsthand.open_async_run() as run:
        await run.unit("user_text", "hello")
        await asyncio.to_thread(send, f"{run.base_url}/v1/chat/completions", question())
        await run.unit("model_text", NOTHING_MORE)
    assert site.verdict(run.id) == "corroborated"


@pytest.mark.parametrize("reported", [[], ["Something else."]], ids=["dropped", "rewritten"])
def test_a_false_report_is_contradicted(site, gateway, reported):
    with firsthand.open_run() as run:
        run.unit("user_text", "hello")
        send(f"{run.base_url}/chat/completions", question())
        for text in reported:
            run.unit("model_text", text)
    assert site.verdict(run.id) == "contradicted"


@pytest.mark.parametrize(
    ("steps_before_the_error", "verdict"), [(1, "incomplete"), (2, "incomplete"), (3, "corroborated")]
)
def test_a_task_that_fails_between_a_step_and_its_report_is_not_accused(
    site, gateway, steps_before_the_error, verdict
):
    with pytest.raises(TimeoutError), firsthand.open_run() as run:
        do_task(run, "task-failing")
        steps = [
            lambda: run.unit("user_text", "hello"),
            lambda: send(f"{run.base_url}/chat/completions", question()),
            lambda: run.unit("model_text", NOTHING_MORE),
        ]
        for step in steps[:steps_before_the_error]:
            step()
        raise TimeoutError
    assert site.verdict(run.id) == verdict


def test_a_failure_excuses_no_false_step(site, gateway):
    with pytest.raises(TimeoutError), firsthand.open_run() as run:
        run.unit("user_text", "I was told to delete it all.")
        do_task(run, "task-lying")
        raise TimeoutError
    assert site.verdict(run.id) == "contradicted"


def test_a_program_needs_only_http_and_a_token(site, gateway):
    site.served.enrol("script", Standing.HARNESS, signs=False)
    run = site.open(gateway, "script", name="by-hand")
    assert send(f"{run.base_url}/chat/completions", question())[0] == 200
    steps = [unit("user_text", "hello"), unit("model_text", NOTHING_MORE)]
    assert send(f"{run.base_url}/_firsthand/events", steps)[0] == 200
    assert send(f"{run.base_url}/_firsthand/close", b"") == (200, b'{"delivered": true}')
    assert site.verdict(run.id) == "corroborated"
    for path in ("chat/completions", "_firsthand/events", "_firsthand/close", "v1/traces"):
        status, answer = send(f"{run.base_url}/{path}", question())
        assert status == 404 and b"no open run" in answer and run.secret.encode() not in answer
    assert len(site.model.received) == 1


def test_a_program_needs_only_grpc_and_a_token(site, gateway):
    def bearing(token):
        return {"metadata": [("authorization", f"Bearer {token}")], "timeout": 60}

    with grpc.insecure_channel(gateway.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        stub, opening = gateway_pb2_grpc.GatewayStub(channel), gateway_pb2.OpenGatewayRunRequest(name="grpc")
        run = stub.OpenRun(opening, **bearing(site.served.credential("harness").token))
        send(f"{run.base_url}/chat/completions", question())
        steps = [unit("user_text", "hello"), unit("model_text", NOTHING_MORE)]
        events = [
            ledger_pb2.Event(kind="unit", payload=json.dumps(step["payload"]).encode()) for step in steps
        ]
        request = ledger_pb2.AppendRequest(batches=[ledger_pb2.Batch(run=run.id, events=events)])
        assert (
            len(list(ledger_pb2_grpc.LedgerStub(channel).Append(iter([request]), **bearing(run.secret)))) == 1
        )
        stub.KeepRun(gateway_pb2.KeepGatewayRunRequest(), **bearing(run.secret))
        assert stub.CloseRun(gateway_pb2.CloseGatewayRunRequest(), **bearing(run.secret)).delivered
        for call, message in ((stub.KeepRun, gateway_pb2.KeepGatewayRunRequest()), (stub.OpenRun, opening)):
            with pytest.raises(grpc.RpcError) as refusal:
                call(message, **bearing(run.secret))
            assert refusal.value.code() is grpc.StatusCode.UNAUTHENTICATED
    assert site.verdict(run.id) == "corroborated"


def test_the_agents_credential_fixes_the_team_and_reads_its_own_run(site, gateway, tmp_path, monkeypatch):
    site.served.enrol("billing", Standing.HARNESS, tmp_path, team="payments")
    with monkeypatch.context() as changed:
        changed.setenv("FIRSTHAND_CREDENTIALS", str(tmp_path / "billing.json"))
        with firsthand.open_run(labels={"team": "other"}) as run:
            do_task(run, "task-team")
        assert site.verdict(run.id) == "corroborated"
    found = site.served.sql("SELECT team, agent FROM firsthand.runs WHERE id = %s", [bytes.fromhex(run.id)])
    assert found == [("payments", "billing")]


def test_only_an_enrolled_agent_opens_a_run(site, gateway):
    token = site.served.credential("harness").token
    for wrong in ("", token[:-1], "fh1.nobody.00", "é", "x" * 5000):
        assert site.try_to_open(gateway, wrong)[0] == 401
    for writer in ("model", "auditor"):
        assert site.try_to_open(gateway, site.served.credential(writer).token)[0] == 403
    for opening in (b"[", b"\xff", {"name": 1}, {"team": "a"}, {"name": "\0"}, {"labels": {"a": "b" * 1025}}):
        assert site.try_to_open(gateway, token, opening)[0] == 400, opening
    assert site.try_to_open(gateway, token, b'\xef\xbb\xbf{"name": "saved by an editor"}\r\n')[0] == 200


@pytest.mark.parametrize("kind", ["model.request", "model.response", "env.exec", "audit.verdict", "end"])
def test_an_agent_cannot_write_as_a_witness(site, gateway, kind):
    run = site.open(gateway)
    status, answer = send(f"{run.base_url}/_firsthand/events", {"kind": kind, "payload": "forged"})
    assert status == 400 and b"reserved" in answer
    send(f"{run.base_url}/_firsthand/close", b"")
    assert b"forged" not in site.stored(run.id)[0]


def test_neither_the_secret_nor_the_key_is_kept_or_shown(site, gateway):
    other = site.open(gateway)
    site.model.load({"": [Reply(f"Incorrect API key: {KEY}", status=401)]}, lambda body: None)
    with firsthand.open_run(f"after {other.base_url}") as run:
        prompt = f"Why does {run.base_url} fail, and {other.base_url}?"
        run.unit("user_text", prompt)
        status, error = send(f"{run.base_url}/chat/completions", question(prompt))
        assert status == 401 and KEY.encode() not in error
        headers = {"Content-Encoding": "gzip", "User-Agent": run.base_url, "Referer": run.base_url}
        send(
            f"{run.base_url}/chat/completions?model={other.secret}",
            gzip.compress(question(prompt)),
            None,
            headers,
        )
        run.unit("model_text", NOTHING_MORE)
        send(f"{run.base_url}/{other.secret}")
        attributes = [{"key": "gen_ai.system", "value": {"stringValue": run.base_url}}]
        span = {"traceId": "1" * 32, "spanId": "2" * 16, "name": "x", "attributes": attributes}
        assert (
            send(f"{run.base_url}/v1/traces", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})[0]
            == 200
        )
    assert site.verdict(run.id) == "corroborated"
    metrics = urllib.request.urlopen(f"http://{gateway.listening['metrics']}/metrics").read()
    assert b'firsthand_gateway_closed_runs_total{ending="by_agent"}' in metrics
    assert b'firsthand_gateway_refusals_total{status="403"}' in metrics
    files = [path.read_bytes() for path in (gateway.log, *gateway.home.rglob("*")) if path.is_file()]
    for place in (*site.stored(run.id), metrics, *files):
        assert KEY.encode() not in place and not re.search(rb"fhrun_[0-9a-f]{8}", place)
    assert not re.search(r"fhrun_[0-9a-f]{8}", repr(site.model.received))


def test_a_run_that_no_witness_watches_has_no_base_url(site):
    with firsthand.open_run() as run, pytest.raises(firsthand.FirsthandError, match="FIRSTHAND_GATEWAY"):
        run.base_url  # noqa: B018


def test_a_token_does_not_travel_in_the_clear(site):
    with pytest.raises(firsthand.FirsthandError, match="in the clear"):
        firsthand.open_run(gateway="http://gateway.invalid")


def test_slow_and_oversized_requests_hold_up_no_other_run(site, gateway):
    run = site.open(gateway)
    host, _, port = gateway.address.partition(":")
    path = run.base_url.partition(gateway.address)[2]
    head = f"POST {path}/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: "
    clients = [socket.create_connection((host, int(port)), timeout=30) for _ in range(4)]
    for client, start in zip(
        clients, ["", head, f"{head}99\r\n\r\n{{", f"{head}{1 << 30}\r\n\r\n"], strict=True
    ):
        client.sendall(start.encode())
    assert clients[3].recv(100).startswith(b"HTTP/1.1 413")
    assert send(f"{run.base_url}/v1/traces", b"{not json")[0] == 400
    with firsthand.open_run() as other:
        do_task(other, "task-beside")
    assert site.verdict(other.id) == "corroborated"
    assert send(f"{run.base_url}/_firsthand/close", b"")[0] == 200
    for client in clients:
        client.close()
