"""Records that resemble another format, are packed, or hold more than their reader knows."""

import json

import pytest

from firsthand_proto.errors import FormatError
from firsthand_reconciler.harnesses.reading import read_files, read_path
from firsthand_reconciler.wire.compression import zstd
from support.agents import TALK, atif, claude_code, codex, gemini_cli, json_lines, wire
from support.audits import as_files, audit_of

CODE = "Try this:\n```bash\nrm -r build\n```"
MADE_UP = {
    "role": "assistant",
    "content": [{"type": "tool_use", "name": "Bash", "input": {"command": "pytest"}}],
}


def test_the_history_of_clines_editor_extension_is_refused_by_name():
    opening = [
        {"type": "text", "text": "<task>\nFix it\n</task>"},
        {"type": "text", "text": "<environment_details>"},
    ]
    history = [{"role": "user", "content": opening}, {"role": "assistant", "content": CODE}]
    with pytest.raises(FormatError, match="Cline's editor extension"):
        read_files(as_files(history))


def test_an_early_codex_rollout_is_read_as_that():
    items = [json.loads(line)["payload"] for line in codex(TALK).popitem()[1].splitlines()[1:]]
    header = {"id": "s1", "timestamp": "2025-06-01T10:00:00Z", "instructions": None}
    for state in ([], [{"record_type": "state"}]):
        record = read_files(json_lines("rollout.jsonl", [header, *state, *items]))
        assert record.harness == "codex"
        assert [unit.commands[0] for unit in record.units if unit.commands] == [
            "pytest",
            "sed -i s/-/+/ calc.py",
            "pytest",
        ]


@pytest.mark.parametrize(
    ("answer", "commands"), [("Thanks!", []), ("<returncode>0</returncode>", ["rm -r build"])]
)
def test_a_code_block_in_any_programs_chat_is_a_command_only_if_a_status_answers_it(answer, commands):
    chat = [{"role": "assistant", "content": CODE}, {"role": "user", "content": answer}]
    assert [unit.commands[0] for unit in read_files(as_files(chat)).units if unit.commands] == commands


def test_whole_entries_that_share_a_line_are_all_read():
    ((name, data),) = claude_code(TALK).items()
    audit = audit_of(wire(TALK), {name: data.replace(b"\n", b"", 2)}, strict=True)
    assert audit.verdict == "corroborated"


def test_a_packed_rollout_is_read_alone_and_in_a_folder(tmp_path):
    ((name, data),) = codex(TALK).items()
    packed = tmp_path / f"{name}.zst"
    packed.write_bytes(zstd.compress(data))
    plain = [unit.text for unit in read_files({name: data}).units]
    assert [[unit.text for unit in read_path(path).units] for path in (packed, tmp_path)] == [plain, plain]
    packed.write_bytes(zstd.compress(data)[:4] + b"damaged" * 9)
    with pytest.raises(FormatError, match="cannot be unpacked"):
        read_path(tmp_path)


@pytest.mark.parametrize(
    "record",
    [
        claude_code((*TALK, {"type": "progress", "data": {"message": {"message": MADE_UP}}})),
        claude_code((*TALK, {"type": "progress", "data": {"type": "bash_progress", "output": "9 passed"}})),
        claude_code((*TALK, {"type": "checkpoint", "steps": [MADE_UP]})),
        codex((*TALK, {"type": "replay", "payload": {"type": "function_call", "arguments": "pytest"}})),
        {name: data + json.dumps({"$later": MADE_UP}).encode() for name, data in gemini_cli(TALK).items()},
        atif(TALK) | {"more_steps": [MADE_UP]},
    ],
)
def test_a_step_where_the_reader_expects_none_is_counted_as_unread(record):
    audit = audit_of(wire(TALK), record)
    assert (audit.verdict, audit.to_json()["unwitnessed"][0]["rules"]) == ("corroborated", ["unread-entry"])
    assert audit_of(wire(TALK), record, strict=True).verdict == "incomplete"
