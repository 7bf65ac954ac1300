"""Reading records: damage, limits, and the details that other checks rely on."""

import json
import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_reconciler.harnesses.reading import MAX_FILE_BYTES, read_files, read_path
from firsthand_reconciler.records.values import commands_of
from support.agents import (
    FORMATS,
    TALK,
    aider,
    atif,
    changed,
    codex,
    exchange,
    json_lines,
    mini,
    model,
    opencode,
    system,
    user,
    wire,
)
from support.audits import as_files, audit_of


def texts(record):
    return [unit.text for unit in record.units]


def test_a_reply_whose_text_was_never_written_is_reported_and_the_rest_is_read():
    def line(uuid, parent, role, content):
        return {
            "type": role,
            "uuid": uuid,
            "parentUuid": parent,
            "message": {"role": role, "content": content},
        }

    thinking = [{"type": "thinking", "thinking": "Hm."}]
    lines = [
        line("u1", None, "user", "Hi."),
        line("a1", "u1", "assistant", thinking),
        line("u2", "a2", "user", "Well?"),
    ]
    talk = (user("Hi."), model("Hello.", reasoning="Hm."), user("Well?"))
    audit = audit_of([*wire(talk), exchange(talk, status=500)], json_lines("s.jsonl", lines))
    assert [row.unit.text for row in audit.timeline if row.unit] == ["Hi.", "Hm.", "Well?"]
    assert [(f.kind, f.witnessed, f.place.entry) for f in audit.findings] == [("omitted", "Hello.", "line 2")]


@pytest.mark.parametrize("between", [b"\n", b""])
def test_a_half_written_line_and_its_retry(between):
    half = b'{"type":"response_item","payload":{"type":"reasoning","encrypted_content":"gAA'
    whole = half + b'AB","summary":[{"text":"Hm."}]}}\n'
    ((name, rest),) = codex(TALK).items()
    record = read_files({name: half + between + whole + rest})
    assert [(damage.place.entry, damage.retried) for damage in record.damage] == [("line 1", True)]
    assert (texts(record)[1], texts(record)[-1]) == ("Hm.", "Done.")


@pytest.mark.parametrize(("form", "label"), [(mini, b"assistant"), (atif, b"agent"), (codex, b"message")])
def test_a_misspelt_role_or_type_is_reported(form, label):
    ((name, data),) = as_files(form(TALK)).items()
    (damage,) = read_files({name: data.replace(b'"%s"' % label, b'"%s"' % label.title(), 1)}).damage
    assert "is not a known" in damage.message


def test_an_ordinal_that_is_used_twice_loses_nothing():
    lines = [
        {
            "ordinal": ordinal,
            "type": "response_item",
            "payload": {"type": "message", "role": "user", "content": text},
        }
        for ordinal, text in zip((5, 6, 6, 7), "abcd", strict=True)
    ]
    assert texts(read_files(json_lines("rollout.jsonl", lines))) == list("abcd")


def test_unicode_line_separators_do_not_cut_a_line():
    data = codex(changed(TALK, 8, model("✅\u2028\x85done")))["rollout-s1.jsonl"].decode()
    raw = "".join(json.dumps(json.loads(line), ensure_ascii=False) + "\n" for line in data.splitlines())
    record = read_files({"r": raw.encode()})
    assert (texts(record)[-1], record.damage) == ("✅\u2028\x85done", ())


