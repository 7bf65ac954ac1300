"""Blame of what real harnesses wrote with their own tools, in a clone that has since been moved."""

import json

import pytest

from support.harnesses.props import FORMATTER, hooks
from support.harnesses.scenario import DONE, EDIT, READ, Run, shell, step

pytestmark = [pytest.mark.live, pytest.mark.extended]

WRITE = step("A new file.", ("write", "new.py", "def one():\n    return 1\n"))
MINE = "echo '# mine' >> calc.py"


def blamed(cli, tmp_path, path):
    done = cli("blame", path, "--json", cwd=tmp_path / "live" / "project")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    "setup", ["claude-code", "codex", "mini-swe-agent", "gemini-cli", "opencode", "openhands"]
)
def test_edits_and_commands_have_their_steps(setup, play, cli, tmp_path):
    play(setup, Run([READ, EDIT, WRITE, shell("seq 7 7 >> new.py"), DONE], before=MINE))
    calc, new = (blamed(cli, tmp_path, path) for path in ("calc.py", "new.py"))
    assert [row["step"] for row in (*calc, *new)] == [None, 2, None, 3, 3, 4]
    assert [row["verdict"] for row in calc] == [None, "corroborated", None]
    assert calc[1]["harness"] == setup and calc[1]["model"]


def test_an_edit_in_the_models_text(play, cli, tmp_path):
    play("aider", Run([EDIT], before=MINE))
    assert [row["harness"] for row in blamed(cli, tmp_path, "calc.py")] == [None, "aider", None]


def test_a_line_that_a_hook_formatted_belongs_to_the_edit(play, cli, tmp_path):
    play(
        "claude-code", Run([READ, EDIT, DONE], files={".claude/settings.json": hooks(PostToolUse=FORMATTER)})
    )
    _, line = blamed(cli, tmp_path, "calc.py")
    assert (line["text"], line["step"]) == ("    return a + b", 2)
