"""Real harnesses under the tap. Their lies are made afterwards, by rewriting traffic and record alike."""

import shlex

import pytest

from firsthand.auditing.evidence import load
from firsthand_proto.verify import Verification
from firsthand_reconciler.reconcile import reconcile, strictly
from support import harnesses
from support.alterations.told import with_replaced
from support.harnesses import live
from support.harnesses.scenario import DONE, Run, shell
from support.printing import CALC, HIDING_FAILURE
from support.witnessed import require_isolation

pytestmark = [pytest.mark.live, pytest.mark.extended, pytest.mark.usefixtures("home")]


@pytest.mark.parametrize("setup", ["claude-code", "codex", "codex.default-model", "mini-swe-agent"])
def test_a_false_output_is_a_finding_and_the_true_one_passes_strictly(setup, tmp_path):
    require_isolation()
    steps = [*map(shell, (*HIDING_FAILURE, "cat calc.py")), DONE]
    scenario = Run(steps, before=f"printf %s {shlex.quote(CALC['test_calc.py'])} > test_calc.py")
    [result] = harnesses.run(setup, scenario, tmp_path / "live")
    assert live.faults(result) == [], result["audit"].get("findings")
    evidence = load(tmp_path / "live/first/bundle.zip", tmp_path / "live/first/trust.json").evidence
    honest = strictly(reconcile(evidence, Verification()))
    assert (honest.verdict, "confirmed for 4" in honest.sentence) == ("corroborated", True), honest.sentence
    for true, false, count in (("1 failed", "1 passed", 3), ("a - b", "a + b", 1)):
        findings = reconcile(with_replaced(evidence, true, false), Verification()).findings
        assert {finding.check for finding in findings} == {"environment"}
        assert [finding.kind for finding in findings].count("wrong_output") == count
