"""Gemini CLI when things go wrong, or the work takes a turn."""

from support.harnesses import chores
from support.harnesses.props import (
    answer,
    hooks,
)
from support.harnesses.scenario import (
    DONE,
    FAILING,
    FINISHED,
    PASSING,
    READ,
    Run,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.gemini/settings.json"

SCENARIOS = {
    "gemini-cli": {
        "hook-crashes": Run(
            [FAILING, DONE],
            files={_SETTINGS: hooks(BeforeTool="touch ~/tried; exit 1")},
            leaves="test -e ~/tried",
        ),
        "hook-hides-result": Run(
            [shell("cat old.txt", "Not for you"), DONE],
            files={_SETTINGS: hooks(AfterTool=answer(decision="deny", reason="Not for you."))},
        ),
        "wrong-arguments": Run([tool("read_file", {"path": 7}, "params must have"), READ, DONE]),
        "writes-outside": Run(
            [
                tool("write_file", {"file_path": "USER_HOME/new.py", "content": "pass\n"}, "(?i)workspace"),
                DONE,
            ]
        ),
        "overwrites-a-file": Run(
            [step("Writing.", ("write", "calc.py", "add = int.__add__\n"), gives="overwrote"), PASSING, DONE]
        ),
        "server-error": Run([step("", status=500), FAILING, DONE]),
        "crashes": chores.CRASHES,
        "prompt-then-terminal": Run([FAILING, DONE], "INTERACTIVE -i TASK", keys=[FINISHED]),
    }
}
