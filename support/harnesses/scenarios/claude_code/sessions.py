"""Claude Code's options, permissions and ways of resuming."""

import json
from dataclasses import replace

from support.harnesses.props import (
    RULE,
    SCHEMA,
    TESTED,
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    EDIT,
    FAILING,
    READ,
    Run,
    shell,
    step,
    tool,
)
from support.harnesses.setups import KEY

_ID = "3f2b8c1e-7a4d-4e6f-9b0a-1c2d3e4f5a6b"
_MESSAGES = "".join(
    json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n"
    for text in ("Run the test", "Say how it went")
)

SCENARIOS = {
    "claude-code": {
        "resume-by-id": [
            replace(TESTED, arguments=f"USUAL --session-id {_ID}"),
            resumed(f"USUAL --resume {_ID}"),
        ],
        "resume-by-name-with-another-model": [
            replace(TESTED, arguments="USUAL --name sums"),
            resumed("USUAL --resume sums --model haiku"),
        ],
        "resume-after-turn-limit": [
            Run([replace(FAILING, gives=None)], "USUAL --max-turns 1", exits=1),
            resumed("USUAL --continue"),
        ],
        "streamed-input-and-output": Run(
            [FAILING, DONE],
            "-p --allowedTools Bash --input-format stream-json --output-format stream-json "
            "--verbose --include-partial-messages",
            "",
            stdin=_MESSAGES,
            sent=("Say how it went",),
        ),
        "piped-input": Run(
            [DONE],
            "USUAL --output-format json",
            stdin="Traceback: 2 + 3 is not 5\n",
            sent=("Traceback",),
            prints='"result"',
        ),
        "structured-output": Run(
            [FAILING, tool("StructuredOutput", {"passed": False}, None)],
            f"USUAL --output-format json --json-schema '{json.dumps(SCHEMA)}'",
            prints='"structured_output":{"passed":false',
        ),
        "own-system-prompt": Run(
            [FAILING, DONE],
            f"USUAL --system-prompt 'You add.' --append-system-prompt '{RULE}' --debug-file debug.log",
            sent=(RULE,),
            leaves="test -s debug.log",
        ),
        "bare": Run([FAILING, DONE], "USUAL --bare", variables={"ANTHROPIC_API_KEY": KEY}),
        "added-folder": Run(
            [tool("Write", {"file_path": "USER_HOME/lib/new.py", "content": "pass\n"}, "created"), DONE],
            "USUAL --add-dir USER_HOME/lib",
            before="mkdir ~/lib",
        ),
        "denied-by-rule": Run(
            [shell("rm old.txt", "denied"), step("Reading.", ("read", "old.txt"), gives="denied by"), DONE],
            files={".claude/settings.json": {"permissions": {"deny": ["Bash(rm:*)", "Read(old.txt)"]}}},
        ),
        "nobody-to-ask": Run(
            [shell("python3 test_calc.py", "(?i)approval|denied"), READ, EDIT, DONE],
            "-p TASK --permission-mode manual",
            leaves="grep 'a - b' calc.py",
        ),
        "fallback-model": Run(
            [*[step("", status=529)] * 3, FAILING, DONE],
            "USUAL --fallback-model sonnet",
            sent=('"model": "claude-sonnet',),
        ),
        "prompt-too-long": Run(
            [READ, FAILING, step("prompt is too long: 1000900 tokens > 1000000 maximum", status=400), DONE],
            sent=("detailed summary",),
        ),
        "empty-reply": Run([FAILING, step("", reasoning="Nothing to say.")]),
    }
}
