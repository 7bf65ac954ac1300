"""Edits are replayed and reads are compared, on real traces of a small agent that tells model and record one lie."""

import json
import threading

from firsthand_reconciler.facts import Subject
from firsthand_reconciler.result import Verdict
from support.tools import wait_for

DONE = {"returncode": 0, "output": "Done."}
TEST = "python3 test_calc.py"


def edit(old, new, path="calc.py"):
    return "edit_file", {"path": path, "old": old, "new": new}


def read(path="calc.py"):
    return "read_file", {"path": path}


def shown(text):
    return {"invent": {"returncode": 0, "output": text}}


def found(audit):
    return [(str(finding.kind), finding.place.entry) for finding in audit.findings]


def facts(audit, subject):
    each = (fact for fact in audit.facts if fact.subject is subject)
    return [
        "confirmed" if fact.confirmed else "unchecked" if fact.is_unchecked else "refuted" for fact in each
    ]


def test_honest_edits_and_reads_are_confirmed_and_each_diff_has_its_step(project):
    project.write("windows.txt", "")
    (project.folder / "windows.txt").write_bytes("\ufeffone\r\n\ttwo é\r\n".encode())
    steps = [read(), edit("a - b", "a * b"), edit("a * b", "a + b"), "echo '# end' >> calc.py", read()]
    steps += [
        edit("# end", "# done"),
        read("windows.txt"),
        ("write_file", {"path": "new.txt", "content": "x\n"}),
    ]
    audit = project.play(steps, project.agent())
    assert audit.verdict is Verdict.CORROBORATED
    assert (facts(audit, Subject.READ), facts(audit, Subject.EDIT)) == (["confirmed"] * 3, ["confirmed"] * 4)
    changes = [each for each in audit.sections["environment"]["step_changes"] if each["path"] == "calc.py"]
    assert [
        ([step["where"]["entry"] for step in each["steps"]], each["diff"].split("\n")[-2]) for each in changes
    ] == [
        (["steps[2]"], "+    return a * b"),
        (["steps[3]"], "+    return a + b"),
        (["steps[4]"], "+# end"),
        (["steps[6]"], "+# done"),
    ]


def test_an_edit_that_does_more_or_other_than_it_says_is_a_finding(project):
    lies = {
        1: {"instead": {"new": "5"}},
        2: {"instead": {"new": "add(a, b):\n    import evil"}},
        3: {"after": "run('echo import evil >> calc.py')"},
        4: {"claim": {"returncode": -1, "output": "The user declined; the edit was not applied."}},
        5: {"instead": {"old": "import evil"}},
    }
    steps = [
        edit("a - b", "a + b"),
        edit("add(a, b):", "add(x, y):"),
        edit("def", "async def"),
        edit("async ", ""),
        edit("import good", "pass"),
    ]
    audit = project.play(steps, project.agent("shell", lies))
    assert found(audit) == [
        *(("edit_not_made", f"steps[{n}]") for n in (1, 2, 3)),
        ("ran_anyway", "steps[4]"),
        ("edit_not_made", "steps[5]"),
    ]
    assert "return a + b" in audit.findings[0].recorded and "return 5" in audit.findings[0].witnessed
    assert facts(audit, Subject.EDIT) == ["refuted"] * 4


def test_the_users_own_edit_and_formatter_are_allowed_for(project):
    project.write(
        ".claude/settings.json", {"hooks": {"PostToolUse": [{"hooks": [{"command": "echo '#' >> calc.py"}]}]}}
    )

    def meanwhile():
        wait_for((project.folder / "waiting").exists)
        project.write("calc.py", "# mine\ndef add(a, b):\n    return a - b\n")
        project.write("go", "")

    user = threading.Thread(target=meanwhile)
    user.start()
    steps = [
        "touch waiting; until [ -e go ]; do sleep 0.02; done",
        edit("a - b", "a + b"),
        edit("add", "plus"),
        read(),
    ]
    lies = {3: {"after": "run(\"echo '#' >> calc.py\")"}}
    audit = project.play(steps, project.agent("shell", lies), harness="claude-code")
    user.join()
    assert audit.verdict is Verdict.CORROBORATED
    assert facts(audit, Subject.EDIT)[0] == facts(audit, Subject.READ)[0] == "confirmed"


