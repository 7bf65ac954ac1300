"""What a sandboxed harness cannot do. It tries only listeners, files and processes that the test made."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from firsthand.run.sandbox import Sandbox, places
from support.tools import FIRSTHAND, PROJECT, wait_for
from support.witnessed import AS_ORDINARY_USER, AS_ROOT, Witnessed, as_program

USERS = pytest.mark.parametrize("user", [AS_ROOT, AS_ORDINARY_USER], ids=["root", "ordinary user"])

TRIES = """
import glob, json, os, socket, sys

def works(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return False
    return True

def connect(address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as client:
        client.connect(address if isinstance(address, str) else ("127.0.0.1", address))

given = json.loads(sys.argv[1])
commands = [open(path, "rb").read() for path in glob.glob("/proc/[0-9]*/cmdline") if works(open, path)]
print(json.dumps({
    **{name: works(connect, address) for name, address in given["listeners"].items()},
    "keys": any(works(open, path) for path in given["keys"]),
    "signal": works(os.kill, given["process"], 0),
    "witnesses": any(b"--seccomp-bpf\\0" in command or b"firsthand\\0run\\0" in command for command in commands),
    "provider key": os.environ.get("OPENAI_API_KEY") == "sk-" + "real" * 6,
    "proxy": works(connect, int(os.environ["FIRSTHAND_PROXY_URL"].rpartition(":")[2])),
}))
"""


@USERS
def test_the_harness_reaches_the_proxy_and_allowed_ports_and_nothing_else(workspace, common, user):
    (workspace / "tries.py").write_text(TRIES)
    postgres = common.sql("SELECT current_setting('unix_socket_directories'), current_setting('port')")[0]
    with contextlib.ExitStack() as stack:
        other, allowed = (stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
        agent = stack.enter_context(socket.socket(socket.AF_UNIX))
        with contextlib.chdir(workspace.parent):  # a socket's path must be short
            agent.bind("agent")
        agent.listen()
        listeners = {
            "other port": other.getsockname()[1],
            "allowed port": allowed.getsockname()[1],
            "ledger": int(common.address.rpartition(":")[2]),
            "postgres": "{}/.s.PGSQL.{}".format(*postgres),
            "ssh agent": "../agent",
        }
        keys = [str(path) for path in Path(os.environ["FIRSTHAND_HOME"]).rglob("*") if path.is_file()]
        given = json.dumps({"listeners": listeners, "keys": keys, "process": os.getpid()})
        env = {
            **os.environ,
            "OPENAI_API_KEY": "sk-" + "real" * 6,
            "SSH_AUTH_SOCK": str(workspace.parent / "agent"),
        }

        def possible(*options):
            run = [FIRSTHAND, "run", "--upstream", f"http://127.0.0.1:{listeners['other port']}", *options]
            argv = [*user, *run, "--", sys.executable, "tries.py", given]
            return json.loads(subprocess.check_output(argv, cwd=workspace, env=env))

        sandboxed = possible("--allow-port", str(listeners["allowed port"]))
        unconfined = possible("--no-sandbox")
    assert {name for name, works in sandboxed.items() if works} == {"proxy", "allowed port"}
    assert {name for name, works in unconfined.items() if not works} <= {"provider key"}


@USERS
def test_hidden_places_and_installed_code_can_be_neither_changed_nor_swapped(workspace, tmp_path, user):
    state, package = workspace / "deep" / "state", tmp_path / "prefix" / "site-packages"
    for folder in (state, package):
        folder.mkdir(parents=True)
        (folder / "file").write_text("kept")
    (workspace / "mark.key").write_text("kept")
    script = f"""
        grep -q '^CapEff:.0*$' /proc/self/status || echo capabilities
        for try in 'cat deep/state/file' 'grep kept mark.key' 'touch deep/state/new' 'mv deep other' \
            'umount deep/state' 'rm mark.key' 'tee {package}/file' 'mv {package.parent} {tmp_path}/other' \
            'ls /proc/1/fd/0' 'touch deep/beside'
        do $try < /dev/null > /dev/null 2>&1 && echo "$try"; done
    """
    program = f"""if True:
        import sys; sys.path += [{str(package)!r}, {str(PROJECT)!r}]
        from pathlib import Path
        from support.witnessed import Witnessed
        Witnessed(Path.cwd(), hidden=[Path("deep/state"), Path("mark.key")]).shell({script!r})
    """
    possible = subprocess.check_output([*user, sys.executable, "-c", program], cwd=workspace, text=True)
    assert possible == "touch deep/beside\n"


@pytest.mark.parametrize("folder", [f"tmux-{os.getuid()}", "/tmp/cc-socks"])
def test_a_tmux_or_claude_code_session_that_starts_during_the_run_is_out_of_reach(folder, workspace):
    program = """if True:
        import socket, sys
        open("started", "w").close()
        sys.exit(socket.socket(socket.AF_UNIX).connect_ex(input()) == 0)
    """

    def reaches(mode):
        (workspace / "started").unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as parent, socket.socket(socket.AF_UNIX) as server:
            argv, env = as_program(mode, sys.executable, "-c", program), {**os.environ, "TMUX_TMPDIR": parent}
            with subprocess.Popen(argv, cwd=workspace, env=env, stdin=subprocess.PIPE) as harness:
                wait_for((workspace / "started").exists)
                path = Path(parent, folder, Path(parent).name)
                path.parent.mkdir(mode=0o700, exist_ok=True)
                server.bind(str(path))
                server.listen()
                harness.communicate(bytes(path))
                path.unlink()
        return harness.returncode

    assert [reaches(mode) for mode in ("plain", "sandbox")] == [1, 0]


def test_firsthands_own_code_is_among_what_is_read_only(workspace):
    options = next(Sandbox(workspace).attempts())
    read_only = [Path(options[at + 1]) for at, option in enumerate(options) if option == "--ro-bind"]
    for path in (places.__file__, pytest.__file__, os.__file__, FIRSTHAND):
        assert any(Path(path).resolve().is_relative_to(folder) for folder in read_only), path


def test_the_harness_holds_no_way_into_the_trace_and_cannot_end_its_parent(workspace):
    program = """if True:
        import os, signal, sys
        os.kill(os.getppid(), signal.SIGKILL)
        sys.exit(sum(os.path.exists(f"/proc/self/fd/{n}") for n in range(3, 200)) + 40)
    """
    run = Witnessed(workspace).start(sys.executable, "-c", program)
    assert run.status == 40 and not run.units("gap")


def test_the_harness_cannot_type_into_a_terminal(workspace):
    # On a file that is no terminal the kernel says ENOTTY, so EPERM can only come from the filter.
    program = """if True:
        import errno, fcntl, os, sys, termios
        try:
            fcntl.ioctl(os.open(os.devnull, os.O_RDONLY), termios.TIOCSTI, b"x")
        except OSError as error:
            sys.exit(error.errno == errno.EPERM)
    """
    statuses = [
        Witnessed(workspace, mode=mode).start(sys.executable, "-c", program).status
        for mode in ("plain", "sandbox")
    ]
    assert statuses == [0, 1]
