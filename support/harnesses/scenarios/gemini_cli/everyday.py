"""Gemini CLI as it is used every day."""

from support.harnesses.scenario import DONE, Run, shell, step, tool

_CHAPTERS = {
    f"docs/chapter{n}.txt": "".join(
        f"chapter {n:02}, line {line:03}: {'words ' * 13}\n" for line in range(200)
    )
    for n in range(15)
}

SCENARIOS = {
    "gemini-cli": {
        "usage-statistics": Run([step("Hello.")], prompt="hi", prints="Hello"),
        "search-by-pattern": Run([tool("grep_search", {"pattern": "def add"}, "calc.py"), DONE]),
        "output-ends-in-error": Run(
            [shell("python3 serve.py", "Error: no port given"), DONE],
            files={"serve.py": 'print("starting")\nprint("Error: no port given")\n'},
        ),
        "many-large-files": Run(
            [*(step("Reading on.", ("read", name), gives="line 199") for name in _CHAPTERS), DONE],
            files=_CHAPTERS,
        ),
    }
}
