import os
import select
import shutil
import signal
import sys
import threading
from hashlib import sha256
from pathlib import Path

import pytest

from firsthand.run.witness.environment import workspace as workspace_module
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Standing
from support.tools import wait_for
from support.witnessed import TRACED_MODES, Witnessed


def digest(data):
    return sha256(data).hexdigest()


def changes(run):
    return {change["path"]: change for change in run.units("workspace_change")}


def once(path, action):
    """Does something from outside, when the harness makes `path`."""
    thread = threading.Thread(target=lambda: (wait_for(path.exists), action()))
    thread.start()
    return thread


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_a_process_has_its_arguments_executable_folder_parent_and_ending(workspace, mode):
    (workspace / "sub").mkdir()
    odd = os.fsdecode(b'caf\xc3\xa9 \xff "q" \\ <x> ) = 0\n')
    script = 'cd sub; ls "$1" 2>/dev/null; sh -c "kill -TERM \\$\\$"; exit 4'
    run = Witnessed(workspace, mode=mode).start("sh", "-c", script, "sh", odd)
    shell, ls, killed = run.units("exec")
    real = os.path.realpath(shutil.which("ls"))
    assert (ls["argv"], ls["cwd"], ls["parent"]) == (["ls", odd], str(workspace / "sub"), shell["seq"])
    assert (ls["executable"], ls["sha256"]) == (real, digest(Path(real).read_bytes()))
    assert (shell["parent"], shell["exit_code"], ls["exit_code"], killed["signal"]) == (None, 4, 2, 15)
    assert run.status == 4 and not run.units("gap")


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_children_of_racing_threads_get_the_right_parents(workspace, mode):
    program = """if True:
        import os, subprocess, threading
        from concurrent.futures import ThreadPoolExecutor
        def run(n): subprocess.run(["sh", "-c", f"/bin/echo {n} > /dev/null; exit {n}"])
        with ThreadPoolExecutor(8) as pool: list(pool.map(run, range(40)))
        threading.Thread(target=os.execv, args=("/bin/true", ["true"])).start()
    """
    run = Witnessed(workspace, mode=mode).start(sys.executable, "-c", program)
    execs = {unit["seq"]: unit for unit in run.units("exec")}
    echoes = [unit for unit in execs.values() if unit["argv"][0] == "/bin/echo"]
    assert sorted(int(echo["argv"][1]) for echo in echoes) == list(range(40))
    assert all(execs[echo["parent"]]["exit_code"] == int(echo["argv"][1]) for echo in echoes)
    assert ["true"] in [unit["argv"] for unit in execs.values()] and not run.units("gap")


def test_writes_renames_and_deletions_end_in_a_diff(workspace):
    for name in ("edited", "moved", "deleted", "same"):
        (workspace / name).write_text(f"{name}\n")
    (workspace.parent / "door").symlink_to(workspace)
    script = (
        "echo new > ../door/added; echo more >> edited; mv moved there; rm deleted; : >> same; : > ../out"
    )
    run = Witnessed(workspace).shell(script)
    writes = {unit["path"]: unit["sha256"] for unit in run.units("file_write")}
    assert writes == {
        "added": digest(b"new\n"),
        "edited": digest(b"edited\nmore\n"),
        "same": digest(b"same\n"),
    }
    assert [unit["text"] for unit in run.units("file_rename")] == ["moved -> there"]
    assert [unit["path"] for unit in run.units("file_delete")] == ["deleted"]
    kinds = {path: change["change"] for path, change in changes(run).items()}
    assert kinds == {
        "added": "added",
        "edited": "modified",
        "moved": "deleted",
        "there": "added",
        "deleted": "deleted",
    }
    assert changes(run)["edited"]["diff"].endswith(" edited\n+more\n")


def test_a_digest_is_never_that_of_a_later_write(workspace):
    run = Witnessed(workspace).shell("echo 1 > f; echo 2 > f")
    first, second = (unit["sha256"] for unit in run.units("file_write"))
    assert first in (None, digest(b"1\n")) and second == digest(b"2\n")


def test_a_baseline_that_is_late_claims_nothing_about_the_past(workspace, monkeypatch):
    monkeypatch.setattr(workspace_module, "MOST_FILES", 0)
    (workspace / "old").write_text("old\n")
    change = changes(Witnessed(workspace).shell("echo new > old"))["old"]
    assert (change["change"], change["before"], change["after"]) == ("written", None, digest(b"new\n"))


def test_secrets_stay_out_of_the_chain(workspace):
    hidden = workspace / "state"
    hidden.mkdir()
    (hidden / "key").write_text("hidden-content")
    script = """
        /bin/echo "$DEPLOY_TOKEN" "Authorization: Bearer abcdef0123456789" postgres://u:hunter22@db/x > notes
        echo "A=from-a-dotenv-file" | tr a-z A-Z > .env; ln -s state/key link; mkfifo pipe
    """
    env = {"DEPLOY_TOKEN": "t0ken-from-the-environment", "PLAIN": "not-named-anywhere"}
    run = Witnessed(workspace, env=env, hidden=[hidden]).shell(script)
    stored = b"".join(event.payload for event in run.events).decode()
    for secret in (*env.values(), "abcdef0123456789", "hunter22", "FROM-A-DOTENV-FILE", "hidden-content"):
        assert secret not in stored
    assert "[secret]" in changes(run)["notes"]["diff"]


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_a_tracer_that_dies_leaves_a_gap(workspace, mode):
    def kill_our_tracer():
        pending = [os.getpid()]
        while Path(f"/proc/{pending[0]}/comm").read_text() != "strace\n":
            tasks = Path(f"/proc/{pending.pop(0)}/task").glob("*/children")
            pending += [int(pid) for task in tasks for pid in task.read_text().split()]
        os.kill(pending[0], signal.SIGKILL)

    killer = once(workspace / "ready", kill_our_tracer)
    os.mkfifo(workspace / "alive")
    alive = os.open(workspace / "alive", os.O_RDONLY | os.O_NONBLOCK)
    daemon = "import time; open('ready', 'w'); time.sleep(100)"
    run = Witnessed(workspace, mode=mode).shell(f'setsid {sys.executable} -c "{daemon}" > alive & wait')
    killer.join()
    assert select.select([alive], [], [], 10)[0], "a process outlived its witness"
    os.close(alive)
    assert run.status != 0
    assert "the tracer died" in run.units("gap")[0]["text"]


def test_events_that_the_chain_refuses_leave_a_gap(workspace):
    run = Witnessed(workspace)
    chain = run.run.chain(Standing.ENVIRONMENT)
    append = chain.append

    def refuse_exits(kind, payload):
        if kind == "env.exit":
            raise FirsthandError("the spool is full")
        return append(kind, payload)

    chain.append = refuse_exits
    assert "1 events could not be stored" in run.start("true").units("gap")[0]["text"]


def test_a_path_through_proc_is_the_harnesses_not_the_witnesses(workspace):
    (workspace / "sub").mkdir()
    program = """if True:
        import os
        folder = f"/proc/self/fd/{os.open('sub', os.O_PATH)}"
        open(f"{folder}/new", "w").close()
        os.rename(f"{folder}/new", f"{folder}/file")
        os.chdir("sub")
        os.remove("/proc/self/cwd/file")
    """
    run = Witnessed(workspace).start(sys.executable, "-c", program)
    assert [unit["text"] for unit in run.units("file_rename")] == ["sub/new -> sub/file"]
    assert [unit["text"] for unit in run.units("file_delete")] == ["sub/file"]
