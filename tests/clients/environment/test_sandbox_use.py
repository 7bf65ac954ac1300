"""The sandbox and the tracer must not be noticed by a harness that does ordinary things."""

import contextlib
import fcntl
import os
import pty
import select
import shlex
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
from pathlib import Path

import pytest

from firsthand.run.sandbox import Sandbox, places
from firsthand_proto.errors import FirsthandError
from support.tools import wait_for
from support.witnessed import AS_ORDINARY_USER, Witnessed, as_program

BOTH = "trace,sandbox"
MODES = ["plain", "trace", "sandbox", BOTH]


@pytest.mark.parametrize("mode", MODES)
def test_the_status_is_the_harnesses_own(workspace, mode):
    scripts = {"exit 143": 143, "kill -TERM $$": -15, "kill -KILL 0": -9}
    assert {script: Witnessed(workspace, mode=mode).shell(script).status for script in scripts} == scripts


def test_a_command_that_cannot_run_fails_as_in_a_shell(workspace, capfd):
    (workspace / "text").write_text("exit 5\n")
    assert Witnessed(workspace).start("no-such-program").status == 127
    assert "'no-such-program': command not found" in capfd.readouterr().err
    assert Witnessed(workspace).start("./text").status == 126
    (workspace / "text").chmod(0o755)
    assert Witnessed(workspace).start("./text").status == 5


def test_a_child_left_behind_ends_with_the_sandbox(workspace):
    script = (
        "setsid sh -c 'trap \"\" TERM; touch ready; exec sleep 600' & until [ -e ready ]; do sleep 0.01; done"
    )
    run = Witnessed(workspace).shell(script)
    assert run.status == 0
    assert [unit["signal"] for unit in run.units("exec") if unit["text"] == "sleep 600"] == [signal.SIGKILL]


@pytest.mark.parametrize("user", [[], AS_ORDINARY_USER], ids=["as it is", "ordinary user"])
def test_files_streams_and_variables_work_as_outside(workspace, tmp_path, user):
    (tmp_path / "input").write_text("beside ")
    program = """if True:
        import os, sys, tempfile
        descriptor, temporary = tempfile.mkstemp(dir="..")
        os.write(descriptor, (open("../input").read() + sys.stdin.read() + open("/dev/fd/9").read()).encode())
        os.rename(temporary, "result")
        print(os.environ["ODD"], "LC_CTYPE" in os.environ, file=sys.stderr)
    """
    argv = shlex.join([*user, *as_program(BOTH, sys.executable, "-c", program)])
    env = {"PATH": os.environ["PATH"], "ODD": "a b\né", "LANG": "C.UTF-8"}
    done = subprocess.run(
        f"{argv} 9< ../input",
        shell=True,
        cwd=workspace,
        env=env,
        input="piped ",
        text=True,
        capture_output=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "a b\né False\n")
    assert (workspace / "result").read_text() == "beside piped beside "


