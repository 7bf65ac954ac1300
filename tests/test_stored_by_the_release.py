"""What the last release stored opens whole. The release is taken from git's history, and really run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import firsthand
from firsthand_ledger.database import connected
from support.blamed import COMMIT, SHELL_AGENT, Project, replies
from support.ledgers import new_database
from support.scripted_model import ScriptedModel
from support.tools import FIRSTHAND, PROJECT, missing
from support.watermarks import commands, mini_record

RELEASE = "c6e3855"
PACKAGES = ("clients", "ledger", "proto", "reconciler")

FILL = """
import subprocess, sys, firsthand

def command(line):
    subprocess.run([sys.executable, "-m", "firsthand", *line.split()], check=True)

with firsthand.connect():
    for name in ("kept", "erased"):
        with firsthand.open_run(name, labels={"made": "earlier"}) as run:
            run.emit("note", bytes(range(256)) * 100)
    for line in sys.argv[1:]:
        command(line)
"""
# The server stops in mid-run, so the rest of the run and its closing stay in the spool.
SPOOL = """
import os, signal, sys, firsthand
from firsthand.sdk import opened

opened.OpenRun.close.__defaults__ = (0.1,)
with firsthand.open_run("spooled") as run:
    os.kill(int(sys.argv[1]), signal.SIGKILL)
    run.emit("note", "waited")
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs Python with the release's packages, in the working folder."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "-C", PROJECT, "archive", RELEASE, *PACKAGES], capture_output=True)
    if archive.returncode:
        missing(f"commit {RELEASE} in git's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)

    def environment():
        return {**os.environ, "PYTHONPATH": os.pathsep.join(str(folder / name) for name in PACKAGES)}

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, *arguments], env=environment(), capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    assert str(folder) in run("-c", "import firsthand; print(firsthand.__file__)")
    return SimpleNamespace(run=run, environment=environment)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def serve(program, address, environment):
    server = subprocess.Popen(
        [*program, "serve", "--listen", address], env=environment, stderr=subprocess.PIPE
    )
    listening = next(line for line in server.stderr if b'"listening"' in line)
    return server, json.loads(listening)["address"]


def payloads(run):
    with firsthand.connect() as client:
        return [event.payload for event in client.read(run) if event.kind == "note"]


def spooled():
    return sorted(path.suffix for path in Path("home/spool").rglob("*") if path.is_file())


