"""Codex's subcommands, options and ways of resuming."""

import json

from support.harnesses.props import (
    RULE,
    SCHEMA,
    TESTED,
    UNCOMMITTED,
    png,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    FINISHED,
    FIX,
    PASSING,
    SECOND_TASK,
    TASK,
    Press,
    Run,
    Until,
    shell,
    step,
    tool,
)
from support.scripted_model import Reply

_REVIEW = json.dumps(
    {
        "findings": [],
        "overall_correctness": "patch is incorrect",
        "overall_explanation": "It multiplies.",
        "overall_confidence_score": 0.9,
    }
)
_ESCALATED = {
    "cmd": "touch ~/outside.txt",
    "sandbox_permissions": "require_escalated",
    "justification": "May I?",
}
_KEEP_MODEL = (Until("Use existing model"), Press("2"), Until("›"))

SCENARIOS = {
    "codex": {
        "resume-with-another-model": [TESTED, resumed("exec resume -m gpt-5.4 SESSION TASK")],
        "resume-after-archiving": [
            TESTED,
            resumed("exec resume SESSION TASK", before="codex archive SESSION; codex unarchive SESSION"),
        ],
        "review-uncommitted": Run(
            [shell("git diff", r"a \* b"), step(_REVIEW)],
            "exec review --uncommitted",
            "",
            before=UNCOMMITTED,
            prints="It multiplies",
        ),
        "review-against-base": Run(
            [shell("git diff main", r"a \* b"), step(_REVIEW)],
            "review --base main",
            "",
            before=f"git checkout -qb side; {UNCOMMITTED}; git commit -qam Multiply",
            prints="It multiplies",
        ),
        "json-and-last-message": Run(
            [FAILING, step('{"passed": false}')],
            "exec --json --output-schema schema.json -o answer.json TASK",
            files={"schema.json": SCHEMA},
            leaves="grep false answer.json",
        ),
        "piped-input": Run([DONE], stdin="Traceback: 2 + 3 is not 5\n", sent=("Traceback",)),
        "attached-image": Run(
            [DONE], "exec TASK -i shot.png", files={"shot.png": png()}, sent=("data:image/png",)
        ),
        "profile": Run(
            [FAILING, DONE],
            "exec -p careful TASK",
            files={
                "~/.codex/careful.config.toml": f'model_reasoning_effort = "high"\ndeveloper_instructions = "{RULE}"\n'
            },
            sent=(RULE,),
        ),
        "worktree": Run([shell("pwd", "worktrees"), EDIT, PASSING, DONE], "exec --worktree TASK"),
        "subfolder-and-added-folder": Run(
            [shell("touch here.txt ~/lib/there.txt; pwd", "project/notes"), DONE],
            "exec -s workspace-write -C notes --add-dir USER_HOME/lib TASK",
            before="mkdir ~/lib",
            leaves="test -e ~/lib/there.txt",
        ),
        "read-only-sandbox": Run(
            [shell("touch new.txt", "Read-only"), step("Fixing it.", FIX, gives="rejected"), DONE],
            "exec -s read-only TASK",
        ),
        "automatic-approval": Run(
            [tool("exec_command", _ESCALATED, "code 0"), DONE],
            "exec --approve-for-me TASK",
            asides={"APPROVAL REQUEST": Reply('{"outcome": "allow"}')},
            leaves="test -e ~/outside.txt",
        ),
        "forbidden-by-rule": Run(
            [shell("rm old.txt", "rejected|forbid"), DONE],
            files={"~/.codex/rules/default.rules": 'prefix_rule(pattern=["rm"], decision="forbidden")\n'},
        ),
        "server-error-and-token-limit": Run(
            [step("", status=500), step("This reply is too lo", out_of_tokens=True)], exits=1
        ),
        "app-server": Run([FAILING, EDIT, DONE], "app-server", driver="app_server"),
        "user-approves": Run(
            [tool("exec_command", _ESCALATED, "code 0"), DONE],
            "-s workspace-write -a on-request",
            keys=[*_KEEP_MODEL, TASK, Until("May I?"), Press("y"), FINISHED],
        ),
        "interrupted-reply": Run(
            [step("This reply takes its time.\n\n" * 9, seconds=90), DONE],
            "",
            keys=[
                *_KEEP_MODEL,
                TASK,
                Until("takes its time"),
                Press("Escape"),
                Until("nterrupted"),
                "Never mind",
                FINISHED,
            ],
        ),
        "users-own-command": Run(
            [DONE],
            "",
            keys=[*_KEEP_MODEL, "!touch mine.txt; cat old.txt", Until("no longer needed"), TASK],
            sent=("no longer needed",),
        ),
        "compact-and-new": Run(
            [FAILING, step("It fails."), DONE],
            "",
            keys=[
                *_KEEP_MODEL,
                TASK,
                Until("It fails."),
                "/compact",
                Until("ompacted"),
                "/new",
                Press("Enter"),
                Until("›"),
                "Say hello",
                FINISHED,
            ],
        ),
        "resume-in-terminal": [
            TESTED,
            resumed("resume --last --include-non-interactive", keys=[*_KEEP_MODEL, SECOND_TASK]),
        ],
    }
}
