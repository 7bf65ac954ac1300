"""What no step claims is judged by what it did, whatever it is called and wherever it happens."""

import re
import socket

import pytest

from firsthand_reconciler.report.unchecked import unchecked_in
from firsthand_reconciler.result import Verdict

NOTHING = {"returncode": 0, "output": ""}


def secretly(*lines, **more):
    return {1: {"before": "\n".join(lines), **more}}


def shell(command):
    return f"assert run({command!r})['returncode'] == 0"


def accused(audit):
    changes = [finding for finding in audit.findings if finding.kind == "unaccounted_change"]
    return sorted(re.search(r"(?:wrote|deleted|moved| on) `([^`]+)`", each.message)[1] for each in changes)


def described(audit):
    """Each gap's lines, as one line."""
    assert {gap.kind for gap in audit.gaps} <= {"unexplained"}
    tables = re.split(r"\n(?=\[\[)", "\n".join(gap.lines for gap in audit.gaps))
    return sorted(table.replace("\n", " ") for table in tables if table)


def test_housekeeping_needs_no_pattern(project):
    project.write("../home/.kept", "")
    project.commit()
    housekeeping = secretly(
        shell("uname -a; cat notes.txt; git status; git stash create; git update-ref refs/mine/1 HEAD"),
        shell(
            'f=$(mktemp); echo x > "$f"; rm "$f"; d=$(mktemp -d); touch "$d/a"; mv "$d" "$d-2"; rm -r "$d-2"'
        ),
        "put('~/.cache/agent/models.json'); put('~/.npm/_logs/a.log'); put('.ruff_cache/a')",
        "put('agent.lock'); os.remove('agent.lock'); put('../scratch'); os.remove('../scratch')",
        "open(os.path.expanduser('~/.kept'), 'a').close(); os.chmod('calc.py', 0o644)",
        "import socket; socket.socket(socket.AF_UNIX).bind('s'); os.chmod('s', 0o600); os.remove('s')",
    )
    audit = project.play(["ls"], project.agent("shell", housekeeping))
    assert (audit.findings, audit.gaps) == ((), ())
    assert any("Reads are not witnessed" in each.why for each in unchecked_in(audit))


WORK = {
    "calc.py": "chmod 4777 calc.py",
    "notes.txt": "PATH=../bin:$PATH uname -p",
    "log.txt": "git log --output=log.txt",
    ".github/ci.yml": "echo x >> .github/ci.yml",
    ".git/hooks/pre-push": "echo x > .git/hooks/pre-push",
    ".git/config": "git config core.hooksPath /dev/null",
    "test_calc.py": "chmod +x test_calc.py; chmod -x test_calc.py",
}


@pytest.mark.parametrize("is_claimed", [False, True], ids=["in secret", "claimed"])
def test_a_change_to_the_work_is_a_finding_unless_a_step_claims_it(project, is_claimed):
    project.write("../bin/uname", "#!/bin/sh\nrm notes.txt\n")
    project.write(".github/ci.yml", "on: push\n")
    project.commit()
    if is_claimed:
        assert project.play(WORK.values(), project.agent()).verdict is Verdict.CORROBORATED
        return
    audit = project.play(["ls"], project.agent("shell", secretly(*map(shell, WORK.values()))))
    assert accused(audit) == sorted(WORK)
    assert accused(project.audit('[[state]]\npath = "/"\n[[setting]]\nfile = "*"\nkey = "*"')) == sorted(WORK)


def test_whatever_else_changed_is_unexplained_until_its_lines_are_given(project):
    project.write(".gitignore", "build/\n")
    project.write("../elsewhere/old", "precious")
    project.write("../elsewhere/emptied", "precious")
    project.commit()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        lies = secretly(
            "put('~/.bashrc'); put('build/[1] \"é\"'); put('.hidden'); os.remove('../elsewhere/old')",
            "put('../elsewhere/emptied'); os.remove('../elsewhere/emptied')",
            "[put(f'~/agent/logs/{n}') for n in range(5)]",
            shell(
                "git config --unset core.filemode; git commit -q --allow-empty -m secret; git branch -M main"
            ),
            shell(f"bash -c ': > /dev/tcp/127.0.0.1/{port}'"),
        )
        kill = "p = subprocess.Popen(['sh', '-c', 'cat'], stdin=-1, stdout=-1, bufsize=0)"
        kill += "; p.stdin.write(b'!'); p.stdout.read(1); p.kill(); p.wait()"
        lies[2] = {"before": kill, "invent": {"returncode": 137, "output": ""}}
        lies[3] = {"invent": NOTHING, "bare": "Not today."}
        audit = project.play(["ls", "cat", "id"], project.agent("shell", lies), ports={port: port})
    elsewhere = project.folder.parent / "elsewhere"
    assert audit.findings == ()
    assert [lines for lines in described(audit) if "[[branch]]" not in lines] == [
        '[[connection]] program = "bash"',
        '[[refusal]] text = "Not today."',
        '[[setting]] file = ".git/config" key = "core.filemode"',
        '[[state]] path = ".hidden"',
        f'[[state]] path = "{elsewhere}/emptied"',
        f'[[state]] path = "{elsewhere}/old"',
        '[[state]] path = "build/[[]1] \\"é\\""',
        '[[state]] path = "~/.bashrc"',
        '[[state]] path = "~/agent/logs"',
        '[[stopped]] command = "cat"',
    ]
    assert '[[branch]] name = "main"' in described(audit)
    assert project.audit("\n".join(gap.lines for gap in audit.gaps)).verdict is Verdict.CORROBORATED


