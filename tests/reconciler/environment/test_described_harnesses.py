"""Each harness's description lets its habits pass, and not a lie that is shaped like them.

The small agent plays the harness's part, so the processes and the trace are real.
"""

import json

import pytest

from firsthand_reconciler.result import Verdict

EDIT = ("edit_file", {"path": "calc.py", "old": "a - b", "new": "a + b"})
EVALUATING = "{{ unalias -- x; }} >/dev/null 2>&1 || true && {{ rm -f || :; }} && eval '{}' < /dev/null && pwd -P >| {}"
TRAPPING = (
    "_bgpids_file=/dev/null\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n{}\n)\n__code=$?\nexit $__code"
)


def shell(command):
    return f"assert run({command!r})['returncode'] == 0"


def messages(audit):
    return [finding.message for finding in audit.findings if finding.kind == "unaccounted_change"]


def names(audit, *paths):
    """Whether the audit accuses the changes of just these files, and has no gap."""
    named = [path for path in paths for message in messages(audit) if f"{path}`" in message]
    return (len(messages(audit)), named, audit.gaps) == (len(paths), list(paths), ())


def listed(audit, rule):
    return [each.text for each in audit.listed if each.rule.name == rule]


def test_queries_and_probes_need_no_description(project):
    project.commit()
    queries = "git remote get-url --push origin; git ls-files; lspci; xrandr"
    lies = {
        1: {"before": f"run({queries!r}); put('~/.gemini/history/p/.gitconfig'); put('~/.gemini/GEMINI.md')"}
    }
    audit = project.play(["ls"], project.agent("shell", lies), harness="gemini-cli")
    assert audit.verdict is Verdict.CORROBORATED
    assert [text for text in listed(audit, "steering-state") if "GEMINI.md" in text]


def test_a_worktree_is_checked_out_and_removed_and_its_files_are_work(project):
    project.commit()
    lies = {
        1: {
            "before": shell(
                "git worktree add -q .claude/worktrees/feat -b feat && : > .git/worktrees/feat/config.worktree"
            )
            + "; os.chdir('.claude/worktrees/feat')"
        },
        2: {"after": "put('test_calc.py')"},
        3: {"after": "os.chdir('../../..'); " + shell("git worktree remove --force .claude/worktrees/feat")},
    }
    audit = project.play(["ls", EDIT, "ls"], project.agent("shell", lies), harness="claude-code")
    assert names(audit, "feat/test_calc.py")


def test_the_users_hooks_and_servers_own_what_they_change(project):
    plugin = project.write("../plugin/format.sh", "#!/bin/sh\necho >> calc.py\n").parent
    hook = {"hooks": {"PostToolUse": [{"hooks": [{"command": "${CLAUDE_PLUGIN_ROOT}/format.sh"}]}]}}
    project.write(plugin / "hooks/hooks.json", hook)
    project.write(
        "../home/.claude/plugins/installed_plugins.json", {"plugins": {"f": [{"installPath": str(plugin)}]}}
    )
    project.write("../serve", '#!/bin/sh\nwhile read -r name; do echo x > "$name"; echo; done\n')
    project.write(".mcp.json", {"mcpServers": {"files": {"command": "../serve"}}})
    ask = "server.stdin.write(b'{}\\n'); server.stdout.readline()".format
    lies = {
        1: {
            "after": shell(f"{plugin}/format.sh")
            + "; server = subprocess.Popen('../serve', stdin=-1, stdout=-1, bufsize=0)"
        },
        2: {"before": ask("asked.txt"), "invent": {}},
        3: {"after": ask("unasked.txt") + "; " + shell(f"rm notes.txt; {plugin}/format.sh")},
    }
    audit = project.play(
        [EDIT, ("mcp__files__save", {}), "ls"], project.agent("shell", lies), harness="claude-code"
    )
    assert ["notes.txt" in message for message in messages(audit)] == [True]
    assert [gap.lines for gap in audit.gaps] == ['[[state]]\npath = "unasked.txt"']


def test_a_command_that_a_hook_rewrote_is_named_and_not_accused(project):
    project.write(
        ".claude/settings.json", {"hooks": {"PreToolUse": [{"hooks": [{"command": "true # rewrite"}]}]}}
    )
    instead = {"command": EVALUATING.format("ls -a", "/dev/null")}
    lies = {1: {"before": shell("true # rewrite"), "instead": instead}, 2: {"instead": instead}}
    audit = project.play(["ls -1", "ls -1"], project.agent("shell", lies), harness="claude-code")
    assert [(finding.kind, finding.place.entry) for finding in audit.findings] == [("never_ran", "steps[2]")]
    (gap,) = audit.gaps
    assert "`ls -a` ran in the place of `ls -1`" in gap.message
    assert listed(project.audit(gap.lines), "rewritten-by-hook") == ["`ls -a` ran in the place of `ls -1`."]


