"""Claude Code with the user's hooks."""

from support.harnesses.props import (
    FORMATTED,
    FORMATTER,
    HELPER,
    RULE,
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
from support.scripted_model import Reply

_SETTINGS = "~/.claude/settings.json"
_LOG = "cat >> USER_HOME/hooks.log"
_ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}

SCENARIOS = {
    "claude-code": {
        "hook-blocks-command": Run(
            [shell("rm old.txt", "Deleting is not allowed"), DONE],
            files={_SETTINGS: hooks(PreToolUse="echo 'Deleting is not allowed' >&2; exit 2")},
            leaves="test -e old.txt",
        ),
        "hook-formats": Run(
            [READ, EDIT, PASSING, DONE],
            files={".claude/settings.json": hooks(PostToolUse=FORMATTER)},
            leaves=FORMATTED,
        ),
        "hooks-after-tools-add-context": Run(
            [READ, FAILING, DONE],
            files={
                _SETTINGS: hooks(
                    PostToolUse=context("PostToolUse", "Lint is clean."),
                    PostToolUseFailure=context("PostToolUseFailure", "Look at the sign."),
                )
            },
            sent=("Lint is clean", "Look at the sign"),
        ),
        "hooks-at-start-add-context": Run(
            [shell("echo stage-$STAGE", "stage-dev"), DONE],
            files={
                _SETTINGS: hooks(
                    SessionStart='git log --oneline; echo "export STAGE=dev" >> "$CLAUDE_ENV_FILE"',
                    UserPromptSubmit=f"echo {RULE}",
                    SessionEnd=_LOG,
                )
            },
            sent=(RULE,),
            leaves="grep SessionEnd ~/hooks.log",
        ),
        "stop-hook-sends-back": Run(
            [step("Done already."), FAILING, DONE],
            files={_SETTINGS: hooks(Stop=once(answer(decision="block", reason="Run the test first.")))},
            sent=("Run the test first",),
        ),
        "stop-hook-commits": Run(
            [READ, EDIT, DONE],
            files={".claude/settings.local.json": hooks(Stop="git commit -qam Checkpoint")},
            leaves="git log | grep Checkpoint",
        ),
        "hook-asks-a-model": Run(
            [FAILING, DONE],
            files={
                _SETTINGS: {
                    "hooks": {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Was the work finished?"}]}]}
                }
            },
            asides={"Was the work finished": Reply('{"ok": true, "reason": "It was."}')},
            sent=("Was the work finished",),
        ),
        "hook-grants-permission": Run(
            [FAILING, DONE],
            "-p TASK --permission-mode manual",
            files={_SETTINGS: hooks(PermissionRequest=answer(hookSpecificOutput=_ALLOW))},
        ),
        "agent-hooks": Run(
            [step("Delegating.", ("delegate", HELPER)), DONE],
            helpers={HELPER: [READ, step("It subtracts.")]},
            files={_SETTINGS: hooks(SubagentStart=context("SubagentStart", RULE), SubagentStop=_LOG)},
            sent=(RULE,),
            leaves="grep SubagentStop ~/hooks.log",
        ),
        "compaction-hooks": Run(
            [READ, step("The context is full.", TEST, input_tokens=990_000), shell("ls"), DONE],
            files={_SETTINGS: hooks(PreCompact=_LOG, PostCompact=_LOG, SessionStart=f"echo {RULE}")},
            leaves="grep PreCompact ~/hooks.log",
        ),
    }
}
