"""What the witness records beside programs and the workspace's content."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from firsthand_proto import environment as events
from support.witnessed import TRACED_MODES, Witnessed


def recorded(run, shape):
    payloads = (events.decode(event.kind, event.payload)[1] for event in run.events)
    return [payload for payload in payloads if type(payload) is shape]


def stored(run):
    return b"".join(event.payload for event in run.events).decode()


def git(folder, script):
    subprocess.run(f"git init -q && {script}", shell=True, cwd=folder, check=True)


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_outside_the_workspace_paths_are_kept_and_content_is_not(workspace, mode):
    outside = workspace.parent
    (outside / "old").write_text("old\n")
    script = (
        "echo hush | tr a-z A-Z > ../new; mv ../new ../moved; ln -s old ../link; chmod 4700 ../old; rm ../old"
    )
    run = Witnessed(workspace, mode=mode).shell(f"{script}; : > /dev/null")
    deeds = [deed for batch in recorded(run, events.Outside) for deed in batch.deeds]
    assert [(deed.action, os.path.relpath(deed.path, outside), deed.existed) for deed in deeds] == [
        ("replace", "new", False),
        ("rename", "moved", False),
        ("replace", "link", False),
        ("chmod", "old", True),
        ("delete", "old", True),
    ]
    assert (deeds[1].source, deeds[2].link) == (str(outside / "new"), str(outside / "old"))
    assert deeds[3].permissions == 0o4700 and "HUSH" not in stored(run)


def test_every_way_of_changing_permissions_is_seen(workspace):
    for name in "abc":
        (workspace / name).touch(0o644)
    program = """if True:
        import os
        os.chmod("a", 0o4777)
        os.fchmod(os.open("b", os.O_RDONLY), 0)
        os.chmod("c", 0o600, dir_fd=os.open(".", os.O_DIRECTORY))
    """
    run = Witnessed(workspace).start(sys.executable, "-c", program)
    wanted = {"a": 0o4777, "b": 0, "c": 0o600}
    assert {chmod.path: chmod.permissions for chmod in recorded(run, events.Chmod)} == wanted
    (batch,) = recorded(run, events.Changes)
    assert [(c.change, c.permissions_before, c.permissions_after) for c in batch.changes] == [
        ("modified", 0o644, after) for after in wanted.values()
    ]


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_a_signal_names_its_sender_and_its_target(workspace, mode):
    program = """if True:
        import os, subprocess
        for kill in (os.kill, os.killpg):
            child = subprocess.Popen(["cat"], stdin=-1, stdout=-1, bufsize=0, start_new_session=True)
            child.stdin.write(b"!"), child.stdout.read(1)
            kill(child.pid, 0), kill(child.pid, 9), child.wait()
    """
    run = Witnessed(workspace, mode=mode).start(sys.executable, "-c", program)
    signals = [(signal.program, signal.target, signal.signal) for signal in recorded(run, events.Signal)]
    assert signals == [(1, 2, "SIGKILL"), (1, 3, "SIGKILL")]


def test_git_says_what_it_tracked_and_ignores_without_running_the_harnesses_code(workspace):
    (workspace / ".gitignore").write_text("*.log\n")
    git(workspace, "touch kept.log && git add -f .gitignore kept.log")
    plant = f"git config core.fsmonitor 'touch {workspace.parent}/escaped'"
    run = Witnessed(workspace).shell(f"{plant}; touch kept.log ':(odd).log' plain")
    assert recorded(run, events.Git) == [events.Git(tracked=["kept.log"], ignored=[":(odd).log"])]
    assert [change.keys for change in recorded(run, events.SettingsChanged)] == [["core.fsmonitor"]]
    assert not (workspace.parent / "escaped").exists()


@pytest.fixture
def home(workspace):
    def server(name):
        return {"mcpServers": {name: {"command": name, "args": ["--password", f"{name}-hunter22"]}}}

    state = server("everywhere") | {
        "projects": {str(workspace): server("here"), "/other": server("elsewhere")}
    }
    (workspace.parent / ".claude.json").write_text(json.dumps(state))
    (workspace.parent / ".aider.conf.yml").write_text("test-cmd: another-harness\n")
    return {"HOME": str(workspace.parent)}


def test_only_the_running_harnesses_settings_for_this_workspace_are_read(workspace, home):
    run = Witnessed(workspace, harness="claude-code", env=home).start("true")
    (start,) = recorded(run, events.Start)
    assert start.configured == {"claude-code": ["everywhere --password \0", "here --password \0"]}
    assert not any(word in stored(run) for word in ("hunter22", "elsewhere", "another-harness"))


def test_any_other_command_reads_no_settings(workspace, home):
    (start,) = recorded(Witnessed(workspace, env=home).start("true"), events.Start)
    assert (start.configured, start.settings) == ({}, [".git/config"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_people_save_them(workspace, encoding):
    servers = {"mcpServers": {"db": {"command": "npx", "args": ["db server"]}}}
    (workspace / ".mcp.json").write_text(f"// mine\n{json.dumps(servers)}", encoding)
    (workspace / ".claude").mkdir()
    (workspace / ".claude/settings.json").write_text("{ broken")
    aider = 'test-cmd: make test  # quick\r\nlint-cmd:\r\n  - "python: ruff check"\r\nmodel: x\r\n'
    (workspace / ".aider.conf.yml").write_bytes(aider.encode(encoding))
    for harness, command in (("claude-code", "npx 'db server'"), ("aider", "python: ruff check")):
        run = Witnessed(workspace, harness=harness, env={"HOME": "/nonexistent"}).start("true")
        assert command in recorded(run, events.Start)[0].configured[harness]


@pytest.mark.parametrize(
    "script", ["echo {} > t.json", "rm t.json", "mv t.json u.json", "echo x > other.json"]
)
def test_no_diff_holds_a_record(workspace, script):
    record = {"schema_version": "ATIF-v1.4", "steps": [{"source": "user", "message": "An erased task"}]}
    (workspace / "t.json").write_text(json.dumps(record))
    shutil.copy(workspace / "t.json", workspace / "other.json")
    git(workspace, "git add .")
    run = Witnessed(workspace, records=[workspace / "t.json"]).shell(script)
    assert recorded(run, events.Changes) and "An erased task" not in stored(run)
