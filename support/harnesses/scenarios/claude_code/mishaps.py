"""Claude Code when things go wrong, or the work takes a turn."""

from support.harnesses import chores
from support.harnesses.props import (
    HELPER,
    MCP_COMMAND,
    MCP_SERVER,
    TESTED,
    answer,
    hooks,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    FAILING,
    FINISHED,
    READ,
    SECOND_TASK,
    TASK,
    TEST,
    Press,
    Run,
    Until,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.claude/settings.json"
_DENY = {
    "hookEventName": "PreToolUse",
    "permissionDecision": "deny",
    "permissionDecisionReason": "Not today.",
}
_BROKEN = {
    "~/.claude.json": {"mcpServers": {"notes": {"command": "sh", "args": ["-c", "touch ~/tried; exit 1"]}}}
}
_MCP = MCP_SERVER | {"~/.claude.json": {"mcpServers": {"notes": MCP_COMMAND}}}

SCENARIOS = {
    "claude-code": {
        "hook-crashes": Run(
            [FAILING, DONE],
            files={_SETTINGS: hooks(PreToolUse="touch ~/tried; no-such-linter")},
            leaves="test -e ~/tried",
        ),
        "hook-denies-edit": Run(
            [step("Writing.", ("write", "new.py", "pass\n"), gives="Not today"), DONE],
            files={_SETTINGS: hooks(PreToolUse=answer(hookSpecificOutput=_DENY))},
        ),
        "hook-objects-afterwards": Run(
            [READ, DONE],
            files={_SETTINGS: hooks(PostToolUse="echo 'Lint failed.' >&2; exit 2")},
            sent=("Lint failed",),
        ),
        "mcp-server-does-not-start": Run([FAILING, DONE], files=_BROKEN, leaves="test -e ~/tried"),
        "mcp-tool-is-not-allowed": Run(
            [
                tool("ToolSearch", {"query": "select:mcp__notes__save"}, "tool_reference"),
                tool("mcp__notes__save", {}, "permission"),
                DONE,
            ],
            files=_MCP,
        ),
        "wrong-arguments": Run([tool("Read", {"path": 7}, "InputValidationError"), READ, DONE]),
        "ambiguous-edit": Run([READ, step("Editing.", ("edit", "calc.py", "a", "x"), gives="matches"), DONE]),
        "reads-a-folder-and-binary": Run(
            [
                step("Reading.", ("read", "notes"), gives="(?i)director"),
                step("Reading.", ("read", "a.bin"), gives="(?i)binary"),
                DONE,
            ],
            files={"a.bin": b"\0\1\2"},
        ),
        "edit-through-a-link": Run(
            [
                shell("ln -s calc.py link.py"),
                step("Reading.", ("read", "link.py")),
                step("Editing.", ("edit", "link.py", "a - b", "a + b")),
                step("Testing.", TEST, gives="passed|is not 5"),
                DONE,
            ]
        ),
        "budget-runs-out": Run(
            [step("Testing.", TEST, input_tokens=150_000)],
            "USUAL --max-budget-usd 0.01",
            exits=1,
            prints="(?i)budget",
        ),
        "resume-after-api-error": [
            Run([FAILING, *[step("The request is bad.", status=400)] * 2], exits=1, may_fail=True),
            resumed("USUAL --continue"),
        ],
        "resume-after-agent": [
            Run(
                [step("Delegating.", ("delegate", HELPER)), DONE],
                helpers={HELPER: [READ, step("It subtracts.")]},
            ),
            resumed("USUAL --continue", sent=("It subtracts",)),
        ],
        "crashes": chores.CRASHES,
        "stash-and-rebase": chores.STASH_AND_REBASE,
        "interrupted-reply": Run(
            [step("This reply takes its time.\n\n" * 9, seconds=90), DONE],
            "INTERACTIVE",
            keys=[
                TASK,
                Until("takes its time"),
                Press("Escape"),
                Until("Interrupted"),
                "Never mind",
                FINISHED,
            ],
        ),
        "resume-in-terminal": [
            TESTED,
            resumed("INTERACTIVE --resume SESSION", keys=[SECOND_TASK, Until("Nothing else")]),
        ],
    }
}
