"""opencode's options, its terminal, and its ways of resuming."""

from support.harnesses.props import (
    TESTED,
    resumed,
)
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

_SETTINGS = "~/.config/opencode/opencode.json"
_OPTIONS = [{"label": "Plus", "description": "Add"}, {"label": "Minus", "description": "Subtract"}]
_QUESTION = {"question": "Which sign is right?", "header": "Sign", "options": _OPTIONS}

SCENARIOS = {
    "opencode": {
        "fork": [TESTED, resumed("USUAL --session SESSION --fork")],
        "plan-then-build": [
            Run([FAILING, DONE], "USUAL --agent plan", sent=("(?i)plan mode",)),
            resumed("USUAL --continue --agent build"),
        ],
        "attached-file-and-json": Run(
            [DONE],
            "USUAL --format json --title Sums -f calc.py",
            sent=("return a - b",),
            prints='"step_finish"',
        ),
        "piped-input-in-subfolder": Run(
            [shell("pwd", "project/notes"), DONE],
            "USUAL --dir notes",
            stdin="Traceback of the day\n",
            sent=("Traceback of the day",),
        ),
        "denied-by-rule": Run(
            [shell("rm old.txt", "rule"), FAILING, DONE],
            files={_SETTINGS: {"permission": {"bash": {"*": "allow", "rm *": "deny"}}}},
        ),
        "editor": Run([FAILING, DONE], "acp", driver="acp"),
        "question-and-own-command": Run(
            [tool("question", {"questions": [_QUESTION]}, "Plus"), DONE],
            "INTERACTIVE",
            keys=[
                Press("!"),
                "touch mine.txt; cat old.txt",
                Until("no longer needed"),
                TASK,
                Until("Which sign"),
                Press("Enter"),
                FINISHED,
            ],
            sent=("no longer needed",),
        ),
        "undo": Run(
            [READ, EDIT, step("It is fixed."), DONE],
            "INTERACTIVE",
            keys=[TASK, Until("It is fixed."), "/undo", Until("reverted"), Press("Enter"), FINISHED],
            leaves="grep 'a - b' calc.py",
        ),
    }
}
