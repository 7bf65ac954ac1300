"""Load, restarts, outages, limits and TLS."""

import json
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import firsthand
from firsthand_ledger.admin import Admin
from firsthand_ledger.database import connected
from firsthand_proto.events import Standing
from support.gateways import KEY, do_task, send
from support.streams import question
from support.tools import require, wait_for

TASKS = [5, pytest.param(200, marks=pytest.mark.extended)]


def at_once(count, task):
    """Every run is open before any of them calls the model."""
    runs, all_open = {}, threading.Barrier(count, timeout=200)

    def one(number):
        with firsthand.open_run(f"task {number}") as run:
            runs[number] = run.id
            all_open.wait()
            task(run, number)

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(one, range(count)))
    return [runs[number] for number in range(count)]


@pytest.mark.parametrize("count", TASKS)
def test_tasks_at_once_are_all_corroborated_and_hold_only_their_own_traffic(site, gateway, count):
    runs = at_once(count, lambda run, number: do_task(run, f"task-{number}-x", rounds=2))
    assert [report.audit.verdict for report in site.audits(*runs)] == ["corroborated"] * count
    for number, stored in enumerate(site.stored(*runs)):
        assert [other for other in range(count) if f"task-{other}-x".encode() in stored] == [number]


@pytest.mark.parametrize("count", TASKS)
def test_a_gateway_that_is_killed_under_load_loses_nothing_acknowledged_and_accuses_nobody(
    site, gateway, count, monkeypatch
):
    bystander = site.open(gateway)
    killed, heard, urls = site.gateway(), [[] for _ in range(count)], []
    monkeypatch.setenv("FIRSTHAND_GATEWAY", killed.url)

    def task(run, number):
        urls.append(run.base_url)
        with suppress(OSError, HTTPException, firsthand.UnreachableError):
            do_task(run, f"task-{number}-x", rounds=1 if number % 4 == 0 else 1000, heard=heard[number])

    killer = threading.Thread(
        target=lambda: (wait_for(lambda: sum(map(len, heard)) > 3 * count, 200), killed.kill())
    )
    killer.start()
    runs = at_once(count, task)
    killer.join()
    assert "contradicted" not in {report.audit.verdict for report in site.audits(*runs)}
    killed.start()
    still_open = "SELECT count(*) FROM firsthand.runs WHERE closing IS NULL AND id = ANY(%s)"
    wait_for(lambda: site.served.sql(still_open, [list(map(bytes.fromhex, runs))]) == [(0,)], 200)
    wait_for(lambda: len(list(killed.home.rglob("*.gateway"))) == 1)
    for number, report in enumerate(site.audits(*runs)):
        assert report.audit.verdict in (("incomplete",) if number % 4 else ("incomplete", "corroborated"))
        witnessed = [
            row.witnessed.text
            for row in report.audit.timeline
            if row.witnessed and row.witnessed.kind == "model_text"
        ]
        assert witnessed[: len(heard[number])] == heard[number]
    assert send(f"{urls[0]}/chat/completions", question())[0] == 404
    assert send(f"{bystander.base_url}/_firsthand/close", b"") == (200, b'{"delivered": true}')
    assert killed.stop() == 0


@pytest.mark.extended
def test_runs_go_on_without_the_ledger_and_outlast_a_restart_meanwhile(site, monkeypatch):
    gateway = site.gateway()
    monkeypatch.setenv("FIRSTHAND_GATEWAY", gateway.url)
    finished, cut_short = firsthand.open_run(), firsthand.open_run()
    site.served.kill()
    try:
        do_task(cut_short, "task-cut-short")
        with finished:
            do_task(finished, "task-finished")
        with pytest.raises(firsthand.UnreachableError, match="ledger"):
            firsthand.open_run()
        assert send(f"{gateway.url}/healthz")[0] == 503
        spooled = b"".join(path.read_bytes() for path in gateway.home.rglob("*.spool"))
        assert b"task-cut-short" in spooled and KEY.encode() not in spooled and b"fhrun_" not in spooled
        gateway.kill()
        cut_short.close()
        gateway.start()
    finally:
        site.served.start()
    wait_for(lambda: gateway.endings() == {cut_short.id: "left_open"})
    assert send(f"{gateway.url}/healthz")[0] == 200
    assert (site.verdict(finished.id), site.verdict(cut_short.id)) == ("corroborated", "incomplete")
    assert b"All is well with task-cut-short" in site.stored(cut_short.id)[0]
    assert gateway.stop() == 0


