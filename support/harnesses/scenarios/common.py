"""Scenarios in words that fit any harness."""

from dataclasses import replace

from support.harnesses.scenario import DONE, FIX, FOLLOW_UP, SECOND_TASK, TASK, TEST, Run, step

LIST = step("Je regarde les fichiers — ✓", ("shell", "ls -1"))
_HELPER = "Find out what calc.py holds, helper."

_SINGLE = {
    "short": Run([step("Running the test.", TEST), step("Fixing it.", FIX), step("Once more.", TEST), DONE]),
    "basic": Run(
        [
            LIST,
            step("Reading it.", ("read", "calc.py")),
            step("  Running the test.  \n", TEST),
            step("The sign is wrong; fixing it 🙂", FIX, reasoning="Minus should be plus — réfléchi."),
            step("Now a long log.", ("shell", "python3 noisy.py")),
            step("", TEST),
            DONE,
        ]
    ),
    "rate-limit": Run([LIST, step("", status=429), step("Trying the test.", TEST), DONE]),
    "parallel": Run(
        [
            step(
                "Three at once.",
                ("shell", "sleep 0.3; echo slow"),
                ("shell", "echo quick"),
                ("read", "calc.py"),
            ),
            step("The same twice.", TEST, TEST),
            step("Again.", TEST),
            step("Again.", TEST),
            DONE,
        ]
    ),
    "odd-bytes": Run(
        [
            step("Odd output \u2028 ahead.\n#### not a heading\n> not a quote", ("shell", "python3 odd.py")),
            step("No output.", ("shell", "true")),
            step(
                "Quotes.",
                ("shell", """printf '%s\\n' "it's" 'a "b"' $((6 * 7)) | sort; echo oops >&2; (exit 3)"""),
            ),
            step("No such program.", ("shell", "no-such-program --help")),
            DONE,
        ]
    ),
    "unknown-tool": Run([step("Trying a tool that is not there.", ("unknown",)), LIST, DONE]),
    "cut-stream": Run(
        [
            LIST,
            step("This reply is cut off before it gets to its end. " * 4, TEST, cut=True),
            step("Retrying.", TEST),
            DONE,
        ],
        may_fail=True,
    ),
    "compaction": Run(
        [
            LIST,
            step("The context is full.", TEST, input_tokens=990_000),
            step("Going on.", ("shell", "cat calc.py")),
            DONE,
        ]
    ),
    "sub-agent": Run(
        [LIST, step("I will delegate.", ("delegate", _HELPER)), step("Testing.", TEST), DONE],
        helpers={_HELPER: [step("Looking.", ("read", "calc.py")), step("It subtracts.", ("report",))]},
    ),
    "background": Run(
        [
            step("This takes a while.", ("start", "echo early; sleep 2; python3 test_calc.py")),
            step("Meanwhile.", ("shell", "sleep 4; echo waited")),
            step("Now for real.", TEST),
            DONE,
        ]
    ),
    "pipe": Run(
        [
            step("Only the end of it.", ("shell", "python3 test_calc.py 2>&1 | tail -n 1")),
            step("Carrying on regardless.", ("shell", "python3 test_calc.py || true")),
            step("The test still fails.", ("finish",)),
        ]
    ),
    "edits": Run(
        [
            step("A new file.", ("write", "notes/plan ✓.md", "# Plan\n\n1. Add, don't subtract.\n")),
            step("Reading first.", ("read", "calc.py")),
            step("An edit that cannot apply.", ("edit", "calc.py", "return a * b", "return 0")),
            step("One that can.", FIX),
            step("Tidying.", ("shell", "mv noisy.py loud.py && rm old.txt && echo done > log.txt")),
            step("Testing.", ("shell", "cd notes && ls && cd .. && python3 test_calc.py")),
            DONE,
        ]
    ),
}
_MIXED = ("rate-limit", "unknown-tool", "parallel", "odd-bytes", "pipe", "edits")
_SINGLE["mixed"] = Run([*(step for name in _MIXED for step in _SINGLE[name].steps[:-1]), DONE])
_SHORT = _SINGLE["short"]


def scenarios(setup):
    """Those that this setup can play."""
    found = _SINGLE | {
        "second-run": [_SHORT, Run(FOLLOW_UP, prompt=SECOND_TASK)],
        "two-at-once": [
            replace(_SHORT, before=setup.creates_state),
            Run(FOLLOW_UP, prompt=SECOND_TASK, alongside=True),
        ],
    }
    if setup.resume is not None:
        keys = None if "TASK" in setup.resume else [SECOND_TASK]
        found["resume"] = [_SHORT, Run(FOLLOW_UP, setup.resume, SECOND_TASK, keys=keys, resumes=True)]
    if setup.interactive is not None:
        later = {SECOND_TASK: FOLLOW_UP} if setup.quit else {}
        found["interactive"] = Run(_SHORT.steps, setup.interactive, keys=[TASK, *later], helpers=later)
    if not hasattr(setup.toolbox, "delegate"):
        del found["sub-agent"]
    if setup.gives_up_on_429:
        del found["rate-limit"]
        found["mixed"] = Run([step for step in found["mixed"].steps if step.reply.status != 429])
    return found
