"""opencode's rarer options, and its features used together."""

from support.harnesses import chores
from support.harnesses.props import (
    HELPER,
    RULE,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    PASSING,
    READ,
    TEST,
    Run,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.config/opencode/opencode.json"
_EVERYWHERE = {"filePath": "PROJECT/dos.txt", "oldString": "red", "newString": "blue", "replaceAll": True}

SCENARIOS = {
    "opencode": {
        "replace-all-in-crlf": Run(
            [step("Reading.", ("read", "dos.txt")), tool("edit", _EVERYWHERE, "applied"), DONE],
            files={"dos.txt": b"red\r\nred\r\n"},
        ),
        "nobody-to-ask": Run(
            [shell("rm old.txt")],
            "run TASK",
            files={_SETTINGS: {"permission": {"bash": "ask"}}},
            prints="reject",
            leaves="test -e old.txt",
        ),
        "listed-instructions-and-thinking": Run(
            [step("Testing.", TEST, reasoning="The sign is suspect."), DONE],
            "USUAL --thinking",
            files={_SETTINGS: {"instructions": ["docs/*.md"]}, "docs/style.md": RULE},
            sent=(RULE,),
        ),
        "own-sub-agent-edits": Run(
            [
                tool(
                    "task",
                    {"description": "Fix it", "prompt": HELPER, "subagent_type": "fixer"},
                    "It is fixed",
                ),
                PASSING,
                DONE,
            ],
            helpers={"You fix sums": [READ, EDIT, step("It is fixed.")]},
            files={
                "~/.config/opencode/agents/fixer.md": "---\nmode: subagent\ndescription: Fixes\n---\nYou fix sums.\n"
            },
        ),
        "shell-syntax": chores.SHELL_SYNTAX,
    }
}