def whole(cli):
    result = cli("verify", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_an_embedded_ledger_with_its_bundle_trust_file_and_anchor(release, cli):
    release.run(
        *("-c", FILL, "demo", "erase erased --reason why", "anchor --folder anchors"),
        *("export demo-honest -o run.zip", "trust export -o trust.json"),
    )
    with firsthand.connect():
        result = whole(cli)
        assert (result["counts"]["runs"], result["counts"]["erased_runs"]) == (4, 1)
        assert (result["basis"]["receipts"], len(result["basis"]["anchors"])) == (4, 1)
        assert payloads("kept") == [bytes(range(256)) * 100]
        assert cli("audit", "demo-lying").returncode == 1
        found = cli("runs", "--path", "*.py")
        assert "demo-honest" in found.stdout and "could not cover 1 run: 1 erased" in found.stderr
        assert cli("erase", "kept", "--reason", "why").returncode == 0
    stranger = {**os.environ, "FIRSTHAND_HOME": "nowhere"}
    audited = cli("audit", "run.zip", "--trust", "trust.json", env=stranger)
    assert audited.returncode == 0, audited.stdout + audited.stderr


def test_a_shared_ledger_with_its_credentials_and_spool(release, cluster, cli, monkeypatch):
    monkeypatch.setenv("FIRSTHAND_DATABASE", new_database(cluster)[1])
    for standing in ("harness", "auditor"):
        release.run("-m", "firsthand", "writers", "add", standing, "--standing", standing)
    server, address = serve([sys.executable, "-m", "firsthand"], "127.0.0.1:0", release.environment())
    monkeypatch.setenv("FIRSTHAND_SERVER", address)
    with server:
        try:
            release.run("-c", FILL)
            release.run("-c", SPOOL, str(server.pid))
        finally:
            server.kill()
    assert spooled() == [".closing", ".spool"]
    server, _ = serve([FIRSTHAND], address, os.environ)
    with server:
        try:
            result = whole(cli)
            assert (result["counts"]["runs"], result["counts"]["open_runs"], spooled()) == (3, 0, [])
            assert (payloads("kept"), payloads("spooled")) == ([bytes(range(256)) * 100], [b"waited"])
        finally:
            server.terminate()


@pytest.mark.extended
def test_the_releases_programs_go_on_with_a_migrated_ledger_that_gains_teams(
    release, cluster, cli, monkeypatch
):
    def old(line):
        return release.run("-m", "firsthand", *line.split())

    def rows():
        with connected(database) as connection:
            tables = {"events": "*", "runs": "id, number, manifest, name, labels, received_at, closing"}
            return [
                sorted(connection.execute(f"SELECT {columns} FROM firsthand.{table}"))
                for table, columns in tables.items()
            ]

    database, owner = new_database(cluster)
    monkeypatch.setenv("FIRSTHAND_DATABASE", owner)
    old("writers add box --standing host")
    old("writers add review --standing auditor --may-erase")
    server, address = serve([sys.executable, "-m", "firsthand"], "127.0.0.1:0", release.environment())
    monkeypatch.setenv("FIRSTHAND_SERVER", address)
    with server:
        try:
            release.run("-c", FILL, "demo", "audit demo-honest --file", "erase erased --reason why")
            old("trust export -o trust.json")
        finally:
            server.terminate()
    stored = rows()
    server, _ = serve([FIRSTHAND], address, os.environ)
    with server:
        try:
            assert rows() == stored
            assert "corroborated" in release.run("-m", "firsthand", "sql", "TABLE runs")
            host = {**os.environ, "FIRSTHAND_CREDENTIALS": "host"}
            shutil.copytree("home/credentials", "host", ignore=shutil.ignore_patterns("review.json"))
            assert cli("audit", "demo-honest", env=host).returncode == 0
            release.run(
                "-c", FILL, "audit demo-honest --file", "erase erased --reason why", "verify", "monitor"
            )

            assert (
                cli("writers", "add", "pay", "--standing=auditor", "--team=pay", "-o", "pay").returncode == 0
            )
            assert cli("runs", "--json", env={**os.environ, "FIRSTHAND_CREDENTIALS": "pay"}).stdout == ""
            release.run("-c", FILL, "demo", "audit demo-honest --file", "export demo-honest -o run.zip")
            assert cli("verify", "run.zip").returncode == 0
            assert (
                cli("writers", "add", "bot", "--standing=harness", "--team=pay", "-o", "bot").returncode == 0
            )
            with monkeypatch.context() as patch:
                patch.setenv("FIRSTHAND_CREDENTIALS", "bot")
                release.run("-c", FILL)
            for line in ("verify", "monitor", "verify last", "audit last", "export last -o team.zip"):
                argv = [sys.executable, "-m", "firsthand", *line.split()]
                refused = subprocess.run(argv, env=release.environment(), capture_output=True, text=True)
                assert refused.returncode == 2 and "upgrade Firsthand" in refused.stderr, refused
            assert (whole(cli)["counts"]["runs"], whole(cli)["counts"]["erased_runs"]) == (12, 2)
        finally:
            server.terminate()


def test_marks_and_their_key(release, cli, tmp_path):
    (tmp_path / "records").mkdir()
    for n in range(80):
        (tmp_path / f"records/{n}.traj.json").write_text(mini_record(commands(n)))
    release.run("-m", "firsthand", "mark", "keygen", "-o", "key")
    release.run("-m", "firsthand", "mark", "simulate", "records", "--key=key", "--owner=42", "--out=marked")
    result = cli("mark", "verify", "marked", "--key", "key", "--owner", 42, "--json")
    assert (result.returncode, json.loads(result.stdout)["owner"]["decoded"]) == (0, 42)


@pytest.mark.extended
def test_blame_finds_the_lines_of_its_runs(release, cli, tmp_path):
    project = Project(tmp_path / "project", "printf 'one = 1\\ntwo = 2\\n' > a.py")
    commands = ["sed -i s/2/22/ a.py", "seq 2 > new.txt", "echo 'last = 3' >> a.py"]
    record = tmp_path / "record.json"
    with ScriptedModel({"": replies(commands)}) as model:
        options = ["--name", "old", "--upstream", model.url, "--record", record]
        run = [
            sys.executable,
            "-m",
            "firsthand",
            "run",
            *options,
            "--",
            sys.executable,
            "-IS",
            SHELL_AGENT,
            record,
        ]
        subprocess.run(run, cwd=project.folder, env=release.environment(), check=True)
    project.person(f"echo 'mine = 4' >> a.py; {COMMIT}")
    printed = "".join(cli("blame", f"project/{path}", "--json").stdout for path in ("a.py", "new.txt"))
    steps = [(row["name"], row["step"]) for row in map(json.loads, printed.splitlines())]
    assert steps == [(None, None), ("old", 1), ("old", 3), (None, None), ("old", 2), ("old", 2)]
