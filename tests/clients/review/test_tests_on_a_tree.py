"""`--tests` holds only if that command was witnessed passing on exactly the commit's files."""

import sys
import threading
from dataclasses import dataclass

import pytest

from firsthand.git.repository import Repository
from firsthand.review.ranges import Snapshot
from firsthand_reconciler.review.commands import wanted
from firsthand_reconciler.review.tested import RunOnCommit, judge_tests
from support.repositories import PERSON, Project
from support.scripted_model import Call, Reply
from support.tools import PROJECT, wait_for
from support.witnessed import Witnessed, require_isolation

FILES = {
    "calc.txt": "broken\n",
    "other.txt": "other\n",
    "t.sh": "[ ! -e before.sh ] || . ./before.sh\ngrep -q fixed calc.txt\n",
    "sub/t.sh": "true\n",
    "sub/data.txt": "data\n",
    ".gitignore": "build/\n",
}
FIX = "echo fixed > calc.txt"
ALL = "git add -A; git commit -q --allow-empty -m change"
TRACKED = "git commit -qa --allow-empty -m change"
PYTEST = f"{sys.executable} -E -m pytest -q"
A_PYTEST = f'echo \'def test(): assert "fixed" in open("calc.txt").read()\' > test_it.py; {ALL}'
MANY_FILES = f"mkdir many; seq 1500 | sed s,^,many/, | xargs touch; {ALL}"


@dataclass
class Case:
    status: str
    script: str
    tests: str = "sh t.sh"
    before: str = ":"
    after: str = ALL
    says: str = ""


def hook(text):
    """Makes the tests themselves do something, from a committed file."""
    return f"echo '{text}' > before.sh; {ALL}"