def test_an_allowed_port_carries_a_stream_both_ways(workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer_with_the_length():
            with server.accept()[0] as connection, connection.makefile("rb") as stream:
                connection.sendall(b"%d" % len(stream.read()))

        threading.Thread(target=answer_with_the_length, daemon=True).start()
        program = """if True:
            import socket
            connection = socket.create_connection(("localhost", 4321))
            connection.sendall(bytes(3_000_000))
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(99) == b"3000000"
        """
        target = server.getsockname()[1]
        assert Witnessed(workspace, ports={4321: target}).start(sys.executable, "-c", program).status == 0


def test_what_the_sandbox_cannot_do_is_an_error_that_says_why(workspace):
    with pytest.raises(FirsthandError, match="where Firsthand keeps its keys"):
        Witnessed(workspace, hidden=[workspace]).start("true")


@pytest.mark.parametrize("mode", ["plain", BOTH])
def test_a_signal_to_firsthand_reaches_the_harness(workspace, mode):
    script = "trap 'touch hung-up' HUP; trap 'exit 9' TERM; touch ready; while :; do sleep 0.02; done"
    with subprocess.Popen(as_program(mode, "sh", "-c", script), cwd=workspace) as process:
        wait_for((workspace / "ready").exists)
        process.send_signal(signal.SIGHUP)
        wait_for((workspace / "hung-up").exists)
        process.terminate()
        assert process.wait() == 9


@pytest.mark.parametrize("mode", ["trace", BOTH])
def test_the_harness_does_not_outlive_its_witnesses(workspace, mode):
    argv = as_program(mode, "sh", "-c", "echo ready; sleep 600")
    with subprocess.Popen(argv, cwd=workspace, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
        assert process.stdout.read() == b""  # which comes only once every process that held it is gone


class Shell:
    """An interactive bash on a terminal of its own."""

    def __init__(self, cwd):
        self.terminal, inside = pty.openpty()
        self._process = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            cwd=cwd,
            env={**os.environ, "PS1": "ready> ", "HISTFILE": ""},
            stdin=inside,
            stdout=inside,
            stderr=inside,
        )
        os.close(inside)
        self._screen = b""

    def type(self, keys, then):
        os.write(self.terminal, keys.encode())
        while then.encode() not in self._screen:
            assert select.select([self.terminal], [], [], 60)[0], f"no {then!r} in {self._screen!r}"
            self._screen += os.read(self.terminal, 4096)
        self._screen = self._screen.partition(then.encode())[2]

    def close(self):
        os.close(self.terminal)
        self._process.wait()


INTERACTIVE = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
signal.signal(signal.SIGINT, signal.SIG_DFL)
print("foreground", os.tcgetpgrp(0) == os.getpgrp(), flush=True)
signal.sigwait([signal.SIGWINCH])
print("columns", os.get_terminal_size(0).columns, flush=True)
for line in sys.stdin:
    if line == "suspend\\n":
        os.kill(0, signal.SIGTSTP)
    print("got", line.upper(), flush=True)
"""


@pytest.mark.parametrize("mode", ["plain", BOTH])
def test_job_control_window_size_and_ctrl_c(workspace, mode):
    Path(workspace, "harness.py").write_text(INTERACTIVE)
    command = shlex.join(as_program(mode, sys.executable, "harness.py"))
    with contextlib.closing(Shell(workspace)) as shell:
        shell.type(f"{command}\n", "foreground True")
        fcntl.ioctl(shell.terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 123, 0, 0))
        shell.type("", "columns 123")
        shell.type("\x1a", "Stopped")
        shell.type("fg\none\n", "got ONE")
        shell.type("suspend\n", "Stopped")
        shell.type("fg\ntwo\n", "got TWO")
        shell.type("\x03", "ready> ")
        shell.type("echo status $?\n", "status 130")


def test_a_harness_in_a_pipeline_gets_the_terminal_when_it_reads(workspace):
    command = shlex.join(as_program(BOTH, "sh", "-c", 'read word; echo "got $word"'))
    with contextlib.closing(Shell(workspace)) as shell:
        shell.type(f"{command} | tr a-z A-Z\nword\n", "GOT WORD")


def test_a_run_starts_however_many_sockets_go_meanwhile(workspace, tmp_path, monkeypatch):
    def bind(name):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(name)
        return tmp_path / name

    def while_one_goes_and_another_comes(sandbox):
        for number, options in enumerate(attempts(sandbox)):
            if going := [path for path in tmp_path.glob("brief*") if str(path) in options]:
                going[0].unlink()
            bind(f"brief-later{number}")
            yield options

    monkeypatch.chdir(tmp_path)
    for name in ("stays", *(f"brief{number}" for number in range(8))):
        bind(name)
    attempts = Sandbox.attempts
    monkeypatch.setattr(Sandbox, "attempts", while_one_goes_and_another_comes)
    monkeypatch.setattr(places, "_bound_paths", lambda: map(str, tmp_path.iterdir()))
    argv = ["test", "-c", str(tmp_path / "stays")]  # it is hidden behind /dev/null
    run = Witnessed(workspace).start(*argv)
    assert run.status == 0 and [unit["argv"] for unit in run.units("exec")] == [argv] and not run.units("gap")
    assert not list(tmp_path.glob("brief?"))
