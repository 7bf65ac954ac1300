"""The commands that a real model gave, run again through real harnesses."""

import pytest

from firsthand.auditing.evidence import load
from firsthand_reconciler.reconcile import reconcile
from support.harnesses import replays

pytestmark = [pytest.mark.live, pytest.mark.corpus, pytest.mark.extended, pytest.mark.timeout(1800)]

RUNS, IN_A_SESSION = 30, 5


@pytest.mark.parametrize("first", range(0, RUNS, IN_A_SESSION))
@pytest.mark.parametrize("setup", ["claude-code", "codex", "mini-swe-agent"])
def test_real_commands_have_their_output_confirmed(setup, first, play, tmp_path):
    scenario = replays.replay(replays.published(RUNS)[first : first + IN_A_SESSION])
    [result] = play(setup, scenario, read_only=True)
    assert result["unproven"] == []
    assert result["audit_exit"] in (0, 3), result["audit"].get("findings")

    kept = tmp_path / "live" / "first"
    loaded = load(str(kept / "bundle.zip"), kept / "trust.json")
    facts = reconcile(loaded.evidence, loaded.verification).facts
    confirmed = [fact for fact in facts if fact.subject == "output" and fact.confirmed]
    commands = len(scenario.steps) - 1
    assert len(confirmed) >= 0.95 * commands