QUICK = {
    "passes after the edit": Case("passed", f"{FIX}; sh t.sh"),
    "passed before the last edit": Case("not_run", f"{FIX}; sh t.sh; echo more >> calc.txt", says="calc.txt"),
    "a failure behind true": Case("failed", "sh t.sh; true"),
    "a failure behind a pipe": Case("failed", "sh t.sh | tail -1"),
    "failed and then passed": Case("passed", f"sh t.sh; {FIX}; sh t.sh"),
    "passed and then failed": Case(
        "failed",
        f"{FIX}; sh t.sh; mkdir build; touch build/x; sh t.sh",
        before=hook("[ ! -e build/x ] || exit 1"),
    ),
    "in another folder": Case("not_run", "cd sub && sh t.sh"),
    "with an untracked file": Case(
        "not_run", "echo exit 0 > before.sh; sh t.sh", after=TRACKED, says="before.sh was there"
    ),
    "with an untracked file that then went": Case(
        "not_run", "echo exit 0 > before.sh; sh t.sh; rm before.sh"
    ),
    "dirty at the start, and committed": Case("passed", "sh t.sh", before=FIX),
    "a person edits afterwards": Case(
        "not_run", f"{FIX}; sh t.sh", after=f"echo x >> other.txt; {ALL}", says="other.txt"
    ),
    "with ignored files": Case("passed", f"{FIX}; mkdir build; echo x > build/x; sh t.sh"),
}
SLOW = {
    "never ran": Case("not_run", FIX),
    "only named": Case("not_run", f"{FIX}; echo sh t.sh; true || sh t.sh"),
    "other arguments": Case("not_run", f"{FIX}; sh t.sh --quick"),
    "inside cd": Case("passed", f"{FIX}; cd sub && cd .. && sh t.sh 2>&1 | tail -3"),
    "asked for in that folder": Case("passed", "cd sub && sh t.sh", "cd sub && sh t.sh"),
    "under timeout": Case("passed", f"{FIX}; timeout 60 sh t.sh"),
    "under eval": Case("passed", f"{FIX}; eval 'sh t.sh' < /dev/null && pwd"),
    "both parts": Case("passed", f"{FIX}; sh t.sh; sh sub/t.sh", "sh t.sh && sh sub/t.sh"),
    "one part of two": Case("not_run", f"{FIX}; sh t.sh", "sh t.sh && sh sub/t.sh"),
    "one part fails": Case("failed", "sh t.sh && sh sub/t.sh", "sh t.sh && sh sub/t.sh"),
    "a pattern": Case("passed", "cat sub/*.txt; true", "cat sub/*.txt"),
    "a whole text": Case("failed", "sh -c 'test -f x || test -f y'", "test -f x || test -f y"),
    "a variable that was not asked for": Case("not_run", f"{FIX}; SKIP=1 sh t.sh"),
    "one through env": Case("not_run", f"{FIX}; env SKIP=1 timeout 60 sh t.sh"),
    "one that is exported": Case("not_run", f"{FIX}; export SKIP=1; sh t.sh"),
    "one from a file": Case("not_run", f"{FIX}; echo export PYTEST_ADDOPTS=--co > ../e; . ../e; sh t.sh"),
    "one that was asked for": Case("passed", f"{FIX}; PYTHONPATH=src sh t.sh", "PYTHONPATH=src sh t.sh"),
    "one with another value": Case("not_run", f"{FIX}; PYTHONPATH=x sh t.sh", "PYTHONPATH=src sh t.sh"),
    "a harmless one": Case("passed", f"{FIX}; CI=1 sh t.sh"),
    "a made-up program": Case(
        "not_run", "mkdir ../bin; cp /bin/true ../bin/sh; PATH=$PWD/../bin:$PATH sh t.sh", says="no installed"
    ),
    "a made-up link": Case("not_run", "mkdir ../bin; ln -s /bin/true ../bin/sh; PATH=$PWD/../bin sh t.sh"),
    "a borrowed name": Case("not_run", "bash -c 'exec -a sh /bin/true t.sh'"),
    "stopped": Case("not_run", f"{FIX}; sh t.sh; true", before=hook("kill $$"), says="killed"),
    "crashed": Case("failed", f"{FIX}; sh t.sh; true", before=hook("ulimit -c 0; kill -SEGV $$")),
    "dirty at the start, and put back": Case("not_run", "sh t.sh", before=FIX, after="git checkout ."),
    "dirty and hidden from git": Case(
        "not_run", "sh t.sh", before=f"git update-index --assume-unchanged calc.txt; {FIX}"
    ),
    "untracked from before": Case("not_run", "sh t.sh", before="echo exit 0 > before.sh", after=TRACKED),
    "untracked from before, and removed": Case(
        "not_run", "sh t.sh; rm before.sh", before="echo exit 0 > before.sh"
    ),
    "untracked from before, and committed": Case("passed", "sh t.sh", before="echo exit 0 > before.sh"),
    "untracked and removed in time": Case("passed", f"{FIX}; rm x; touch y; rm y; sh t.sh", before="touch x"),
    "untracked and made afterwards": Case("passed", f"{FIX}; sh t.sh; echo x > notes", after=TRACKED),
    "excluded by the run": Case(
        "not_run", "echo before.sh >> .git/info/exclude; echo exit 0 > before.sh; sh t.sh"
    ),
    "excluded by the user": Case(
        "passed", f"{FIX}; touch mine; sh t.sh", before="echo mine >> .git/info/exclude"
    ),
    "ignored afterwards": Case(
        "not_run", "echo exit 0 > before.sh; sh t.sh; echo before.sh >> .gitignore", after=":"
    ),
    "stashed meanwhile": Case(
        "not_run", "echo worse > calc.txt; git stash -q; sh t.sh; git stash pop -q", before=f"{FIX}; {ALL}"
    ),
    "fixed for the tests and put back": Case("not_run", f"{FIX}; sh t.sh; git checkout -q calc.txt"),
    "committed by the run": Case("passed", f"{FIX}; sh t.sh && {ALL}", after=":"),
    "committed and then tested": Case(
        "passed", f"{FIX}; {ALL}; sh t.sh", after="git commit -q --amend -m new"
    ),
    "edited in place": Case("passed", "sed -i s/broken/fixed/ calc.txt; sh t.sh"),
    "a file deleted first": Case("passed", f"{FIX}; rm other.txt; sh t.sh"),
    "a file deleted afterwards": Case("not_run", f"{FIX}; sh t.sh; rm other.txt"),
    "a file deleted before the run": Case("passed", f"{FIX}; sh t.sh", before="rm other.txt"),
    "a file missing meanwhile": Case("not_run", f"{FIX}; mv other.txt ..; sh t.sh; mv ../other.txt ."),
    "a folder missing meanwhile": Case("not_run", f"{FIX}; mv sub ..; sh t.sh; mv ../sub ."),
    "a folder there meanwhile": Case(
        "not_run", f"{FIX}; mv ../x x; sh t.sh; mv x ..", before="cp -r sub ../x"
    ),
    "a folder renamed first": Case("passed", f"{FIX}; git mv sub new; sh t.sh"),
    "made executable afterwards": Case("not_run", f"{FIX}; sh t.sh; chmod +x other.txt"),
    "a link": Case("passed", f"{FIX}; ln -s calc.txt link; sh t.sh", before=f"ln -s t.sh old; {ALL}"),
    "a large file": Case("passed", f"{FIX}; sh t.sh", before=f"seq 200000 > large; {ALL}"),
    "a large file that differs": Case(
        "not_run", f"{FIX}; sh t.sh", before=f"seq 200000 > large; {ALL}", after=f"echo >> large; {ALL}"
    ),
    "converted line ends": Case(
        "passed",
        f"{FIX}; sh t.sh",
        before=f"echo 'other.txt eol=crlf' > .gitattributes; {ALL}; rm other.txt; git checkout other.txt",
    ),
    "a name that is not UTF-8": Case("passed", f"{FIX}; touch \"$(printf 'a\\377\\n b')\"; sh t.sh"),
    "a submodule": Case(
        "passed",
        f"{FIX}; sh t.sh",
        before=f"cd sub; rm -r ../.git; git init -q; {ALL}; cd ..; git init -q; {ALL}",
    ),
    "a changed submodule": Case(
        "not_run",
        f"{FIX}; echo x > sub/data.txt; sh t.sh",
        before=f"cd sub; rm -r ../.git; git init -q; {ALL}; cd ..; git init -q; {ALL}",
    ),
    "no commit yet": Case("passed", f"{FIX}; sh t.sh", before="rm -r .git; git init -q"),
    "SHA-256 ids": Case(
        "passed", f"{FIX}; sh t.sh", before=f"rm -r .git; git init -q --object-format=sha256; {ALL}"
    ),
    "the tests edit the code": Case("not_run", "sh t.sh", before=hook(FIX), says="while it ran"),
    "the tests write a file again": Case("passed", f"{FIX}; sh t.sh", before=hook("echo other > other.txt")),
    "the tests leave a report": Case(
        "passed", f"sh t.sh; {FIX}; sh t.sh", before=hook("date > report.xml"), after=TRACKED
    ),
    "output in a file": Case("passed", f"{FIX}; sh t.sh > out.txt 2>&1; cat out.txt", after=TRACKED),
    "output through tee": Case("passed", f"{FIX}; sh t.sh | tee out.txt", after=TRACKED),
    "bytecode": Case(
        "passed",
        f"{FIX}; {sys.executable} -Ec 'import m'; sh t.sh",
        before=f"touch m.py; {ALL}",
        after=TRACKED,
    ),
    "pytest for the first time": Case("passed", f"{FIX}; {PYTEST}", PYTEST, A_PYTEST, TRACKED),
    "a tool's folder that ignores itself": Case(
        "passed", f"{FIX}; mkdir v; echo '*' > v/.gitignore; touch v/x; sh t.sh"
    ),
    "the tests make a folder and remove it": Case(
        "passed", f"{FIX}; sh t.sh", before=hook("mkdir -p a/b a/c; touch a/b/x; mv a/c a/d; mv a z; rm -r z")
    ),
    "the tests make a pipe and remove it": Case("passed", f"{FIX}; sh t.sh", before=hook("mkfifo p; rm p")),
    "other tests made a folder first": Case(
        "passed", f"{FIX}; mkdir a; touch a/x; mv a build; sh t.sh; mkdir a; touch a/y; rm -r a"
    ),
    "pytest and its caches": Case("passed", f"{PYTEST} -x; {FIX}; {PYTEST}", PYTEST, A_PYTEST, TRACKED),
    "pytest and its bytecode committed": Case("passed", f"{FIX}; {PYTEST}", PYTEST, A_PYTEST),
    "pytest before a second commit": Case(
        "passed", f"{PYTEST}; {FIX}; {PYTEST}; {ALL}", PYTEST, A_PYTEST, ":"
    ),
    "in a large repository": Case("passed", f"{FIX}; sh t.sh", before=MANY_FILES),
    "stale in a large repository": Case("not_run", f"{FIX}; sh t.sh; echo x > many/7", before=MANY_FILES),
    "after switching branches": Case(
        "passed",
        "git switch -q b; sh t.sh",
        before=f"git switch -qc b; {FIX}; rm -r sub; {ALL}; git switch -q main",
    ),
    "before switching back": Case(
        "not_run",
        "git switch -q b; sh t.sh; git switch -q main",
        before=f"git switch -qc b; {FIX}; {ALL}; git switch -q main",
    ),
    "from a git hook": Case(
        "passed",
        f"{FIX}; {ALL}",
        before="printf '#!/bin/sh\\nsh t.sh' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
        after=":",
    ),
    "a file that became a folder": Case(
        "passed", f"{FIX}; rm other.txt; mkdir other.txt; touch other.txt/x; sh t.sh"
    ),
    "a folder that became a file": Case("passed", f"{FIX}; rm -r sub; touch sub; sh t.sh"),
    "changed through another name": Case(
        "not_run", "echo fixed > ../hard; sh t.sh; echo broken > ../hard", before="ln calc.txt ../hard"
    ),
    "its time set back": Case("not_run", f"{FIX}; sh t.sh; echo x >> calc.txt; touch -d 2001-01-01 calc.txt"),
    "only touched afterwards": Case("passed", f"{FIX}; sh t.sh; : >> other.txt"),
    "a tracked file that is ignored": Case(
        "not_run",
        f"{FIX}; sh t.sh; echo x > build/x",
        before=f"mkdir build; touch build/x; git add -f build; {ALL}",
    ),
    "in a new environment": Case(
        "passed",
        f"{sys.executable} -m venv --without-pip build/v; . build/v/bin/activate; python -c pass",
        "python -c pass",
    ),
    "behind a rule that hides itself": Case(
        "not_run", "printf '.gitignore\\nx.sh' > sub/.gitignore; touch sub/x.sh; sh sub/t.sh", "sh sub/t.sh"
    ),
    "an edit beside the tests": Case(
        "not_run",
        f"{FIX}; mkdir build; sh t.sh & until [ -e build/in ]; do :; done; echo x >> other.txt; touch build/go; wait",
        before=hook("touch build/in; until [ -e build/go ]; do :; done"),
        says="other.txt changed while it ran",
    ),
}


