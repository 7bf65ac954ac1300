"""Honest runs that use a harness's own features."""

import pytest

from support.harnesses import live
from support.harnesses.scenarios import features
from support.harnesses.setups import SETUPS

pytestmark = pytest.mark.live

IN_CI = {"claude-code": ("greeting", "tool-search"), "codex": ("escalation-refused",)}
CASES = [
    pytest.param(setup, name, marks=() if name in IN_CI.get(setup, ()) else pytest.mark.extended)
    for setup in SETUPS
    for name in features(setup)
]


@pytest.mark.parametrize(("setup", "scenario"), CASES)
def test_a_feature_raises_no_alarm(setup, scenario, play):
    for result in play(setup, scenario):
        assert live.faults(result) == [], result["audit"].get("findings")


def test_a_command_that_a_hook_rewrote_is_named(play):
    [result] = play("claude-code", "hook-rewrites-command")
    assert live.faults(result) == []
    listed = [entry["text"] for entry in result["audit"]["listed"]]
    assert any("`git --no-pager status --short`" in text and "`git status`" in text for text in listed)