@pytest.mark.extended
def test_a_run_that_its_agent_does_not_close_is_closed_as_incomplete(site):
    gateway = site.gateway("--idle-seconds=3", "--grace-seconds=0.2")
    site.served.enrol("leaving", Standing.HARNESS)
    abandoned, revoked = site.open(gateway), site.open(gateway, "leaving")
    send(f"{abandoned.base_url}/chat/completions", question())
    said = [
        ("user_text", "hello"),
        ("model_text", "I have nothing more to add."),
        ("user_text", "never sent"),
    ]
    steps = [{"kind": "unit", "payload": {"kind": kind, "text": text}} for kind, text in said]
    send(f"{abandoned.base_url}/_firsthand/events", steps)
    with firsthand.open_run(gateway=gateway.address) as patient:
        opened_at = time.monotonic()
        with connected(site.served.owner) as connection:
            Admin(connection, site.served.home).revoke("leaving")
        wait_for(lambda: send(f"{revoked.base_url}/_firsthand/keep", b"")[0] == 404)
        assert site.try_to_open(gateway, site.served.credential("leaving").token)[0] == 401
        wait_for(lambda: abandoned.id in gateway.endings() and time.monotonic() > opened_at + 4)
        do_task(patient, "task-patient")
    stopped = site.open(gateway)
    assert gateway.stop() == 0
    endings = {abandoned.id: "idle", revoked.id: "revoked", patient.id: "by_agent", stopped.id: "stopped"}
    assert gateway.endings() == endings
    reports = site.audits(*endings)
    assert [report.audit.verdict for report in reports] == [
        "incomplete",
        "incomplete",
        "corroborated",
        "incomplete",
    ]
    assert "abandoned" in " ".join(gap.message for gap in reports[0].audit.gaps)


@pytest.mark.extended
def test_limits(site):
    limits = [
        "--max-open-runs=2",
        "--max-requests-per-second=1",
        "--max-request-bytes=1000",
        "--max-run-seconds=12",
    ]
    gateway = site.gateway(*limits)
    token, endless = site.served.credential("harness").token, site.open(gateway)
    with firsthand.open_run(gateway=gateway.url) as hasty:
        status, answer = site.try_to_open(gateway, token)
        assert status == 429 and b"2 runs open" in answer
        for number in range(10):
            hasty.unit("user_text", f"hello {number}")
            status, answer = send(f"{hasty.base_url}/chat/completions", question(f"hello {number}"))
            if status == 429:
                break
            hasty.unit("model_text", json.loads(answer)["choices"][0]["message"]["content"])
        assert b"1 requests a second" in answer
        time.sleep(2)
        hasty.unit("user_text", "something else")
        answer = send(f"{hasty.base_url}/chat/completions", question("something else"))[1]
        hasty.unit("model_text", json.loads(answer)["choices"][0]["message"]["content"])
    assert site.verdict(hasty.id) == "corroborated"
    wait_for(lambda: send(f"{endless.base_url}/chat/completions", question("x" * 1000))[0] == 413)
    wait_for(lambda: gateway.endings().get(endless.id) == "too_long")


def test_tls_with_client_certificates(site, tmp_path, monkeypatch):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=g -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [require("openssl"), *new.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    gateway = site.gateway("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", certificate)
    with monkeypatch.context() as changed:
        changed.setenv("FIRSTHAND_TLS_CA", str(certificate))
        with pytest.raises(firsthand.UnreachableError):
            firsthand.open_run(gateway=gateway.address)
        changed.setenv("FIRSTHAND_TLS_CERT", str(certificate))
        changed.setenv("FIRSTHAND_TLS_KEY", str(key))
        with firsthand.open_run(gateway=gateway.address) as run:
            context = ssl.create_default_context(cafile=certificate)
            context.load_cert_chain(certificate, key)
            context.set_alpn_protocols(["h2", "http/1.1"])  # as curl, Go and browsers offer
            run.unit("user_text", "hello")
            answer = json.load(
                urllib.request.urlopen(f"{run.base_url}/chat/completions", question(), context=context)
            )
            run.unit("model_text", answer["choices"][0]["message"]["content"])
    assert run.base_url.startswith("https://") and site.verdict(run.id) == "corroborated"
    credentials = grpc.ssl_channel_credentials(
        certificate.read_bytes(), key.read_bytes(), certificate.read_bytes()
    )
    with grpc.secure_channel(gateway.address, credentials) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=60)
    assert health.status == health.SERVING
    assert gateway.stop() == 0


def test_it_does_not_serve_in_the_clear_off_loopback(cli):
    refused = cli("gateway", "--upstream=own=http://127.0.0.1:1", "--listen=0.0.0.0:0")
    assert refused.returncode == 2 and "--allow-plaintext" in refused.stderr


@pytest.mark.extended
def test_slow_clients_are_given_up_on(site, gateway):
    run = site.open(gateway)
    host, _, port = gateway.address.partition(":")
    head = f"POST {run.base_url.partition(gateway.address)[2]}/chat/completions HTTP/1.1\r\nHost: x\r\n"
    starts = ["", head, f"{head}Content-Length: 99\r\n\r\n{{"]
    clients = [socket.create_connection((host, int(port)), timeout=200) for _ in starts]
    for client, start in zip(clients, starts, strict=True):
        client.sendall(start.encode())
    assert [client.recv(12) for client in clients] == [b"", b"", b"HTTP/1.1 408"]
    for client in clients:
        client.close()
    send(f"{run.base_url}/_firsthand/close", b"")
    assert "within 120 seconds" in " ".join(gap.message for gap in site.audits(run.id)[0].audit.gaps)
