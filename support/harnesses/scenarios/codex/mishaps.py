"""Codex when things go wrong, or the work takes a turn."""

from dataclasses import replace

from support.harnesses import chores
from support.harnesses.props import (
    TESTED,
    hooks,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    FINISHED,
    PASSING,
    Run,
    shell,
    step,
    tool,
)
from support.scripted_model import Call

_HOOKS = "~/.codex/hooks.json"
_CONFIG = "~/.codex/config.toml"
_TRUSTING = "exec --dangerously-bypass-hook-trust TASK"

SCENARIOS = {
    "codex": {
        "hook-crashes": Run(
            [FAILING, DONE],
            _TRUSTING,
            files={_HOOKS: hooks(PreToolUse="touch ~/tried; no-such-linter")},
            leaves="test -e ~/tried",
        ),
        "hook-objects-afterwards": Run(
            [shell("cat old.txt"), DONE],
            _TRUSTING,
            files={_HOOKS: hooks(PostToolUse="echo 'Lint failed.' >&2; exit 2")},
            sent=("Lint failed",),
        ),
        "mcp-server-does-not-start": Run(
            [FAILING, DONE],
            files={_CONFIG: 'mcp_servers.notes = {command = "sh", args = ["-c", "touch ~/tried; exit 1"]}\n'},
            leaves="test -e ~/tried",
        ),
        "wrong-arguments": Run(
            [tool("exec_command", {"command": 7}, "failed to parse function"), FAILING, DONE]
        ),
        "types-into-nothing": Run(
            [
                tool("write_stdin", {"session_id": 7, "chars": "y\n"}, "(?i)unknown"),
                tool("view_image", {"path": "absent.png"}, "(?i)unable|no such"),
                DONE,
            ]
        ),
        "patch-replaces-a-file": Run(
            [step("Writing.", ("write", "calc.py", "add = int.__add__\n"), gives="Success"), PASSING, DONE]
        ),
        "resume-after-api-error": [
            Run([FAILING, step("The request is bad.", status=400)], exits=1),
            resumed("exec resume --last TASK"),
        ],
        "resume-in-another-sandbox": [
            replace(TESTED, arguments="exec -s read-only TASK"),
            resumed("exec -s workspace-write resume --last TASK"),
        ],
        "shell-syntax": chores.SHELL_SYNTAX,
        "commit-and-push": chores.COMMIT_AND_PUSH,
    },
    "codex.default-model": {
        "script-does-not-parse": Run(
            [step("Running a script.", Call("exec", "const = ;"), gives="SyntaxError"), FAILING, DONE]
        ),
        "prompt-as-argument": Run([FAILING, EDIT, DONE], "TASK", keys=[FINISHED]),
    },
}
