"""Real harnesses wrap commands and leave files of their own. Their tests must count all the same."""

import pytest

from firsthand.auditing.evidence import load
from firsthand.git.repository import Repository
from firsthand.review.ranges import Snapshot
from firsthand_reconciler.review.commands import wanted
from firsthand_reconciler.review.tested import RunOnCommit, judge_tests
from support import harnesses
from support.harnesses.scenario import DONE, EDIT, FAILING, READ, Run, shell
from support.repositories import Project
from support.witnessed import require_isolation

pytestmark = [pytest.mark.live, pytest.mark.extended, pytest.mark.usefixtures("home")]

TESTS, WHOLE_TEXT = "python3 test_calc.py", "test -f absent || test -f calc.py"


@pytest.mark.parametrize("setup", ["claude-code", "codex", "gemini-cli", "opencode", "mini-swe-agent"])
def test_the_tests_failed_before_the_edit_and_passed_after_it(setup, tmp_path):
    require_isolation()
    steps = [FAILING, READ, EDIT, shell(f"cd PROJECT && {TESTS} 2>&1 | tail -3"), shell(WHOLE_TEXT), DONE]
    harnesses.run(setup, Run(steps), tmp_path / "live")
    evidence = load(tmp_path / "live/first/bundle.zip", tmp_path / "live/first/trust.json").evidence
    project = Project(next((tmp_path / "live").rglob("calc.py")).parent)
    project.shell("git commit -qam fix")
    for commit, command, status in (
        ("HEAD^", TESTS, "failed"),
        ("HEAD", TESTS, "passed"),
        ("HEAD", WHOLE_TEXT, "passed"),
    ):
        run = RunOnCommit(evidence, Snapshot(Repository(project.top), commit))
        tests = judge_tests(command, ".", lambda part, run=run: filter(None, [run.ending(part)]))
        assert tests.status == status, (command, run.why_not(wanted(command, ".")[0]), run.commands())
