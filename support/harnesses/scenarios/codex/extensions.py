"""Codex with hooks, skills and instruction files."""

from support.harnesses.props import (
    FORMATTED,
    FORMATTER,
    RULE,
    SKILL,
    answer,
    context,
    hooks,
    once,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    PASSING,
    READ,
    TEST,
    Run,
    shell,
    step,
)

_HOOKS = "~/.codex/hooks.json"
_TRUSTING = "exec --dangerously-bypass-hook-trust TASK"  # in place of a review in the terminal
_LOG = "cat >> USER_HOME/hooks.log"

SCENARIOS = {
    "codex": {
        "hook-blocks-command": Run(
            [shell("rm old.txt", "Deleting is not allowed"), DONE],
            _TRUSTING,
            files={_HOOKS: hooks(PreToolUse="echo 'Deleting is not allowed' >&2; exit 2")},
        ),
        "hook-formats": Run(
            [EDIT, PASSING, DONE], _TRUSTING, files={_HOOKS: hooks(PostToolUse=FORMATTER)}, leaves=FORMATTED
        ),
        "hooks-add-context": Run(
            [FAILING, DONE],
            _TRUSTING,
            files={
                _HOOKS: hooks(
                    SessionStart=f"echo {RULE}",
                    UserPromptSubmit=context("UserPromptSubmit", "It is Tuesday."),
                    SessionEnd=_LOG,
                )
            },
            sent=(RULE, "It is Tuesday"),
        ),
        "stop-hook-sends-back": Run(
            [step("Done already."), FAILING, DONE],
            _TRUSTING,
            files={_HOOKS: hooks(Stop=once(answer(decision="block", reason="Run the test first.")))},
            sent=("Run the test first",),
        ),
        "compaction-hooks": Run(
            [step("The context is full.", TEST, input_tokens=990_000), READ, DONE],
            _TRUSTING,
            files={_HOOKS: hooks(PreCompact=_LOG, PostCompact=_LOG)},
            leaves="grep PostCompact ~/hooks.log",
        ),
        "notify-program": Run(
            [DONE],
            files={
                "~/.codex/config.toml": 'notify = ["USER_HOME/notify.sh"]\n',
                "~/notify.sh": '#!/bin/sh\necho "$1" > ~/notified\n',
            },
            leaves="grep turn-complete ~/notified",
        ),
        "skill-and-instructions": Run(
            [FAILING, DONE],
            prompt="Use $sums on the test",
            files={
                ".agents/skills/sums/SKILL.md": SKILL,
                "AGENTS.md": RULE,
                "~/.codex/AGENTS.md": "Answer briefly, please.",
            },
            sent=("check sums twice", RULE, "Answer briefly, please"),
        ),
        "shell-start-up-files": Run(
            [shell("echo stage-$STAGE", "stage-dev"), DONE],
            files={
                "~/.bash_profile": ". ~/.bashrc\n",
                "~/.bashrc": "export STAGE=dev\nmkdir -p ~/.cache/prompt && date > ~/.cache/prompt/last\n",
            },
        ),
    }
}
