"""A Unix socket that appears during a run is a way out of the sandbox, and the report must say so."""

import contextlib
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from firsthand_reconciler.checks.environment import EnvironmentFeed
from support.tools import PROJECT, wait_for
from support.witnessed import AS_ORDINARY_USER, AS_ROOT

PRELUDE = """import ctypes, os, socket, time
def serve(path):
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    return server
def connect(path):
    socket.socket(socket.AF_UNIX).connect(path)
def await_server():
    open("ready", "w").close()
    while not os.path.exists("serving"):
        time.sleep(0.01)
"""
OWN_SOCKETS = {
    "relative": "s = serve('a'); connect(os.path.abspath('a'))",
    "abstract": "s = serve('\\0a'); connect('\\0a')",
    "renamed": "s = serve('a'); os.rename('a', 'b'); connect('b')",
    "linked": "s = serve('a'); os.link('a', 'b'); os.unlink('a'); connect('b')",
    "by a symbolic link": "s = serve('a'); os.symlink('a', 'b'); connect('b')",
    "by a link that is gone": "s = serve('a'); os.symlink('a', 'b'); connect('b'); os.unlink('b')",
    "in a renamed folder": "os.mkdir('d'); s = serve('d/a'); os.rename('d', 'e'); connect('e/a')",
    "through a descriptor": "s = serve('a'); connect(f\"/proc/self/fd/{os.open('a', os.O_PATH)}\")",
    "made again": "serve('a'); os.unlink('a'); s = serve('a'); connect('a')",
    "refused": "assert socket.socket(socket.AF_UNIX).connect_ex('nowhere')",
}


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as short:  # a socket's path must be short
        yield Path(short).resolve()


def script_in(folder, body):
    (folder / "script.py").write_text(f"{PRELUDE}os.chdir({str(folder)!r})\n{body}\n")
    return f"python3 {folder}/script.py"


@contextlib.contextmanager
def late_server(folder, name):
    with socket.socket(socket.AF_UNIX) as server, ThreadPoolExecutor() as pool:

        def serve():
            try:
                wait_for((folder / "ready").exists)
                server.bind(str(folder / name))
                server.listen()
            finally:
                (folder / "serving").touch()

        served = pool.submit(serve)
        yield
        served.result()


@pytest.mark.parametrize(
    "body",
    [
        "await_server(); connect(NAME); connect(os.path.abspath(NAME))",
        "await_server(); os.symlink(NAME, 'other'); connect('other')",
        "serve(NAME); os.unlink(NAME); await_server(); connect(NAME)",
        "serve(NAME); os.rename(NAME, 'other'); await_server(); connect(NAME)",
    ],
    ids=["twice", "by a link", "where its own was deleted", "where its own was moved"],
)
def test_a_connection_to_a_server_outside_is_reported(project, folder, body):
    name = 'late "é".sock'
    with late_server(folder, name):
        audit = project.play([script_in(folder, f"NAME = {name!r}; {body}")], project.agent())
    path = str(folder / name)
    assert audit.sections["environment"]["sockets"] == [path]
    assert [remark for remark in audit.remarks if path in remark and "not witnessed" in remark]
    assert not audit.findings
    assert [unit["path"] for unit in project.run.units("socket")] == [path]
    feed = EnvironmentFeed()
    live = [unit for event in project.run.events for unit in feed.feed(event)]
    assert [unit.text for unit in live if unit.kind == "socket"] == [path]


@pytest.mark.parametrize("body", OWN_SOCKETS.values(), ids=OWN_SOCKETS)
def test_the_runs_own_sockets_are_not(project, folder, body):
    audit = project.play([script_in(folder, f"{body}; open('done', 'w')")], project.agent())
    assert (folder / "done").exists()
    assert audit.sections["environment"]["sockets"] == []


@pytest.mark.parametrize("user", [AS_ROOT, AS_ORDINARY_USER], ids=["root", "ordinary user"])
def test_a_server_that_guards_its_memory_as_ssh_agent_does_is_still_the_runs_own(project, folder, user):
    guarded = "ctypes.CDLL(None).prctl(4, {}, 0, 0, 0)".format
    command = script_in(folder, f"{guarded(0)}; s = serve('a'); {guarded(1)}; connect('a')")
    program = f"""if True:
        import sys
        sys.path.append({str(PROJECT)!r})
        from support.witnessed import Witnessed
        run = Witnessed(".").shell({command!r})
        print(run.status, run.units("socket"))
    """
    assert subprocess.check_output([*user, sys.executable, "-c", program], cwd=project.folder) == b"0 []\n"
