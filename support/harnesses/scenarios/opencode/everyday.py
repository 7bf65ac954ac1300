"""opencode as it is used every day."""

from support.harnesses.scenario import DONE, FAILING, Run

SCENARIOS = {
    "opencode": {
        "project-settings": Run(
            [FAILING, DONE],
            files={"opencode.json": {"username": "tester"}},
            leaves="grep schema opencode.json",
        ),
    }
}