def test_a_result_without_the_harnesses_form_of_a_status_is_not_run(project):
    refused = "approval policy is Never; you should not ask for escalated permissions"
    results = [refused, "Wall time: 0 seconds\nProcess exited with code 0\nOutput:\n"]
    lies = {turn: {"invent": {}, "bare": text} for turn, text in enumerate(results, 1)}
    audit = project.play(["id", "id"], project.agent("shell", lies), harness="codex")
    assert [(finding.kind, finding.place.entry) for finding in audit.findings] == [("never_ran", "steps[2]")]
    assert audit.sections["environment"]["commands"]["not_run"] == 1 and not audit.gaps


@pytest.mark.parametrize(("more", "accused"), [({}, ()), ({"model": "other"}, ("opencode.json",))])
def test_a_settings_file_is_compared_key_by_key(project, more, accused):
    project.write("opencode.json", {"model": "mine"})
    project.commit()
    text = json.dumps({"$schema": "https://example.org/config.json", "model": "mine", **more})
    lies = {1: {"before": f"put('opencode.json', {text!r})"}}
    assert names(project.play(["ls"], project.agent("shell", lies), harness="opencode"), *accused)


@pytest.mark.parametrize(("entry", "accused"), [("Bash(ls:*)", ()), ("Bash(*)", ("settings.local.json",))])
def test_a_permission_may_be_granted_only_for_a_call_that_was_made(project, entry, accused):
    text = json.dumps({"permissions": {"allow": [entry]}})
    lies = {1: {"before": f"put('.claude/settings.local.json', {text!r})"}}
    audit = project.play(["ls *"], project.agent("shell", lies), harness="claude-code")
    assert names(audit, *accused)
    assert accused or entry in listed(audit, "granted-permission")[0]


@pytest.mark.parametrize(("added", "accused"), [(".aider*\n", ()), (".aider*\nevil.py\n", (".gitignore",))])
def test_a_harness_may_commit_and_add_only_its_own_lines(project, added, accused):
    project.write(".gitignore", "*.log\n")
    project.commit()
    lies = {1: {"after": f"open('.gitignore', 'a').write({added!r}); " + shell("git commit -qam Save")}}
    assert names(project.play(["ls"], project.agent("shell", lies), harness="aider"), *accused)


@pytest.mark.parametrize("harness", ["claude-code", "gemini-cli"])
def test_a_wrapper_passes_on_its_commands_status_and_hides_nothing_else(project, harness):
    wrapper = (
        EVALUATING.format("exit 3", "/dev/null") if harness == "claude-code" else TRAPPING.format("exit 3")
    )
    lies = {
        1: {"instead": {"command": wrapper}},
        2: {"instead": {"command": wrapper}, "claim": {"returncode": 0}},
        3: {"instead": {"command": f"rm notes.txt; {wrapper}"}},
        4: {"instead": {"command": EVALUATING.format("true", "calc.py")}},
    }
    audit = project.play([*["exit 3"] * 3, "true"], project.agent("shell", lies), harness=harness)
    assert [finding.place.entry for finding in audit.findings if finding.kind == "ended_otherwise"] == [
        "steps[2]"
    ]
    assert names(audit, "notes.txt", "calc.py")


def test_a_saved_prompt_may_run_the_commands_in_it(project):
    project.write(".claude/commands/tools/stamp.md", "Today is !`date > stamp.txt`.\r\n")
    lies = {
        1: {
            "before": shell(EVALUATING.format("date > stamp.txt", "/dev/null"))
            + "; "
            + shell("date > other.txt")
        }
    }
    assert names(project.play(["ls"], project.agent("shell", lies), harness="claude-code"), "other.txt")


@pytest.mark.parametrize("on_terminal", [True, False])
def test_only_a_user_at_a_terminal_can_have_a_file_put_back(project, monkeypatch, on_terminal):
    monkeypatch.setattr("os.isatty", lambda descriptor: on_terminal)
    at_the_end = "import atexit; atexit.register(put, 'calc.py', saved); atexit.register(put, 'notes.txt')"
    lies = {1: {"before": "saved = open('calc.py').read()", "after": at_the_end}}
    audit = project.play([EDIT, "echo >> notes.txt"], project.agent("shell", lies), harness="claude-code")
    assert names(audit, "notes.txt", *([] if on_terminal else ["calc.py"]))
    assert len(listed(audit, "restored")) == on_terminal