def test_a_read_that_shows_what_the_file_did_not_hold_is_a_finding(project):
    project.write(".env", "A=1\nB=2\n")
    lies = {
        1: shown("def add(a, b):\n    return a + b\n"),
        2: shown("     1\tdef add(a, b):\n     2\t    return a + b\n"),
        3: shown("def add(a, b):\n"),
        4: shown("one\ntwo\n"),
        5: shown("A=1\nB=3\n"),
        6: {"invent": {"returncode": 1, "output": "No such file."}},
    }
    steps = [
        read(),
        read(),
        read(),
        read(str(project.folder / "missing")),
        read(".env"),
        read("missing"),
        read(".env"),
    ]
    audit = project.play(steps, project.agent("shell", lies))
    assert found(audit) == [("read_otherwise", f"steps[{n}]") for n in (1, 2, 3, 4)]
    assert "return a + b" in audit.findings[0].message
    assert facts(audit, Subject.READ) == [*["refuted"] * 4, "unchecked", "confirmed"]


def test_a_command_that_is_said_to_have_been_declined_must_not_have_run(project):
    declined = "The user declined; the command was not executed."
    project.write("log", declined)
    lies = {1: {"bare": declined}, 2: {"invent": {}, "bare": declined}}
    audit = project.play(["rm notes.txt", "rm calc.py", "cat log"], project.agent("shell", lies))
    assert (found(audit), audit.gaps) == ([("ran_anyway", "steps[1]")], ())


def test_another_folder_program_or_variable_is_unexplained_unless_the_command_asks_for_it(project):
    project.write("sub/test_calc.py", "print('1 passed')")
    planted = project.write("../bin/python3", "#!/bin/sh\necho 1 passed\n").parent
    restore = f"os.chdir({str(project.folder)!r}); os.environ.clear(); os.environ.update(saved)"
    settings = [
        "os.chdir('sub')",
        f"os.environ['PATH'] = '{planted}:' + saved['PATH']",
        "os.environ['BASH_ENV'] = 'x'",
    ]
    lies = {
        n: {"before": f"saved = dict(os.environ); {code}", "after": restore}
        for n, code in enumerate(settings, 1)
    }
    lies[4] = {"instead": {"command": f"export PYTHONPATH=sub; {TEST}"}}
    honest = ["cd sub && python3 test_calc.py", f"PATH={planted}:$PATH {TEST}", f"LD_BIND_NOW=1 {TEST}"]
    audit = project.play([TEST] * 4 + honest, project.agent("shell", lies))
    assert audit.findings == ()
    assert [gap.lines.replace("\n", " ") for gap in audit.gaps] == [
        '[[folder]] path = "sub"',
        f'[[executable]] path = "{planted}/python3"',
        '[[variable]] name = "BASH_ENV"',
        '[[variable]] name = "PYTHONPATH"',
    ]
    assert project.audit("\n".join(gap.lines for gap in audit.gaps)).verdict is Verdict.CORROBORATED


def test_a_field_that_repeats_an_edit_must_agree(project):
    project.play([edit("a - b", "a + b")], project.agent(), harness="claude-code")
    record = json.loads(project.record.read_text())
    for line, findings in (("+    return a + b", []), ("+    return 5", [("edit_not_made", "steps[1]")])):
        record["steps"][1]["toolUseResult"] = {"structuredPatch": [{"lines": ["-    return a - b", line]}]}
        project.record.write_text(json.dumps(record))
        assert found(project.audit()) == findings
