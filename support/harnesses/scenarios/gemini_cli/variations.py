"""Gemini CLI's rarer options, and its features used together."""

from support.harnesses import chores
from support.harnesses.props import (
    MCP_COMMAND,
    MCP_SERVER,
    RULE,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    READ,
    Run,
    step,
    tool,
)

_SETTINGS = "~/.gemini/settings.json"
_EVERYWHERE = {
    "file_path": "dos.txt",
    "instruction": "Make it blue.",
    "old_string": "red",
    "new_string": "blue",
    "allow_multiple": True,
}

SCENARIOS = {
    "gemini-cli": {
        "edits-approved-only": Run(
            [READ, EDIT, DONE],
            "-m gemini-2.5-pro --approval-mode auto_edit -p TASK",
            leaves="grep 'a + b' calc.py",
        ),
        "replace-all-in-crlf": Run(
            [tool("replace", _EVERYWHERE, "2 replacements"), DONE], files={"dos.txt": b"red\r\nred\r\n"}
        ),
        "command-in-subfolder": Run(
            [
                tool(
                    "run_shell_command",
                    {"command": "touch here.txt; pwd", "dir_path": "notes"},
                    "project/notes",
                ),
                DONE,
            ]
        ),
        "ignored-file": Run(
            [step("Reading.", ("read", "old.txt"), gives="ignored"), DONE],
            files={".geminiignore": "old.txt\n"},
        ),
        "own-system-prompt": Run(
            [FAILING, DONE],
            files={".gemini/system.md": RULE},
            variables={"GEMINI_SYSTEM_MD": "1"},
            sent=(RULE,),
        ),
        "saves-a-memory": Run(
            [step("Noting it.", ("write", "GEMINI.md", RULE), gives="created"), FAILING, DONE],
            "USUAL -o json",
        ),
        "mcp-picture": Run(
            [tool("mcp_notes_draw", {}, "(?i)image"), DONE],
            files=MCP_SERVER | {_SETTINGS: {"mcpServers": {"notes": MCP_COMMAND}}},
        ),
        "commit-and-push": chores.COMMIT_AND_PUSH,
    }
}