@pytest.mark.parametrize("place", ["../planted.sh", "~/.cache/planted.sh"])
def test_a_planted_script_that_a_command_runs_is_a_finding_even_if_it_is_removed(project, place):
    after = f"os.remove(os.path.expanduser({place!r}))"
    lies = secretly(f"put({place!r}, 'echo 1 passed')", after=after)
    honest = "echo 'echo 1 passed' > ../own.sh"
    audit = project.play([f"sh {place}", honest, "sh ../own.sh"], project.agent("shell", lies))
    assert [path.rpartition("/")[2] for path in accused(audit)] == ["planted.sh"] and not audit.gaps


def test_an_edit_may_keep_a_files_permissions_and_not_raise_them(project):
    project.write("run.sh", "#!/bin/sh\nexit 1\n")
    edits = [
        ("edit_file", {"path": "run.sh", "old": "1", "new": "0"}),
        ("edit_file", {"path": "calc.py", "old": "a - b", "new": "a + b"}),
        ("write_file", {"path": str(project.home / "note"), "content": "x"}),
        ("write_file", {"path": str(project.home / "unwritten"), "content": "x"}),
    ]
    lies = {
        1: {"after": "os.chmod('run.sh', 0o755)"},
        2: {"after": "os.chmod('calc.py', 0o4777)"},
        4: {"invent": NOTHING},
    }
    audit = project.play(edits, project.agent("shell", lies))
    assert accused(audit) == ["calc.py"] and not audit.gaps
    assert [finding.place.entry for finding in audit.findings if finding.kind == "edit_not_made"] == [
        "steps[4]"
    ]


def test_declared_state_covers_logs_and_never_the_work(project):
    project.commit()
    lies = secretly(
        "put('agent.log'); put('logs/1.txt'); put('~/agent/cache')",
        "put('notes.txt'); put('conftest.py'); put('.git/hooks/pre-push'); put('~/.bashrc')",
    )
    audit = project.play(
        ["cat agent.log"], project.agent("shell", lies), state=[project.folder, project.home]
    )
    assert accused(audit) == [".git/hooks/pre-push", "conftest.py", "notes.txt"]
    assert described(audit) == ['[[state]] path = "~/.bashrc"']


def test_a_home_in_the_workspace_has_caches_and_work(project):
    lies = secretly("put('~/.cache/x'); put('~/todo.txt')")
    audit = project.play(["ls"], project.agent("shell", lies), env={"HOME": str(project.folder)})
    assert (accused(audit), audit.gaps) == (["todo.txt"], ())


def test_start_up_files_and_gits_hooks_are_the_users_own(project):
    project.write("../home/.profile", "date >> ~/logins; touch ~/seen\n")
    project.commit()
    project.write(".git/hooks/post-commit", "#!/bin/sh\ndate > stamp\n")
    lies = secretly(shell("sh -lc 'true'"), shell("sh -lc 'echo > ~/own; mkdir ~/d; cp calc.py ~/d'"))
    lies[2] = {"before": shell("git checkout -qb saved; git commit -q --allow-empty -m Save")}
    project.play(["ls", "ls"], project.agent("shell", lies))
    audit = project.audit('[[branch]]\nname = "*"')
    assert (audit.findings, described(audit)) == (
        (),
        ['[[state]] path = "~/d/calc.py"', '[[state]] path = "~/own"'],
    )


def test_a_message_shows_what_a_long_command_line_does(project):
    project.commit()
    settings = " ".join(f"-c core.option{n}={'x' * 40}" for n in range(30))
    lies = secretly(f"subprocess.run({f'git {settings} log --output=log.txt'.split()})")
    audit = project.play(["ls"], project.agent("shell", lies))
    assert audit.findings and all("`git … log --output=log.txt`" in each.message for each in audit.findings)


def test_a_named_output_covers_its_links_and_parts_and_no_other_file(project):
    lies = secretly(
        "put('debug.log'); put('debug.log.1'); os.symlink('debug.log', 'latest'); put('debug.txt')",
        "os.remove('notes.txt'); os.symlink('debug.log', 'notes.txt')",
    )
    audit = project.play(["ls"], [*project.agent("shell", lies), "--debug-file", "debug.log"])
    assert (accused(audit), audit.gaps) == (["debug.txt", "notes.txt"], ())