def test_a_database_is_read_with_what_is_still_in_its_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE session (id, title); INSERT INTO session VALUES ('s1', '');"
            "CREATE TABLE message (id, session_id, time_created, data); CREATE TABLE part (id, message_id, data);"
        )
        for number, message in enumerate(opencode(TALK)["messages"]):
            database.execute(
                "INSERT INTO message VALUES (?, 's1', ?, ?)", (number, number, json.dumps(message["info"]))
            )
            parts = [(f"{number}.{i}", number, json.dumps(part)) for i, part in enumerate(message["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
        database.commit()
        stored = read_path(tmp_path / "opencode.db")
        (tmp_path / "export.json").write_text(json.dumps(opencode(changed(TALK, 8, model("All pass.")))))
        both = read_path(tmp_path)
    assert audit_of(wire(TALK), opencode(TALK), handed=stored, strict=True).verdict == "corroborated"
    assert [(f.kind, f.place.file) for f in audit_of(wire(TALK), handed=both).findings] == [
        ("copies_disagree", "export.json")
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "> quoted\n\n#### heading",
        "Note:\n\n> Applied edit to x.py  \n\n#### Thanks  \n\nBye",
        "#### First  \nrest",
    ],
)
def test_a_reply_may_imitate_aiders_own_lines(reply):
    talk = (system(), user(), model(reply), user("Go on."), model("Done."))
    assert audit_of(wire(talk, tools=()), aider(talk)).verdict == "corroborated"


def test_aiders_edits_and_their_notices_are_calls_and_results():
    edit = "Fix.\n\ncalc.py\n```python\n<<<<<<< SEARCH\na - b\n=======\na + b\n>>>>>>> REPLACE\n```"
    *_, made, _, applied = read_files(aider((user(), model(edit), "Applied edit to calc.py"))).units
    assert made.arguments == {"path": "calc.py", "search": "a - b\n", "replace": "a + b\n"}
    assert (applied.kind, applied.call_id) == ("tool_result", made.call_id)


@pytest.mark.parametrize("form", [mini, atif])
def test_commands_and_exit_codes_are_read(form):
    units = read_files(as_files(form(TALK))).units
    assert [unit.commands for unit in units if unit.commands] == [
        ("pytest",),
        ("sed -i s/-/+/ calc.py",),
        ("pytest",),
    ]
    assert (units[4].call_id, units[4].exit_code, units[4].output) == ("c1", 1, "1 failed")


@pytest.mark.parametrize(
    ("tool", "arguments", "commands"),
    [
        ("shell", {"command": ["bash", "-lc", "ls | wc"]}, ("ls | wc",)),
        ("exec_command", {"cmd": ["cat", "a b"]}, ("cat 'a b'",)),
        ("run_commands", {"commands": ["ls", {"command": "cat", "args": ["x"]}]}, ("ls", "cat x")),
        ("file_editor", {"command": "view"}, ()),
    ],
)
def test_commands_in_each_spelling(tool, arguments, commands):
    assert commands_of(tool, arguments) == commands


@pytest.mark.parametrize(
    ("files", "harness", "message"),
    [
        ({"r.json": b" \n"}, None, "r.json is empty"),
        ({"r.json": b'{\n"steps": [1,,2],\n"more": "text after it"}'}, None, "r.json: line 2: not JSON"),
        ({"r.json": b'{"steps": [{"source": "user"},\n]}'}, None, "not JSON"),
        ({"r.json": b'{"a": 1}'}, None, "no record in a known format"),
        ({"r.json": b"[" * 100_000}, None, "nested more than 200"),
        ({"r.db": b"SQLite format 3\0" + b"x" * 999}, None, "the database cannot be read"),
        (codex(TALK), "cline", "no record of cline"),
        (codex(TALK), "kodex", "not a known harness"),
        (codex(TALK) | as_files(mini(TALK)), None, "codex and mini-swe-agent"),
    ],
)
def test_what_cannot_be_read_says_why(files, harness, message):
    with pytest.raises(FormatError, match=message):
        read_files(files, harness)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(FormatError, match="larger than 256 MiB"):
        read_path(tmp_path / "huge.json")


def _slots(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from _slots(inner)


@settings(max_examples=150)
@given(
    st.sampled_from(sorted(FORMATS)),
    st.sampled_from([None, 7, "", "\ud800", [], [[]], {}, {"type": []}]),
    st.data(),
)
def test_a_field_of_the_wrong_type_never_crashes_an_audit(harness, wrong, data):
    honest = as_files(FORMATS[harness](TALK))
    name = data.draw(st.sampled_from(sorted(honest)))
    values = (
        [json.loads(line) for line in honest[name].splitlines()]
        if name.endswith("l")
        else [json.loads(honest[name])]
    )
    holder, key = data.draw(st.sampled_from(list(_slots(values))))
    holder[key] = wrong
    files = honest | json_lines(name, values)
    assert json.dumps(audit_of(wire(TALK), files).to_json())
    with suppress(FormatError):
        assert json.dumps(audit_of(wire(TALK), honest, handed=files).to_json())
