"""`firsthand blame`, and a line or a commit in the place of a run, from `firsthand run` on."""

import json
import sys

import pytest

from support.blamed import COMMIT, SHELL_AGENT, Project, replies
from support.scripted_model import ScriptedModel
from support.witnessed import require_isolation

CALC = "printf 'def add(a, b):\\n    return a - b\\n' > calc.py"


@pytest.fixture
def work(tmp_path, served, cli):
    """Runs an agent in a project, which is the function's `project`."""
    require_isolation()
    project = Project(tmp_path / "project", CALC)

    def run(name, *commands):
        record = tmp_path / f"{name}.json"
        with ScriptedModel({"": replies(commands)}) as model:
            options = ["--name", name, "--upstream", model.url, "--record", str(record)]
            agent = [sys.executable, "-IS", str(SHELL_AGENT), str(record)]
            assert cli("run", *options, "--", *agent, cwd=project.folder).returncode == 0

    run.project = project
    return run


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_line_leads_to_its_run_and_its_step(work, cli):
    here = {"cwd": work.project.folder}
    work("fix", "cat calc.py", "sed -i 's/a - b/a + b/' calc.py")
    work.project.person(f"printf 'API_TOKEN = \"k9Zq81LmPw03xVb7\"\\n\\033[2J\\n' >> calc.py; {COMMIT}")
    first, second, secret, _ = rows(cli("blame", "calc.py", "--json", **here))
    assert (first["line"], first["run"], first["name"]) == (1, None, None)
    shown = [second[key] for key in ("text", "name", "model", "step", "verdict")]
    assert shown == ["    return a + b", "fix", "m", 2, "corroborated"]
    assert secret["text"] == 'API_TOKEN = "[secret 1]"'
    audit = cli("audit", "./calc.py:2", "--json", **here)
    assert (audit.returncode, json.loads(audit.stdout)["run"]) == (0, second["run"])
    assert all(
        said in audit.stderr for said in ("step 2 of run fix", "Do the work.", "sed -i 's/a - b/a + b/'")
    )
    table = cli("blame", "calc.py", "-L", "2,+3", "--rev", "HEAD", **here).stdout
    assert table.startswith(f"{second['run'][:12]}  fix  step 2  corroborated  2)     return a + b\n")
    assert "\x1b" not in table and "2 lines that no witnessed run wrote" in table


@pytest.mark.extended
def test_commits_names_erasure_and_bad_input(work, cli):
    here = {"cwd": work.project.folder}
    work("one", "echo 'one = 1' >> calc.py")
    work.project.person(f"{COMMIT}; git branch side")
    work("main", "echo 'two = 2' >> calc.py")
    work("three", "echo 'three = 3' >> calc.py")
    work.project.person(f"{COMMIT}; printf '\\0' > data.bin")
    named = [json.loads(cli("audit", each, "--json", **here).stdout)["name"] for each in ("HEAD~", "main")]
    assert named == ["one", "main"]
    refusals = {
        ("show", "HEAD"): "several runs wrote",
        ("show", "HEAD~2"): "no witnessed run wrote anything",
        ("erase", "side", "--reason", "a test"): "no run has the name",
        ("export", "calc.py:1"): "no witnessed run wrote line 1",
        ("audit", "calc.py:9"): "has no line 9",
        ("blame", "calc.py", "-L", "3,2"): "must not come after",
        ("blame", "calc.py", "-L", "9"): "has only 5 lines",
        ("blame", "calc.py", "--rev", "--all"): "names no commit",
        ("blame", "data.bin"): "binary",
        ("blame", "none.py"): "there is no file",
    }
    for arguments, message in refusals.items():
        done = cli(*arguments, **here)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert cli("erase", "calc.py:4", "--reason", "a test", **here).returncode == 0
    after = cli("blame", "calc.py", "--json", **here)
    assert [row["name"] for row in rows(after)] == [None, None, "one", None, "three"]
    assert "1 erased" in after.stderr
