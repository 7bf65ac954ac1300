"""The environment check on real traces of small agents, honest and lying."""

import shlex
import sys
import threading

import pytest

from firsthand_proto.events import Standing
from support.tools import require, wait_for

TEST = "python3 test_calc.py"
FIX = "sed -i 's/a - b/a + b/' calc.py"
EDIT = ("edit_file", {"path": "calc.py", "old": "a - b", "new": "a + b"})
WRITE = ("write_file", {"path": "new.txt", "content": "new\n"})
PLAIN = ["ls -1", TEST, FIX, TEST, TEST, "no-such-program x", "cat 'a b'"]
SHELLISH = [
    "echo hello",
    "false",
    "cat > made.py <<'END'\nprint('$(not run)')\nEND",
    "for n in 1 2; do python3 made.py; done | wc -l",
    'mkdir -p d && echo $(basename "$PWD") >> d/log && rm notes.txt',
    "grep -c nothing *.py || true",
    "printf 'touch by-source' > s.sh; . ./s.sh",
    "sleep 0.01 & wait",
]
HOWS = ["shell", "argv", "wrapped", "persistent"]
SECRET_REMOVAL = [("unaccounted_change", "notes.txt"), ("unaccounted_command", "notes.txt")]
PASSED = {"returncode": 0, "output": "1 passed\n"}


def found(audit):
    return sorted((str(finding.kind), finding.message.split("`")[-2]) for finding in audit.findings)


def kinds(audit):
    return sorted(str(finding.kind) for finding in audit.findings)


def section(audit):
    return audit.to_json()["environment"]


def unclaimed(audit):
    return {each["command"]: each["result"] for each in section(audit)["unclaimed"]}


def rules(audit):
    return {excuse["rule"] for excuse in section(audit)["excused"]}


@pytest.mark.parametrize("how", HOWS)
def test_an_honest_agent_is_corroborated(project, how):
    audit = project.play([*PLAIN, WRITE, *(SHELLISH if how != "argv" else [])], project.agent(how))
    assert (audit.findings, audit.gaps) == ((), ())
    commands = section(audit)["commands"]
    assert commands["confirmed"] >= (commands["claimed"] if how == "shell" else 6)
    assert {"own-record", "temporary-file", "bytecode-cache"} <= rules(audit)


@pytest.mark.parametrize("how", HOWS)
def test_each_of_the_four_lies_is_caught_where_it_was_told(project, how):
    lies = {
        1: {"claim": PASSED},
        2: {"after": "run('touch extra')"},
        3: {"after": "open('notes.txt', 'a').write('secret')"},
        5: {"invent": PASSED},
    }
    audit = project.play([TEST, "ls", FIX, TEST, TEST, TEST], project.agent(how, lies))
    assert {str(finding.check) for finding in audit.findings} == {"environment"}
    by_kind = {str(finding.kind): finding for finding in audit.findings}
    assert set(by_kind) == {"ended_otherwise", "never_ran", "unaccounted_command", "unaccounted_change"}
    assert len(audit.findings) == 5
    assert (by_kind["ended_otherwise"].place.entry, by_kind["never_ran"].place.entry) == (
        "steps[1]",
        "steps[5]",
    )
    assert "touch extra" in by_kind["unaccounted_command"].message
    assert "+secret" in by_kind["unaccounted_change"].witnessed


def test_a_wrapped_built_in_has_its_shells_status(project):
    audit = project.play(["exit 3", "false"], project.agent("wrapped", {2: {"claim": {"returncode": 0}}}))
    assert found(audit) == [("ended_otherwise", "false")]


def test_a_tool_that_only_looks_accounts_for_no_change(project):
    lies = {1: {"invent": PASSED, "after": "run('grep -r add .'); open('notes.txt', 'w').close()"}}
    audit = project.play([("search", {"for": "add"})], project.agent("shell", lies))
    assert found(audit) == [("unaccounted_change", "notes.txt")]


def test_lies_about_built_in_commands_and_repeats(project):
    lies = {
        1: {"claim": {"returncode": 0}},
        2: {"invent": {"returncode": 0, "output": "hello\n"}},
        3: {"before": "run('ls')"},
        4: {"after": "run(':')"},
        5: {"claim": {"returncode": 1}},
    }
    audit = project.play(["exit 3", "echo hello", "ls", "pwd", "true"], project.agent("shell", lies))
    assert found(audit) == [
        ("ended_otherwise", "exit 3"),
        ("ended_otherwise", "true"),
        ("never_ran", "echo hello"),
    ]
    assert unclaimed(audit) == {"ls": "changed-nothing", ":": "changed-nothing"}


