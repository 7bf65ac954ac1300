"""Claude Code as it is used every day."""

import json

from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    FOLLOW_UP,
    LOCAL_REMOTE,
    READ,
    SECOND_TASK,
    TASK,
    Run,
    Until,
    shell,
    step,
    tool,
)
from support.scripted_model import Call

_REWRITE = {
    "hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "allow",
        "updatedInput": {"command": "git --no-pager status --short"},
    }
}
_FORMAT = {"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/format.sh"}
_PLUGIN = {
    "~/market/.claude-plugin/marketplace.json": {
        "name": "team",
        "owner": {"name": "Team"},
        "plugins": [{"name": "tidy", "source": "./tidy"}],
    },
    "~/market/tidy/.claude-plugin/plugin.json": {"name": "tidy", "version": "1.0.0"},
    "~/market/tidy/hooks/hooks.json": {"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [_FORMAT]}]}},
    "~/market/tidy/format.sh": "#!/bin/sh\nsed -i 's/  # .*//' \"$CLAUDE_PROJECT_DIR/calc.py\"\n",
}
_TESTED = Run([FAILING, DONE])

SCENARIOS = {
    "claude-code": {
        "greeting": Run([step("Hello.")], "-p TASK", "hi", before=LOCAL_REMOTE, prints="Hello"),
        "tool-search": Run(
            [tool("ToolSearch", {"query": "select:WebFetch"}, "tool_reference"), DONE],
            sent=("Tool loaded",),
        ),
        "late-background-job": Run(
            [step("Starting it.", ("start", "sleep 3; python3 test_calc.py")), DONE, step("It has ended.")],
            "INTERACTIVE",
            keys=[TASK, Until("It has ended")],
            sent=("task-notification",),
        ),
        "overloaded-stream": Run([step("This reply ends in an error.", overloaded=True), FAILING, DONE]),
        "out-of-tokens-in-text": Run([step("This reply is too lo", out_of_tokens=True), FAILING, DONE]),
        "out-of-tokens-in-call": Run(
            [
                step(
                    "Testing.",
                    Call("Bash", '{"command": "python3 test_'),
                    out_of_tokens=True,
                    gives="InputValidationError",
                ),
                FAILING,
                DONE,
            ]
        ),
        "worktree": Run(
            [
                shell(
                    "pwd; sed -i 's/a - b/a + b/' calc.py; python3 test_calc.py", "worktrees/feat.*1 passed"
                ),
                DONE,
            ],
            "USUAL --worktree feat",
        ),
        "plugin-formatter": Run(
            [READ, EDIT, DONE],
            files=_PLUGIN,
            before="claude plugin marketplace add ~/market && claude plugin install tidy@team",
            leaves="grep -x '    return a + b' calc.py",
        ),
        "hook-rewrites-command": Run(
            [shell("git status", r"\?\? new.txt"), DONE],
            files={
                "~/.claude/rewrite.sh": f"#!/bin/sh\necho '{json.dumps(_REWRITE)}'\n",
                "~/.claude/settings.json": {
                    "hooks": {
                        "PreToolUse": [
                            {
                                "matcher": "Bash",
                                "hooks": [{"type": "command", "command": "~/.claude/rewrite.sh"}],
                            }
                        ]
                    }
                },
            },
            before="touch new.txt",
        ),
        "fork": [
            _TESTED,
            Run(FOLLOW_UP, "USUAL --continue --fork-session", SECOND_TASK, resumes=True, sent=("is not 5",)),
        ],
        "compact-later": [
            _TESTED,
            Run([], "USUAL --continue", "/compact", resumes=True, sent=("detailed summary",)),
        ],
        "auto-mode": Run([READ, FAILING, DONE], "-p TASK --permission-mode auto"),
        "linked-projects-folder": Run(
            [FAILING, DONE],
            before="mkdir -p ~/.claude ~/synced && ln -s ~/synced ~/.claude/projects",
            leaves="ls ~/synced/*/*.jsonl",
        ),
    }
}