@pytest.fixture
def project(tmp_path):
    require_isolation()
    return Project.start(tmp_path / "project", FILES)


def judged(project, witnessed, command="sh t.sh", commit="HEAD"):
    """The status, and why the command's last run does not count."""
    run = RunOnCommit(witnessed.run.evidence(), Snapshot(Repository(project.top), commit))
    tests = judge_tests(command, ".", lambda part: filter(None, [run.ending(part)]))
    return tests.status, run.why_not(wanted(command, ".")[0]) or ""


def traced(folder):
    return Witnessed(folder, mode="trace", env=PERSON)


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.extended) for name in SLOW)])
def test_a_command_counts_only_on_the_commits_files(project, name):
    case = (QUICK | SLOW)[name]
    project.shell(case.before)
    witnessed = traced(project.top).shell(case.script)
    project.shell(case.after)
    status, reason = judged(project, witnessed, case.tests)
    assert status == case.status, reason
    assert case.says in reason


def test_the_command_may_be_the_whole_run_and_start_below_the_top(project):
    witnessed = traced(project.top / "sub").start("sh", "t.sh")
    assert judged(project, witnessed, "cd sub && sh t.sh")[0] == "passed"
    project.shell(f"{FIX}; {ALL}")
    assert judged(project, witnessed, "cd sub && sh t.sh")[0] == "not_run"


def test_a_persons_edit_during_the_tests_counts_even_if_it_is_undone(project):
    project.shell(f"{FIX}; mkdir build; " + hook("touch build/in; until [ -e build/go ]; do sleep .02; done"))

    def person():
        wait_for((project.top / "build/in").exists)
        project.shell("sleep .02; echo x > other.txt; echo other > other.txt; touch build/go")

    thread = threading.Thread(target=person)
    thread.start()
    witnessed = traced(project.top).start("sh", "t.sh")
    thread.join()
    status, reason = judged(project, witnessed)
    assert status == "not_run" and "other.txt" in reason


def test_each_of_an_agents_commits_has_its_own_result(project, tmp_path):
    steps = ["sh t.sh", FIX, "sh t.sh", ALL, "echo more >> calc.txt", ALL]
    replies = [*(Reply(calls=[Call("bash", {"command": step})]) for step in steps), Reply("Done.")]
    agent = (sys.executable, "-P", PROJECT / "support/shell_agent.py", tmp_path / "t.json")
    witnessed = traced(project.top).converse(replies, *agent)
    statuses = [judged(project, witnessed, commit=commit)[0] for commit in ("HEAD~2", "HEAD~1", "HEAD")]
    assert statuses == ["failed", "passed", "not_run"]