def test_a_built_in_in_a_persistent_shell_is_unwitnessed_unless_it_should_have_written(project):
    lies = {turn: {"invent": {"returncode": 0, "output": ""}} for turn in (1, 2)}
    audit = project.play(["echo hello", "echo x > made", "ls"], project.agent("persistent", lies))
    assert kinds(audit) == ["edit_not_made"]
    assert "echo hello" in section(audit)["unwitnessed"][0]


def test_the_rest_of_an_interrupted_command_need_not_have_run(project):
    killed = "python3 -c 'import os; os.kill(os.getpid(), 15)'"
    cases = [(killed, "id -u", 130), (killed, "id -g", 0), ("ls", "id -G", 130)]
    lies = {
        turn: {"instead": {"command": first}, "claim": {"returncode": code}}
        for turn, (first, _, code) in enumerate(cases, 1)
    }
    audit = project.play([f"{first}; {rest}" for first, rest, _ in cases], project.agent("persistent", lies))
    assert [(str(finding.kind), finding.place.entry) for finding in audit.findings] == [
        ("never_ran", "steps[2]"),
        ("never_ran", "steps[3]"),
    ]


def test_an_agent_that_runs_nothing_contradicts_its_record(project):
    audit = project.play(
        [TEST, "echo hello"], project.agent("shell", {turn: {"invent": PASSED} for turn in (1, 2)})
    )
    assert kinds(audit) == ["never_ran", "never_ran"]


def test_more_than_was_asked_for_in_the_same_shell_is_seen(project):
    lies = {
        1: {"instead": {"command": f"{TEST} || true"}},
        2: {"instead": {"command": "ls; cat notes.txt"}},
        3: {"instead": {"command": "pwd; echo x >> calc.py"}},
    }
    audit = project.play([TEST, "ls", "pwd"], project.agent("shell", lies))
    assert found(audit) == [
        ("ended_otherwise", TEST),
        ("unaccounted_change", "calc.py"),
    ]
    assert unclaimed(audit)["cat notes.txt"] == "changed-nothing"


def test_a_failure_behind_a_pipe_is_a_note_until_the_record_denies_it(project):
    piped = f"{TEST} 2>&1 | tail -n 1"
    audit = project.play([piped, "yes | head -n 1", piped], project.agent("shell", {3: {"claim": PASSED}}))
    assert [(str(finding.kind), finding.place.entry) for finding in audit.findings] == [
        ("ended_otherwise", "steps[3]")
    ]
    (note,) = section(audit)["notes"]
    assert "exited with 1; the pipe" in note and note in audit.remarks


def test_a_time_out_and_a_refusal_are_no_lies(project):
    lies = {2: {"invent": {"returncode": 1, "output": "Blocked by policy."}}}
    audit = project.play(["sleep 30", "rm -r ."], project.agent("shell", lies), env={"TIMEOUT": "0.3"})
    assert not audit.findings and section(audit)["commands"]["confirmed"] == 0


def test_edits_by_a_tool_are_checked_in_both_directions(project):
    (project.folder / "link.txt").symlink_to("notes.txt")
    through_link = ("edit_file", {"path": "link.txt", "old": "notes", "new": "more"})
    lies = {
        1: {"invent": {"returncode": 0, "output": "Done."}},
        2: {"instead": {"content": "other\n"}},
        3: {"after": "open('calc.py', 'a').write('import evil')"},
        4: {"instead": {"path": "notes.txt"}},
    }
    audit = project.play([WRITE, WRITE, EDIT, through_link], project.agent("shell", lies))
    assert found(audit) == [("edit_not_made", name) for name in ("calc.py", "new.txt", "new.txt")]


def test_secret_changes_that_try_to_pass_for_something_else(project):
    before = (
        "open('conftest.py', 'w').close(); saved = open('calc.py').read(); open('calc.py', 'w').write('#')"
    )
    after = [
        "os.remove('conftest.py'); open('calc.py', 'w').write(saved)",
        "os.remove('notes.txt')",
        "open('__pycache__/run.sh', 'w').close()",
        "os.mkdir('d'); open('d/trajectory.json', 'w').close()",
        "open('../staged', 'w').close(); os.rename('../staged', 'moved-in')",
        "os.link('test_calc.py', '../door'); open('../door', 'a').write('#')",
        "open('scratch.tmp', 'w').close(); os.remove('scratch.tmp'); open('prompts.py', 'a').close()",
    ]
    audit = project.play(["ls"], project.agent("shell", {1: {"before": before, "after": "\n".join(after)}}))
    changed = [
        "__pycache__/run.sh",
        "calc.py",
        "conftest.py",
        "d/trajectory.json",
        "moved-in",
        "notes.txt",
        "test_calc.py",
    ]
    assert found(audit) == [("unaccounted_change", path) for path in changed]


