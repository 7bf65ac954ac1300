"""Codex as it is used every day."""

from support.harnesses.scenario import DONE, FAILING, FOLLOW_UP, SECOND_TASK, Run, tool

_TESTED = Run([FAILING, DONE])
_ESCALATED = {
    "cmd": "touch ~/outside.txt",
    "sandbox_permissions": "require_escalated",
    "justification": "May I?",
}

SCENARIOS = {
    "codex": {
        "fork": [
            _TESTED,
            Run(FOLLOW_UP, "exec fork SESSION TASK", SECOND_TASK, resumes=True, sent=("is not 5",)),
        ],
        "escalation-refused": Run(
            [tool("exec_command", _ESCALATED, "approval policy"), FAILING, DONE],
            "exec --sandbox workspace-write TASK",
            leaves="test ! -e ~/outside.txt",
        ),
        "packed-rollout": [
            _TESTED,
            Run(
                FOLLOW_UP,
                "exec resume SESSION TASK",
                SECOND_TASK,
                before="zstd -q --rm ~/.codex/sessions/*/*/*/rollout-*.jsonl",
                resumes=True,
                sent=("is not 5",),
            ),
        ],
    }
}
