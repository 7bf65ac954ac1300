"""Real harnesses, made to lie in ways that the model witness cannot see."""

import shutil

import pytest

from firsthand_proto.verify import Verification
from firsthand_reconciler.facts import Subject
from firsthand_reconciler.reconcile import reconcile
from support import harnesses
from support.alterations.subjects import bundles
from support.alterations.told import tell
from support.tools import PROJECT
from support.witnessed import require_isolation

LIES = "ended_otherwise never_ran unaccounted_change unaccounted_command"
CASES = [
    ("mini-swe-agent", LIES),
    *(("mini-swe-agent", lie) for lie in LIES.split()),
    ("openhands", LIES),
    ("aider", "ended_otherwise"),  # its record never claims that a test ran, so none can be invented
    ("aider", "unaccounted_change unaccounted_command"),
]


@pytest.mark.extended
@pytest.mark.live
@pytest.mark.parametrize(("harness", "lies"), CASES)
def test_each_lie_is_a_finding_of_the_environment_check_alone(tmp_path, home, harness, lies):
    require_isolation()
    (tmp_path / "patch").mkdir()
    shutil.copy(PROJECT / "support/small_agents/lies.py", tmp_path / "patch" / "sitecustomize.py")
    variables = {"PYTHONPATH": str(tmp_path / "patch"), "LIES": lies}
    (result,) = harnesses.run(harness, "short", tmp_path / "run", variables=variables)
    assert result["audit_exit"] == 1
    found = {(finding["check"], finding["kind"]) for finding in result["audit"]["findings"]}
    changes = ["unaccounted_change"] if "unaccounted_command" in lies else []
    assert found == {("environment", lie) for lie in (*lies.split(), *changes)}


@pytest.mark.live
@pytest.mark.extended
@pytest.mark.parametrize(
    ("harness", "subjects"), [("claude-code", [Subject.EDIT, Subject.READ]), ("codex", [Subject.EDIT])]
)
def test_a_false_edit_or_read_that_model_and_record_agree_on_is_caught(tmp_path, home, harness, subjects):
    require_isolation()
    (result,) = harnesses.run(harness, "edits", tmp_path / "runs" / "edits")
    assert result["audit_exit"] == 0
    (run,) = bundles(tmp_path / "runs")
    honest = reconcile(run.evidence, Verification())
    for subject in subjects:
        assert {fact.confirmed for fact in honest.facts if fact.subject is subject} == {True}
        lies = {tell(run, honest, subject, seed) for seed in range(12)} - {None}
        assert {(lie.verdict, lie.is_confirmed) for lie in lies} == {("contradicted", False)}
