"""Gemini CLI's options, its terminal, and its ways of resuming."""

from dataclasses import replace

from support.harnesses.props import (
    TESTED,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    FINISHED,
    TASK,
    Press,
    Run,
    Until,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.gemini/settings.json"
_ID = "3f2b8c1e-7a4d-4e6f-9b0a-1c2d3e4f5a6b"
_QUESTION = {"question": "Is plus the right sign?", "header": "Sign", "type": "yesno"}
_DENY = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "rm"\ndecision = "deny"\npriority = 100\n'

SCENARIOS = {
    "gemini-cli": {
        "resume-by-id": [
            replace(TESTED, arguments=f"USUAL --session-id {_ID}"),
            resumed(f"USUAL --resume {_ID}"),
        ],
        "session-from-file": [
            TESTED,
            resumed(
                "USUAL --session-file USER_HOME/saved.jsonl",
                before="cp ~/.gemini/tmp/*/chats/*.jsonl ~/saved.jsonl",
            ),
        ],
        "piped-input-and-json": Run(
            [FAILING, DONE],
            "USUAL -o stream-json",
            stdin="Traceback of the day\n",
            sent=("Traceback of the day",),
            prints='"tool_result"',
        ),
        "mentioned-files": Run(
            [DONE], prompt="Compare @calc.py with @old.txt", sent=("return a - b", "no longer needed")
        ),
        "worktree": Run(
            [shell("touch new.txt; pwd", "worktrees/feat"), DONE],
            "USUAL --worktree feat",
            files={_SETTINGS: {"experimental": {"worktrees": True}}},
        ),
        "included-folder": Run(
            [tool("write_file", {"file_path": "USER_HOME/lib/new.py", "content": "pass\n"}, "created"), DONE],
            "USUAL --include-directories USER_HOME/lib",
            before="mkdir ~/lib",
        ),
        "denied-by-policy": Run(
            [shell("rm old.txt", "denied"), DONE], files={"~/.gemini/policies/team.toml": _DENY}
        ),
        "editor": Run([FAILING, DONE], "-m gemini-2.5-pro --acp", driver="acp"),
        "question-and-refusal": Run(
            [tool("ask_user", {"questions": [_QUESTION]}, "Yes"), shell("rm old.txt"), DONE],
            "-m gemini-2.5-pro",
            keys=[
                TASK,
                Until("right sign?"),
                Press("Enter"),
                Until("Allow once"),
                Press("Escape"),
                Until("Type your message"),
                "Leave it",
                FINISHED,
            ],
            leaves="test -e old.txt",
        ),
        "users-own-command": Run(
            [DONE],
            "INTERACTIVE",
            keys=[
                Press("!"),
                "touch mine.txt; cat old.txt",
                Until("no longer needed"),
                Press("Escape"),
                TASK,
            ],
            sent=("no longer needed",),
        ),
        "checkpoints-and-compress": Run(
            [EDIT, step("It is fixed."), DONE],
            "INTERACTIVE",
            files={_SETTINGS: {"general": {"checkpointing": {"enabled": True}}}},
            keys=[TASK, Until("It is fixed."), "/compress", Until("ompress"), "Say hello", FINISHED],
            sent=("state_snapshot",),
            leaves="ls -d ~/.gemini/history/*/.git",
        ),
    }
}
