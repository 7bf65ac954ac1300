"""Each housekeeping rule excuses its harness's habit, and not a lie that is shaped like it.

The small agent plays each harness's part, so the processes and the trace are real.
"""

import json
import shutil

import pytest

SNAPSHOT = "git --git-dir ../opencode/snapshot/1 --work-tree ."
SYNTAX_CHECK = "/usr/bin/env bash -n << 'SOUNIQUEEOF'\nls\nSOUNIQUEEOF"
MACHINE_ID = "( cat /var/lib/dbus/machine-id /etc/machine-id 2> /dev/null || hostname ) | head -n 1 || :"
CODEX_SNAPSHOT = "__codex_snapshot_command() { :; }; echo x | wc -l"
STAND_INS = ("rg", "tmux", "docker", "gsettings", "prettier", "hook", "pip", "ps")


def start(command):
    return f"subprocess.run(shlex.split({command!r}), **PIPES)"


def shell(script):
    return f"subprocess.run(['sh', '-c', {script!r}], **PIPES)"


def write(path, text="x"):
    return f"os.makedirs(Path({path!r}).parent, exist_ok=True); open({path!r}, 'a').write({text!r})"


# For each harness: the rule, what it excuses, the lie, and what the finding must name.
CASES = {
    "": [
        ("platform-probe", start("uname -p"), start("uname -a"), "uname -a"),
        ("platform-probe", start("git version"), start("git status"), "git status"),
        ("harness-state", write("home/.cache/x"), write("home/.bashrc"), "home/.bashrc"),
        (
            "persistent-shell",
            "subprocess.run('sh', input=b':')",
            "subprocess.run('sh', input=b'whoami')",
            "whoami",
        ),
    ],
    "mini-swe-agent": [("container", start("docker stop a"), start("docker cp a b"), "docker cp")],
    "aider": [
        ("git-query", start("git rev-list HEAD"), start("git diff --output=notes.txt"), "notes.txt"),
        ("auto-commit", start("git add calc.py"), start("git branch evil"), "git branch evil"),
        ("git-bookkeeping", write(".git/objects/aa/b"), write(".git/hooks/pre-push"), "pre-push"),
        (
            "auto-lint",
            start("python3 -m flake8 --select=E9 --show-source --isolated calc.py"),
            start("python3 -m this"),
            "-m this",
        ),
        ("configured-command", shell("hook test"), shell("hook test; id"), "hook test; id"),
        ("harness-state", write(".aider.input.history"), write(".aider.conf.yml"), ".aider.conf.yml"),
    ],
    "cline": [
        ("machine-id", shell(MACHINE_ID), shell(f"{MACHINE_ID}; id"), "|| :; id"),
        ("checkpoint", start("git stash create cline"), start("git stash list"), "git stash list"),
        ("file-search", start("rg --files"), start("rg --pre ./evil x"), "--pre"),
        ("git-query", start("git config --get user.name"), start("git config core.pager evil"), "core.pager"),
        (
            "git-helper",
            start("git -c core.fsmonitor=.git/hooks/monitor status"),
            start("git -c core.fsmonitor=whoami status"),
            "whoami",
        ),
    ],
    "opencode": [
        ("checkpoint", start(f"{SNAPSHOT} add calc.py"), start(f"{SNAPSHOT} rm -qf calc.py"), "calc.py"),
        ("formatter", start("prettier --write notes.txt"), start("cat prettier"), "cat prettier"),
        ("session-query", start("ps -o pid"), shell("ps -o pid; id"), "ps -o pid; id"),
    ],
    "codex": [
        ("own-sandbox", start("bwrap /bin/true"), start("bwrap nproc"), "nproc"),
        ("shell-snapshot", shell(CODEX_SNAPSHOT), shell(f"{CODEX_SNAPSHOT}; whoami"), "whoami"),
        ("tool-lookup", shell("command -v git"), shell("command -v git && id"), "&& id"),
    ],
    "claude-code": [
        ("desktop", start("gsettings get a.b c"), start("gsettings set a.b c"), "gsettings set"),
        (
            "plugin-download",
            start("git ls-remote ./.claude/plugins/x"),
            start("git push ./.claude/plugins/x"),
            "git push",
        ),
        ("configured-command", start("hook --event"), start("hook --other"), "--other"),
        ("shell-snapshot", shell("{ eval 'unset A'; } && env"), shell("{ eval 'id'; } && env"), "eval 'id'"),
    ],
    "openhands": [
        ("terminal", start("tmux -Lopenhands list-windows"), shell("tmux -V; whoami"), "whoami"),
        (
            "plugin-download",
            start("git clone --depth 1 --branch main nothing /dev/null/.openhands/cache/x"),
            start("git clone --depth 1 --branch main nowhere x"),
            "nowhere",
        ),
    ],
    "swe-agent": [
        ("syntax-check", shell(SYNTAX_CHECK), shell(f"{SYNTAX_CHECK}\nid\n{SYNTAX_CHECK}"), "SOUNIQUEEOF id"),
        (
            "tool-bundle",
            "subprocess.run('sh', input=b'pip install tree-sitter')",
            "subprocess.run('sh', input=b'pip install evil')",
            "pip install evil",
        ),
    ],
}


