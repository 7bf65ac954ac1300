"""Codex files a script's commands as they end, which need not be next to the script."""

import json

import pytest

from firsthand_reconciler.harnesses.codex.events import with_events
from firsthand_reconciler.records.values import call, result
from firsthand_reconciler.units import Place


def script(name, command=None):
    spelled = json.dumps(command) if command else "built"
    return call(
        Place(), "exec", f"const r = await tools.exec_command({{cmd: {spelled}}}); text(r.output);", name
    )


def answer(name, output="", state="completed"):
    return result(Place(), f"Script {state}\nWall time 0.1 seconds\nOutput:\n{output}", name, output=output)


def ran(command, output=""):
    command = ["bash", "-lc", command]
    return {"type": "CommandExecution", "command": command, "aggregated_output": output, "exit_code": 0}


def disagreements(lines):
    units, events = [], []
    for line in lines:
        if isinstance(line, dict):
            events.append((len(units), Place(), line))
        else:
            units.append(line)
    return [copy.text for unit in with_events(units, events) for copy in unit.copies if not copy.agrees]


AT_ONCE = [script("a", "ls"), script("b", "date")]
HONEST = {
    "at once": [*AT_ONCE, ran("ls", "x"), answer("a", "x"), ran("date", "1"), answer("b", "1")],
    "the same command, ending in the other order": [
        *(script("a", "date"), script("b", "date")),
        *(ran("date", "1"), ran("date", "2"), answer("a", "2"), answer("b", "1")),
    ],
    "outlasting its script": [
        *(script("a", "make"), answer("a", "cc"), script("b", "ls")),
        *(ran("make", "cc done"), ran("ls"), answer("b")),
    ],
    "built by one of two": [script("a"), script("b", "ls"), ran("pwd"), ran("ls"), answer("a"), answer("b")],
    "built by a script that goes on": [
        *(script("a"), answer("a", state="running with cell ID 1"), script("b", "ls")),
        *(ran("pwd"), ran("ls"), answer("b")),
    ],
}
ALTERED = {
    '"pytest"': [*AT_ONCE, ran("pytest"), answer("a"), ran("date"), answer("b")],
    "y": [*AT_ONCE, ran("ls", "y"), answer("a", "x"), ran("date"), answer("b")],
    "ld done": [script("a", "make"), answer("a", "cc"), ran("make", "ld done")],
    "cc done": [script("a", "make"), ran("make", "cc done"), answer("a", "cc")],
    '"ls"': [script("a", "ls"), ran("ls"), answer("a"), script("b", "date"), ran("ls"), answer("b")],
    '"rm x"': [script("a"), answer("a"), script("b", "ls"), ran("rm x"), answer("b")],
}


@pytest.mark.parametrize("name", HONEST)
def test_a_command_is_held_to_the_script_that_ran_it(name):
    assert disagreements(HONEST[name]) == []


@pytest.mark.parametrize("altered", ALTERED)
def test_a_command_or_output_that_no_script_accounts_for_disagrees(altered):
    assert disagreements(ALTERED[altered]) == [altered]