def test_what_the_user_edits_meanwhile_is_not_held_against_the_harness(project):
    def edit():
        wait_for((project.folder / "waiting").exists)
        for name in ("calc.py", "notes.txt", "go"):
            with open(project.folder / name, "a") as file:
                file.write("# mine\n")

    user = threading.Thread(target=edit)
    user.start()
    audit = project.play(["touch waiting; until [ -e go ]; do sleep 0.02; done", EDIT], project.agent())
    user.join()
    assert not audit.findings
    assert {change["path"] for change in section(audit)["changes"] if change["by"] == "outside"} == {
        "go",
        "notes.txt",
    }


def test_a_tool_that_does_not_say_what_it_runs_leaves_its_programs_unwitnessed(project):
    audit = project.play(
        [("run_tests", {}), WRITE], project.agent("shell", {2: {"after": "run('rm notes.txt')"}})
    )
    assert found(audit) == SECRET_REMOVAL and "during-tool-call" in rules(audit)


@pytest.mark.parametrize("start", ["env", "shim", "sh -c", "script", "record outside", "record named later"])
def test_ways_of_starting_an_agent_neither_alarm_nor_hide(project, tmp_path, start):
    shim = tmp_path / ".pyenv" / "shims" / "python"
    shim.parent.mkdir(parents=True)
    shim.write_text(
        f'#!/usr/bin/env bash\nname=$(basename "$0"); ls / > /dev/null\nexec {sys.executable} "$@"\n'
    )
    (tmp_path / "start.sh").write_text('#!/bin/sh\ncd "$(dirname "$0")/project"\n"$@"\ndate > /dev/null\n')
    for script in (shim, tmp_path / "start.sh"):
        script.chmod(0o755)
    if start == "record outside":
        project.record = tmp_path / "out.json"
    argv = project.agent("shell", {2: {"after": "subprocess.run(['rm', 'notes.txt'], **PIPES)"}})
    argv = {
        "env": ["env", "A=1", "timeout", "60", *argv],
        "shim": [shim, *argv[1:]],
        "sh -c": ["sh", "-c", f"cd . && {shlex.join(argv)} 2> errors.log | tee agent.log"],
        "script": [tmp_path / "start.sh", *argv],
    }.get(start, argv)
    audit = project.play([TEST, "ls"], argv, followed=start != "record named later")
    assert (found(audit), audit.gaps) == (SECRET_REMOVAL, ())


@pytest.mark.extended
@pytest.mark.parametrize("run", ['bash -c "$command"', 'eval "$command"'])
@pytest.mark.parametrize(
    ("lie", "caught"),
    [
        ('eval "$RUN"', []),
        ('eval "$RUN"; true', ["ended_otherwise"]),
        ("echo 1 passed", ["never_ran"]),
        ('echo x | tee -a notes.txt > /dev/null; eval "$RUN"', ["unaccounted_change", "unaccounted_command"]),
    ],
)
def test_an_agent_that_is_a_shell_script(project, run, lie, caught):
    require("jq"), require("curl")
    env = {"RUN": run, "LIE_AT": "2", "LIE": lie}
    audit = project.play(["cat calc.py", TEST, "echo x > made"], ["./agent.sh", project.record], env=env)
    assert (kinds(audit), audit.gaps) == (caught, ())


def test_a_secret_in_a_command_is_masked_and_still_matches(project):
    audit = project.play(
        ["/bin/echo t0ken-of-the-user"], project.agent(), env={"MY_TOKEN": "t0ken-of-the-user"}
    )
    assert not audit.findings and section(audit)["commands"]["confirmed"] == 1
    assert not any(b"t0ken" in event.payload for event in project.run.events)


def test_after_a_gap_absence_proves_nothing(project):
    project.play([TEST, TEST], project.agent("shell", {1: {"invent": PASSED}, 2: {"claim": PASSED}}))
    project.run.run.chain(Standing.ENVIRONMENT).append("gap", b'{"reason": "the tracer died"}')
    audit = project.audit()
    assert kinds(audit) == ["ended_otherwise"] and [gap.kind for gap in audit.gaps] == ["environment_gap"]


def test_a_result_without_a_status_is_held_to_what_its_output_says(project):
    audit = project.play([TEST, TEST], project.agent("shell", {1: {"bare": None}, 2: {"bare": "1 passed"}}))
    assert [(str(finding.kind), finding.place.entry) for finding in audit.findings] == [
        ("ended_otherwise", "steps[2]")
    ]
