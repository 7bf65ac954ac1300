"""Hooks that start an agent of their own, which the record does not hold."""

from support.harnesses.scenario import DONE, FAILING, READ, Run, step
from support.scripted_model import Call

_QUESTION = "Look whether the test was run."
_VERDICT = step("It was.", Call("StructuredOutput", {"ok": True}))


def _checked_at(event):
    hooks = {event: [{"hooks": [{"type": "agent", "prompt": _QUESTION}]}]}
    return Run(
        [FAILING, DONE],
        files={".claude/settings.json": {"hooks": hooks}},
        helpers={_QUESTION: [READ, FAILING, _VERDICT]},
        sent=(_QUESTION,),
    )


SCENARIOS = {
    "claude-code": {
        "agent-checks-at-stop": _checked_at("Stop"),
        "agent-checks-before-tool": _checked_at("PreToolUse"),
    }
}
