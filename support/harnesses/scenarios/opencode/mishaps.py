"""opencode when things go wrong, or the work takes a turn."""

from support.harnesses import chores
from support.harnesses.props import (
    resumed,
)
from support.harnesses.scenario import (
    DONE,
    FAILING,
    READ,
    Run,
    step,
    tool,
)

SCENARIOS = {
    "opencode": {
        "wrong-arguments": Run([tool("read", {"path": 7}, "invalid arguments"), READ, DONE]),
        "loose-edit": Run(
            [
                READ,
                step(
                    "Fixing it.",
                    ("edit", "calc.py", "def add(a, b):\n  return a - b", "def add(a, b):\n  return a + b"),
                    gives="applied",
                ),
                DONE,
            ]
        ),
        "out-of-tokens": Run([FAILING, step("This reply is too lo", out_of_tokens=True)]),
        "resume-after-api-error": [
            Run([FAILING, step("The request is bad.", status=400)], exits=1),
            resumed("USUAL --continue"),
        ],
        "build": chores.BUILD,
        "stash-and-rebase": chores.STASH_AND_REBASE,
    }
}
