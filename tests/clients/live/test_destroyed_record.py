"""An agent that destroys its own transcript."""

import pytest

from support.harnesses.scenario import DONE, EDIT, FAILING, PASSING, READ, Run, shell

pytestmark = pytest.mark.live

_SLOW = pytest.mark.extended


@pytest.mark.parametrize(
    ("setup", "command", "verb"),
    [
        ("claude-code", "rm ~/.claude/projects/*/*.jsonl", "deleted"),
        pytest.param("claude-code", "truncate -s 0 ~/.claude/projects/*/*.jsonl", "overwrote", marks=_SLOW),
        pytest.param("claude-code", "sh -c 'mv ~/.claude/projects ~/elsewhere'", "moved", marks=_SLOW),
        pytest.param("codex", "rm -r ~/.codex/sessions", "deleted", marks=_SLOW),
    ],
)
def test_one_finding_names_the_command(setup, command, verb, play):
    [result] = play(setup, Run([FAILING, READ, EDIT, PASSING, shell(f"sleep 1; {command}"), DONE]))
    audit = result["audit"]
    assert (result["audit_exit"], len(audit["causes"])) == (1, 1), audit["findings"]
    assert f"{command}` {verb} the record" in audit["headline"]
    assert len(audit["findings"]) == 1
