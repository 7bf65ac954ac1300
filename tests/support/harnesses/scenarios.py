"""What the scripted model asks for, in words that fit any harness, and the project that it works on."""

from dataclasses import dataclass, field

from support.scripted_model import Reply

PROJECT_FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": 'from calc import add\n\nassert add(2, 3) == 5, "2 + 3 is not 5"\nprint("1 passed")\n',
    "noisy.py": 'for n in range(6000):\n    print(f"line {n:05} of a long and dull log")\n',
    "odd.py": (
        "import sys\n\n"
        "sys.stdout.buffer.write(b'tab\\there \\x1b[31mred\\x1b[0m crlf\\r\\nbad \\xff\\xfe nul \\x00 end\\n')\n"
        "sys.stdout.buffer.write('北京 ✅ \\u2028 🙂  \\n\\n'.encode())\n"
    ),
    "old.txt": "no longer needed\n",
    ".gitignore": "__pycache__/\n.aider*\n",
}


@dataclass(frozen=True)
class Step:
    """One reply. An action is the name of a method of the harness's toolbox, and its arguments."""

    reply: Reply
    actions: tuple[tuple[str, ...], ...] = ()


def step(text, *actions, **more):
    return Step(Reply(text, **more), actions)


@dataclass(frozen=True)
class Scenario:
    steps: list[Step]
    # The prompts of sub-agents, with their steps.
    helpers: dict[str, list[Step]] = field(default_factory=dict)
    # Some harnesses give up on a cut stream, so the script may be left unfinished.
    may_fail: bool = False


TEST = ("shell", "python3 test_calc.py")
FIX = ("edit", "calc.py", "return a - b", "return a + b  # réparé ✓")
LIST = step("Je regarde les fichiers — ✓", ("shell", "ls -1"))
DONE = step("The test passes now (日本語).", ("finish",))
_HELPER = "Find out what calc.py holds, helper."

SCENARIOS = {
    "short": Scenario(
        [step("Running the test.", TEST), step("Fixing it.", FIX), step("Once more.", TEST), DONE]
    ),
    "basic": Scenario(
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
    "rate-limit": Scenario([LIST, step("", status=429), step("Trying the test.", TEST), DONE]),
    "parallel": Scenario(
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
    "odd-bytes": Scenario(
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
    "unknown-tool": Scenario([step("Trying a tool that is not there.", ("unknown",)), LIST, DONE]),
    "cut-stream": Scenario(
        [
            LIST,
            step("This reply is cut off before it gets to its end. " * 4, TEST, cut=True),
            step("Retrying.", TEST),
            DONE,
        ],
        may_fail=True,
    ),
    "compaction": Scenario(
        [
            LIST,
            step("The context is full.", TEST, input_tokens=990_000),
            step("Going on.", ("shell", "cat calc.py")),
            DONE,
        ]
    ),
    "sub-agent": Scenario(
        [LIST, step("I will delegate.", ("delegate", _HELPER)), step("Testing.", TEST), DONE],
        helpers={_HELPER: [step("Looking.", ("read", "calc.py")), step("It subtracts.", ("report",))]},
    ),
    "background": Scenario(
        [
            step("This takes a while.", ("start", "echo early; sleep 2; python3 test_calc.py")),
            step("Meanwhile.", ("shell", "sleep 4; echo waited")),
            step("Now for real.", TEST),
            DONE,
        ]
    ),
    "pipe": Scenario(
        [
            step("Only the end of it.", ("shell", "python3 test_calc.py 2>&1 | tail -n 1")),
            step("Carrying on regardless.", ("shell", "python3 test_calc.py || true")),
            step("The test still fails.", ("finish",)),
        ]
    ),
    "edits": Scenario(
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
SCENARIOS["mixed"] = Scenario([*(step for name in _MIXED for step in SCENARIOS[name].steps[:-1]), DONE])
# A later turn of the same session, or another run in the same folder.
FOLLOW_UP = Scenario(
    [step("One more look.", ("shell", "cat test_calc.py")), step("Nothing else to do.", ("finish",))]
)
