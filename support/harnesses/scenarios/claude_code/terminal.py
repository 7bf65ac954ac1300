"""Claude Code in a terminal."""

from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    FINISHED,
    READ,
    TASK,
    Press,
    Run,
    Until,
    shell,
    step,
    tool,
)
from support.scripted_model import Reply, Seen

_QUESTION = {
    "question": "Which sign is right?",
    "header": "Sign",
    "multiSelect": False,
    "options": [{"label": "Plus", "description": "Add"}, {"label": "Minus", "description": "Subtract"}],
}
_MANUAL = "--permission-mode manual"
_READY = Until("for shortcuts")

SCENARIOS = {
    "claude-code": {
        "user-allows-and-refuses": Run(
            [FAILING, shell("rm old.txt", "rejected"), DONE],
            _MANUAL,
            keys=[
                _READY,
                TASK,
                Until("Do you want"),
                Press("Enter"),
                Until("rm old.txt"),
                Press("Escape"),
                Until("Interrupted"),
                "Leave it",
                FINISHED,
            ],
        ),
        "user-always-allows": Run(
            [FAILING, DONE],
            _MANUAL,
            keys=[_READY, TASK, Until("Do you want"), Press("2"), FINISHED],
            leaves="grep python3 .claude/settings.local.json",
        ),
        "question-to-user": Run(
            [tool("AskUserQuestion", {"questions": [_QUESTION]}, "Plus"), DONE],
            "INTERACTIVE",
            keys=[TASK, Until("Which sign"), Press("Enter"), FINISHED],
        ),
        "plan-mode": Run(
            [
                tool(
                    "Write",
                    {"file_path": Seen(r"(/[\w/-]+/\.claude/plans/[\w-]+\.md)"), "content": "1. Add.\n"},
                    "created",
                ),
                tool("ToolSearch", {"query": "select:ExitPlanMode"}, "tool_reference"),
                tool("ExitPlanMode", {}, "approved"),
                DONE,
            ],
            "--permission-mode plan",
            keys=[Until("plan mode"), TASK, Until("Would you like to proceed"), Press("Enter"), FINISHED],
        ),
        "interrupted-command": Run(
            [shell("echo started-$((6 * 7)); python3 -c 'import time; time.sleep(90)'"), DONE],
            "INTERACTIVE",
            keys=[TASK, Until("started-42"), Press("Escape"), Until("Interrupted"), "Never mind", FINISHED],
            sent=("interrupted by user",),
        ),
        "message-while-working": Run(
            [shell("echo started-$((6 * 7)); python3 -c 'import time; time.sleep(15)'"), DONE],
            "INTERACTIVE",
            keys=[TASK, Until("started-42"), "Mind the sign too", FINISHED],
            sent=("Mind the sign too",),
        ),
        "users-own-command": Run(
            [DONE],
            "INTERACTIVE",
            keys=[Press("!"), "touch mine.txt; cat old.txt", Until("no longer needed"), TASK],
            sent=("bash-stdout",),
        ),
        "clear-and-local-commands": Run(
            [FAILING, step("It fails."), DONE],
            "INTERACTIVE",
            keys=[
                TASK,
                Until("It fails."),
                "/clear",
                Press("End"),
                "/model sonnet",
                Until("Set model"),
                "Say hello",
                FINISHED,
            ],
            sent=('"model": "claude-sonnet',),
        ),
        "rewind": Run(
            [READ, EDIT, step("It is fixed."), DONE],
            "INTERACTIVE",
            keys=[
                TASK,
                Until("It is fixed."),
                "/rewind",
                Until("Restore"),
                Press("Up"),
                Press("Enter"),
                Until("Restore code and conversation"),
                Press("Enter"),
                Until("accept edits"),
                Press("Enter"),
                FINISHED,
            ],
            leaves="grep 'a - b' calc.py",
        ),
        "status-line-and-side-question": Run(
            [FAILING, DONE],
            "INTERACTIVE",
            files={
                "~/.claude/settings.json": {
                    "statusLine": {"type": "command", "command": "echo on-$(git branch --show-current)"}
                }
            },
            keys=[
                Until("on-main"),
                TASK,
                FINISHED,
                "/btw what is a sum",
                Until("What adding gives"),
                Press("Escape"),
            ],
            asides={"what is a sum": Reply("What adding gives.")},
        ),
    }
}
