import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import firsthand
from firsthand.sdk.ledger import connect
from firsthand_ledger import cluster as clusters
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.database import connected, scalar
from firsthand_ledger.embedded.cluster import EmbeddedCluster
from firsthand_ledger.files import own_folder
from firsthand_ledger.tsa import LocalAuthority
from support import authorities
from support.tools import FIRSTHAND, missing, wait_for

EMIT = "import firsthand\nwith firsthand.open_run('r') as run: run.emit('note', 'x')"


def processes_of(home):
    """Its server and PostgreSQL. Another test's sandbox also names the folder, to hide the sockets in it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            argv = (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            continue
        is_ledger = argv[0].endswith(b"/postgres") or b"firsthand_ledger.embedded.child" in argv
        if is_ledger and any(word.startswith(os.fsencode(home / "embedded")) for word in argv):
            found.append(int(process.name))
    return found


@pytest.mark.extended
def test_simultaneous_first_commands_share_one_ledger_and_leave_no_process(tmp_path, monkeypatch, cli):
    home = tmp_path / "a folder, with 'odd' characters é" / ("long" * 30)
    monkeypatch.setenv("FIRSTHAND_HOME", str(home))
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda _: subprocess.run([sys.executable, "-c", EMIT], capture_output=True), range(4))
        )
    assert [(result.returncode, result.stderr) for result in results] == [(0, b"")] * 4
    assert processes_of(home) == []
    assert cli("sql", "SELECT count(*) FROM runs WHERE closed").stdout == '{"count": 4}\n'
    assert home.stat().st_mode & 0o077 == 0


def test_a_killed_command_leaves_no_process_and_loses_nothing_acknowledged(home):
    script = """if True:
        import firsthand
        run = firsthand.open_run("r")
        run.emit("note", "kept")
        run.flush()
        print(flush=True)
        input()"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as agent:
        agent.stdout.readline()
        assert processes_of(home)
        agent.kill()
    wait_for(lambda: not processes_of(home))
    with connect() as ledger:
        assert [event.payload for event in ledger.events(ledger.resolve("r").id, "harness")] == [b"kept"]
        ledger.close_abandoned("r")
        assert ledger.resolve("r").closed


def test_a_run_outlives_its_server_and_postgres_being_killed(home):
    with firsthand.connect() as client:
        with firsthand.open_run("r") as run:
            run.emit("note", "before")
            run.flush()
            for pid in processes_of(home):  # all started by this test's connection
                os.kill(pid, signal.SIGKILL)
            run.emit("note", "after")
            run.flush()
            wait_for(Cluster(home / "embedded").running)
        assert [event.payload for event in client.read("r")][:2] == [b"before", b"after"]
    assert processes_of(home) == []


def test_an_erased_payload_is_gone_from_the_disk(home):
    secret = os.urandom(16).hex().encode()

    def files_holding_it():
        return [path for path in home.rglob("*") if path.is_file() and secret in path.read_bytes()]

    with firsthand.open_run("r") as run:
        run.emit("note", secret)
        run.emit("note", secret * 1000)
    assert files_holding_it()
    with connect() as ledger:
        ledger.erase("r", "a key was pasted")
    assert files_holding_it() == []


@pytest.mark.parametrize("left", ["{pid}\n{data}\n1\n5432\n", "", "\0\0\0"])
def test_a_stale_pid_file_is_passed_over_and_its_new_owner_left_alone(home, left):
    cluster = Cluster(home / "embedded")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=cluster.data) as stranger:
        for file in (cluster.data / "postmaster.pid", own_folder(cluster.sockets) / ".s.PGSQL.5432.lock"):
            file.write_text(left.format(pid=stranger.pid, data=cluster.data))
        cluster.stop()
        with EmbeddedCluster(home / "embedded").held():
            assert cluster.running()
        assert stranger.poll() is None
    assert processes_of(home) == []


def test_a_server_that_lost_its_socket_is_started_again(home):
    embedded = EmbeddedCluster(home / "embedded")
    with embedded.held():
        shutil.rmtree(embedded.cluster.sockets)
        embedded.restart_if_down()
        assert embedded.cluster.running()
    assert processes_of(home) == []


@pytest.mark.extended
def test_serving_it_with_an_authority_never_stamps_locally(home, tmp_path):
    with authorities.served(LocalAuthority(tmp_path / "outside").respond) as url:
        with subprocess.Popen(
            [FIRSTHAND, "serve", "--listen", "127.0.0.1:0", "--tsa", url], stderr=subprocess.PIPE
        ) as server:
            next(line for line in server.stderr if b"listening" in line)
            server.terminate()
            server.communicate()
        embedded = EmbeddedCluster(home / "embedded")
        with embedded.held(), connected(embedded.database) as connection:
            assert scalar(connection, "SELECT array_agg(authority) FROM firsthand.stamps") == [url]


def test_a_missing_postgres_is_explained(tmp_path, cli):
    environment = {**os.environ, "FIRSTHAND_HOME": str(tmp_path), "FIRSTHAND_POSTGRES_BIN": str(tmp_path)}
    result = cli("run", "--", "true", env=environment)
    assert result.returncode == 2
    assert "apt install postgresql" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has to become someone else")
def test_root_needs_no_user_namespace(home, monkeypatch):
    if not shutil.which("setpriv"):
        missing("setpriv")
    monkeypatch.setattr(clusters, "unprivileged", lambda: clusters.AS_NOBODY)
    cluster = Cluster(home / "embedded")
    cluster.start()
    try:
        with connected(cluster.dsn("firsthand")) as connection:
            assert scalar(connection, "SELECT count(*) FROM firsthand.writers") == 4
    finally:
        cluster.stop()
    assert not cluster.running()
