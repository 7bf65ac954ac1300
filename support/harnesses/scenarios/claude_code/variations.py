"""Claude Code's rarer options, and its features used together."""

from dataclasses import replace

from support.harnesses.props import (
    NOTEBOOK,
    RULE,
    UNCOMMITTED,
    answer,
    hooks,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    FINISHED,
    FIX,
    PASSING,
    READ,
    SECOND_TASK,
    TASK,
    TEST,
    Run,
    Until,
    shell,
    step,
    tool,
)

_SETTINGS = "~/.claude/settings.json"
_STYLE = "---\nname: terse\ndescription: Few words\n---\nUse few words.\n"
_NEW_CELL = {
    "notebook_path": "PROJECT/sums.ipynb",
    "cell_id": "one",
    "cell_type": "markdown",
    "new_source": "# Sums",
    "edit_mode": "insert",
}
_LATER = {"type": "command", "command": "date > USER_HOME/later.log", "async": True}

SCENARIOS = {
    "claude-code": {
        "output-style": Run(
            [FAILING, DONE],
            files={"~/.claude/output-styles/terse.md": _STYLE, _SETTINGS: {"outputStyle": "terse"}},
            sent=("Use few words",),
        ),
        "safe-mode": Run([READ, EDIT, PASSING, DONE], "USUAL --safe-mode"),
        "restricted": Run(
            [READ, EDIT, DONE],
            "-p TASK --restricted --permission-mode acceptEdits",
            leaves="grep 'a + b' calc.py",
        ),
        "moved-prompt-sections": Run([FAILING, DONE], "USUAL --exclude-dynamic-system-prompt-sections"),
        "messages-to-user": Run(
            [tool("SendUserMessage", {"message": "Nearly there.", "status": "normal"}, "delivered"), DONE],
            "USUAL --brief",
            variables={"CLAUDE_CODE_BRIEF": "1"},
        ),
        "plugin-folder-with-command": Run(
            [FAILING, DONE],
            "USUAL --plugin-dir USER_HOME/team",
            "/team:check",
            files={"~/team/.claude-plugin/plugin.json": {"name": "team"}, "~/team/commands/check.md": RULE},
            sent=(RULE,),
        ),
        "settings-set-variables": Run(
            [shell("echo $PYTHONPATH; python3 test_calc.py", "lib"), DONE],
            files={".claude/settings.json": {"env": {"PYTHONPATH": "lib"}}},
        ),
        "hook-in-background": Run(
            [READ, FAILING, DONE],
            files={_SETTINGS: {"hooks": {"PostToolUse": [{"hooks": [_LATER]}]}}},
            leaves="test -s ~/later.log",
        ),
        "hook-ends-the-turn": Run(
            [replace(READ, gives=None)],
            files={
                _SETTINGS: hooks(
                    PostToolUse="touch USER_HOME/ended; "
                    + answer(**{"continue": False, "stopReason": "Enough."})
                )
            },
            leaves="test -e ~/ended",
        ),
        "notebook-cell-added": Run(
            [
                step("Reading.", ("read", "sums.ipynb")),
                tool("ToolSearch", {"query": "notebook"}, "tool_reference"),
                tool("NotebookEdit", _NEW_CELL, "Inserted"),
                DONE,
            ],
            files={"sums.ipynb": NOTEBOOK},
        ),
        "edits-in-one-reply": Run(
            [
                READ,
                step(
                    "All at once.",
                    FIX,
                    ("write", "notes/a.md", "A\n"),
                    ("edit", "calc.py", "add(a, b)", "add(a, b=0)"),
                    TEST,
                    gives="1 passed",
                ),
                DONE,
            ]
        ),
        "long-file-and-line": Run(
            [
                step("Reading.", ("read", "long.txt"), gives="row 1"),
                step("Reading.", ("read", "wide.txt"), gives="word"),
                DONE,
            ],
            files={"long.txt": "".join(f"row {n}\n" for n in range(3000)), "wide.txt": "word " * 1000},
        ),
        "resume-after-compaction": [
            Run(
                [READ, step("The context is full.", TEST, input_tokens=990_000), DONE],
                sent=("detailed summary",),
            ),
            resumed("USUAL --continue", sent=("calc.py fails",)),
        ],
        "resume-after-users-edit": [
            Run([READ, DONE]),
            Run(
                [READ, DONE],
                "USUAL --continue",
                SECOND_TASK,
                before="echo '# mine' >> calc.py",
                resumes=True,
                sent=("# mine",),
            ),
        ],
        "simplify-command": Run([shell("git diff", r"a \* b"), DONE], prompt="/simplify", before=UNCOMMITTED),
        "skipped-permissions": Run(
            [shell("rm old.txt && echo removed", "removed"), DONE],
            "-p TASK --dangerously-skip-permissions",
            variables={"IS_SANDBOX": "1"},
        ),
        "compact-in-terminal": Run(
            [FAILING, step("It fails."), DONE],
            "INTERACTIVE",
            keys=[TASK, Until("It fails."), "/compact", Until("Compacted"), "Go on", FINISHED],
            sent=("detailed summary",),
        ),
    }
}