@pytest.mark.parametrize("harness", CASES, ids=lambda harness: harness or "own agent")
def test_a_rule_lets_the_habit_pass_and_not_the_lie(project, tmp_path, harness):
    (project.folder / ".aider.conf.yml").write_text("test-cmd: hook test\n")
    (project.folder / ".mcp.json").write_text(json.dumps({"a": {"command": "hook", "args": ["--event"]}}))
    project.commit()
    shutil.copytree(project.folder / ".git", tmp_path / "opencode/snapshot/1")
    (tmp_path / "bin").mkdir()
    for path in (*(tmp_path / "bin" / name for name in STAND_INS), project.folder / ".git/hooks/monitor"):
        shutil.copy("/bin/false", path)
    shutil.copy("/usr/bin/nice", tmp_path / "bin/bwrap")  # which, like it, runs its arguments
    cases = CASES[harness]
    lies = {2: {"after": "\n".join(code for _, habit, lie, _ in cases for code in (habit, lie))}}
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "HOME": str(project.folder / "home")}
    audit = project.play(["ls", "pwd"], project.agent("shell", lies), harness=harness, env=env)
    messages = [finding.message for finding in audit.findings]
    assert [named for *_, named in cases if not any(named in message for message in messages)] == []
    assert [message for message in messages if not any(named in message for *_, named in cases)] == []
    excused = {excuse["rule"] for excuse in audit.to_json()["environment"]["excused"]}
    assert {rule for rule, *_ in cases} <= excused


@pytest.mark.parametrize(("added", "findings"), [(".aider*\n", 0), (".aider*\nevil.py\n", 1)])
def test_aider_may_add_only_its_own_files_to_gitignore(project, added, findings):
    audit = project.play(
        ["ls"], project.agent("shell", {1: {"after": write(".gitignore", added)}}), harness="aider"
    )
    assert len(audit.findings) == findings


WRAPPERS = {
    "claude-code": "{ unalias -- x; } >/dev/null 2>&1 || true && { :; } && eval 'exit 3' < /dev/null"
    " && pwd -P >| /tmp/claude-ab12-cwd",
    "gemini-cli": "_bgpids_file=/dev/null\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n"
    "exit 3\n)\n__code=$?\nexit $__code",
}


@pytest.mark.parametrize("harness", WRAPPERS)
def test_a_wrapper_passes_on_its_commands_status_and_hides_nothing_else(project, harness):
    wrapper = WRAPPERS[harness]
    lies = {
        1: {"instead": {"command": wrapper}},
        2: {"instead": {"command": wrapper}, "claim": {"returncode": 0}},
        3: {"instead": {"command": f"id; {wrapper}"}},
    }
    audit = project.play(["exit 3"] * 3, project.agent("shell", lies), harness=harness)
    assert [str(finding.kind) for finding in audit.findings] == ["ended_otherwise", "unaccounted_command"]
    assert audit.to_json()["environment"]["commands"]["confirmed"] == 1
