import json

from click.testing import CliRunner

from firsthand.cli.read import command
from support.agents import TALK, changed, codex, model


def read(tmp_path, data, *options):
    (tmp_path / "record").write_bytes(data)
    outcome = CliRunner().invoke(command, [str(tmp_path / "record"), *options], catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome


def test_json_has_a_line_for_each_unit_and_damage_goes_to_standard_error(tmp_path):
    outcome = read(tmp_path, b"{oops\n" + codex(TALK)["rollout-s1.jsonl"], "--json")
    lines = [json.loads(line) for line in outcome.stdout.splitlines()]
    assert len(lines) == 12
    assert lines[3] == {
        "writer": "harness",
        "harness": "codex",
        "kind": "tool_input",
        "text": '{"command": "pytest"}',
        "tool": "bash",
        "call_id": "c1",
        "commands": ["pytest"],
        "session": "s1",
        "where": {"file": "record", "entry": "line 5", "field": ""},
    }
    assert "line 1: not JSON" in outcome.stderr


def test_an_agents_text_stays_text_in_a_terminal(tmp_path):
    outcome = read(
        tmp_path, codex(changed(TALK, 8, model("\x1b[2Jgone\nline 99 tool_result")))["rollout-s1.jsonl"]
    )
    assert outcome.stdout.splitlines()[-1].endswith(r"\x1b[2Jgone\nline 99 tool_result")
