"""Codex's rarer options, and its features used together."""

from dataclasses import replace

from support.harnesses import chores
from support.harnesses.props import (
    RULE,
    UNCOMMITTED,
    answer,
    context,
    hooks,
    png,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    PASSING,
    TASK,
    TEST,
    Run,
    shell,
    step,
    tool,
)
from support.scripted_model import Call, Seen

_HOOKS = "~/.codex/hooks.json"
_CONFIG = "~/.codex/config.toml"
_TRUSTING = "exec --dangerously-bypass-hook-trust TASK"
_REWRITE = {
    "hookEventName": "PreToolUse",
    "permissionDecision": "allow",
    "updatedInput": {"command": "cat old.txt"},
}
_HUNKS = """*** Update File: test_calc.py
@@
-from calc import add
+import calc
@@
-print("1 passed")
+print("ok")
"""

SCENARIOS = {
    "codex": {
        "prompt-from-input": Run([FAILING, DONE], "exec -", stdin=TASK),
        "outside-a-repository": Run(
            [EDIT, PASSING, DONE], "exec --skip-git-repo-check TASK", before="rm -rf .git"
        ),
        "project-settings": Run(
            [shell("echo stage-$STAGE", "stage-dev"), DONE],
            files={".codex/config.toml": 'shell_environment_policy.set.STAGE = "dev"\n'},
        ),
        "own-instructions": Run(
            [FAILING, DONE],
            files={_CONFIG: 'model_instructions_file = "USER_HOME/mine.md"\n', "~/mine.md": RULE},
            sent=(RULE,),
        ),
        "hook-rewrites-command": Run(
            [shell("ls", "no longer needed"), DONE],
            _TRUSTING,
            files={_HOOKS: hooks(PreToolUse=answer(hookSpecificOutput=_REWRITE))},
        ),
        "hook-comments-on-result": Run(
            [FAILING, DONE],
            _TRUSTING,
            files={_HOOKS: hooks(PostToolUse=context("PostToolUse", RULE))},
            sent=(RULE,),
        ),
        "patch-with-two-hunks": Run(
            [
                step("Patching.", ("patch", _HUNKS), gives="Success"),
                step("Again.", ("patch", _HUNKS), gives="Failed to find"),
                DONE,
            ]
        ),
        "polls-a-program": Run(
            [
                step("Starting.", ("start", "echo early; sleep 2; echo late-$((6 * 7))"), gives="session ID"),
                tool(
                    "write_stdin",
                    {"session_id": Seen(r"session ID (\d+)", int), "yield_time_ms": 20_000},
                    "late-42",
                ),
                DONE,
            ]
        ),
        "review-of-a-commit": Run(
            [shell("git show HEAD", r"a \* b"), step("It multiplies.")],
            "exec review --commit HEAD",
            "",
            before=f"{UNCOMMITTED}; git commit -qam Multiply",
        ),
        "resume-after-compaction": [
            Run(
                [step("The context is full.", TEST, input_tokens=990_000), DONE],
                sent=("CHECKPOINT COMPACTION",),
            ),
            resumed("exec resume --last TASK", sent=("was run, and failed",)),
        ],
        "build-in-own-sandbox": replace(chores.BUILD, arguments="exec -s workspace-write TASK"),
    },
    "codex.default-model": {
        "script-views-image": Run(
            [
                step(
                    "Looking.",
                    Call("exec", 'image(await tools.view_image({path: "PROJECT/shot.png"}));'),
                    gives="base64",
                ),
                DONE,
            ],
            files={"shot.png": png()},
        ),
    },
}
