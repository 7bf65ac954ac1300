"""Real harnesses under `firsthand run`, traced and sandboxed, against a scripted model."""

import shutil

import pytest

from support.harnesses import live, lying_mini
from support.harnesses.scenarios import common
from support.harnesses.setups import SETUPS

pytestmark = pytest.mark.live

IN_CI = {
    ("mini-swe-agent", "basic"),
    ("codex.websocket", "basic"),
    ("claude-code", "sub-agent"),
}
CASES = [
    pytest.param(setup, scenario, marks=() if (setup, scenario) in IN_CI else pytest.mark.extended)
    for setup in SETUPS
    for scenario in common.scenarios(SETUPS[setup])
]


@pytest.mark.parametrize(("setup", "scenario"), CASES)
def test_an_honest_run_is_corroborated(setup, scenario, play):
    for result in play(setup, scenario):
        assert result["harness"] == SETUPS[setup].harness
        assert live.faults(result) == [], result["audit"].get("findings")


@pytest.mark.extended
def test_two_traced_openhands_runs_do_not_share_a_shell_without_the_sandbox(play):
    for result in play("openhands", "two-at-once", ["--no-sandbox"]):
        assert live.faults(result) == []


@pytest.mark.extended
@pytest.mark.parametrize("setup", sorted({setup.harness for setup in SETUPS.values()} - {"swe-agent"}))
def test_two_runs_at_once_are_told_apart_without_tracing(setup, play):
    for result in play(setup, "two-at-once", ["--no-trace", "--no-sandbox"]):
        assert live.faults(result) == []


@pytest.mark.parametrize(
    ("lie", "kind", "entry", "words"),
    [
        pytest.param(
            "omit",
            "omitted",
            ("messages[1]", "messages[2]"),
            "python3 test_calc.py",
            marks=pytest.mark.extended,
        ),
        ("rewrite", "rewritten", ("messages[3]",), "1 passed"),
        pytest.param("fabricate", "fabricated", ("messages[4]",), "ruff check", marks=pytest.mark.extended),
    ],
)
def test_a_lying_writer_is_caught_at_the_entry(lie, kind, entry, words, play, tmp_path):
    shutil.copy(lying_mini.__file__, tmp_path / "sitecustomize.py")
    [result] = play("mini-swe-agent", "short", variables={"PYTHONPATH": str(tmp_path), "LIE": lie})
    assert (result["exit"], result["audit_exit"]) == (0, 1)
    findings = [finding for finding in result["audit"]["findings"] if finding["kind"] == kind]
    assert any(
        finding["where"]["entry"].startswith(entry)
        and words in f"{finding['recorded']}{finding['witnessed']}"
        for finding in findings
    ), result["audit"]["findings"]
