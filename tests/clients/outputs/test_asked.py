"""Which starting programs count as the model's commands."""

import json

import pytest

from firsthand.run.witness.output.asked import AskedCommands
from firsthand_reconciler.harnesses.registry import harnesses
from support.streams import completion

SCRIPT = (
    "for (const n of names) await tools.exec_command({cmd: `wc -l ${n}.py`}); run('ls \\'a b\\'', `${x}`);"
)


def asked_of(harness, tool, arguments):
    asked = AskedCommands(harnesses()[harness].description)
    calls = [{"id": "c", "function": {"name": tool, "arguments": arguments}}]
    asked.hear(1, "/v1/chat/completions", {}, completion("", tool_calls=calls))
    return lambda text: asked.take(["bash", "-c", text], "/usr/bin/bash")


def test_a_command_is_tapped_as_often_as_it_was_asked_for():
    take = asked_of("mini-swe-agent", "bash", json.dumps({"command": "env"}))
    assert [take("env -0"), take("env"), take("env")] == [False, True, False]


def test_a_scripts_strings_and_templates_are_commands_but_a_bare_placeholder_is_not():
    take = asked_of("codex", "exec", SCRIPT)
    assert all(map(take, ["wc -l a.py", "wc -l b.py", "wc -l c.py", "ls 'a b'"]))
    assert not take("env")


@pytest.mark.parametrize(
    ("command", "evaluated"),
    [("cd /work && make", "make \\< /dev/null"), ("make < /dev/null", "'make < /dev/null'")],
)
def test_a_command_is_known_in_its_harnesss_wrapper(command, evaluated):
    take = asked_of("claude-code", "Bash", json.dumps({"command": command}))
    assert take(f"source snapshot.sh && eval {evaluated} && pwd -P >| /tmp/cwd")
