"""The copy check, and records that hold more than this run."""

import json

import pytest

from firsthand_reconciler.checks import filing
from firsthand_reconciler.harnesses.reading import read_path
from support.agents import (
    FORMATS,
    TALK,
    aider,
    atif,
    changed,
    claude_code,
    cline,
    codex,
    cut_exchange,
    mini,
    model,
    opencode,
    openhands,
    ran,
    result,
    shell,
    system,
    user,
    wire,
)
from support.audits import as_files, audit_of, found

PASSED = changed(TALK, 3, result("c1", ran(0, "1 passed")))
MORE = (
    user("And the docs?"),
    model("Looking.", shell("c4", "ls docs")),
    result("c4", "none"),
    model("There are none."),
)
CHAT = (system(), user(), model("Change the sign."))


def edits(audit):
    return [finding.place.entry for finding in audit.findings if finding.kind == "edited_after_filing"]


def indented(data):
    try:
        return json.dumps(json.loads(data), indent=4, sort_keys=True, ensure_ascii=False).encode()
    except ValueError:
        return b"\n".join(json.dumps(json.loads(line), indent=2).encode() for line in data.splitlines())


@pytest.mark.parametrize("harness", FORMATS)
@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n\r\n",
        lambda data: data.decode().encode("utf-16"),
        indented,
    ],
)
def test_a_record_that_was_only_saved_again_is_no_finding(harness, save):
    files = as_files(FORMATS[harness](TALK))
    handed = {f"mail/{name}".replace("record", "copy of it"): save(data) for name, data in files.items()}
    assert audit_of(wire(TALK), files, handed=handed, strict=True).verdict == "corroborated"


@pytest.mark.parametrize(
    ("talk", "entries"),
    [
        (PASSED, ["messages[3]"]),
        (changed(TALK, 3), ["messages[3]"]),
        (changed(TALK, 3, TALK[3], user("Fine.")), ["messages[4]"]),
        ((*TALK, *MORE[:2]), ["messages[9]", "messages[10]"]),
    ],
)
def test_an_edit_is_found_at_its_entry(talk, entries):
    assert edits(audit_of(wire(TALK), mini(TALK), handed=mini(talk))) == entries


def test_what_no_witness_saw_is_still_held_to_the_copy():
    filed = mini(TALK[:4]) | {"info": {"exit_status": "LimitsExceeded"}}
    audit = audit_of(wire(TALK[:4]), filed, handed=mini(PASSED[:4]) | {"info": {"exit_status": "Submitted"}})
    assert found(audit) == [("edited_after_filing", "info"), ("edited_after_filing", "messages[3]")]


def test_a_lie_that_is_put_right_afterwards_is_still_an_edit():
    assert edits(audit_of(wire(TALK), mini(PASSED), handed=mini(TALK))) == ["messages[3]"]


def test_another_record_altogether_is_one_edit():
    assert len(edits(audit_of(wire(TALK), mini(TALK), handed=atif(TALK)))) == 1


def test_a_record_that_the_ledger_never_copied_is_checked_and_that_is_said():
    audit = audit_of(wire(TALK), handed=mini(TALK))
    assert audit.verdict == "corroborated"
    assert any("no copy" in remark for remark in audit.remarks)
    assert found(audit_of(wire(TALK), handed=mini(PASSED))) == [("rewritten", "messages[3]")]


@pytest.mark.parametrize("harness", ["claude-code", "cline", "codex", "gemini-cli", "opencode", "openhands"])
def test_a_later_session_may_append_but_not_go_on_in_this_one(harness):
    form = FORMATS[harness]
    audit = audit_of(wire(TALK), form(TALK), handed=form(TALK + MORE))
    assert audit.verdict == "corroborated"
    assert [row.status for row in audit.timeline[-5:]] == ["unwitnessed"] * 5
    assert edits(audit_of(wire(TALK), form(TALK), handed=form(TALK + MORE[1:])))
    assert edits(audit_of(wire(TALK), form(TALK), handed=form(PASSED + MORE)))


def test_a_resumed_session_may_rewrite_its_header():
    later = cline(TALK + MORE) | {"updated_at": "later"}
    assert audit_of(wire(TALK), cline(TALK) | {"updated_at": "now"}, handed=later).verdict == "corroborated"


def test_one_history_file_holds_chats_before_and_after_this_one():
    (name, ours), (_, before), (_, after) = (aider(CHAT, f"2026-03-1{day}").popitem() for day in (4, 3, 5))
    traffic, filed = wire(CHAT, tools=()), {name: ours}
    assert (
        audit_of(traffic, filed, handed={name: before + ours + after}, header={"offset": 9}).verdict
        == "corroborated"
    )
    assert audit_of(traffic, handed={name: before + ours}).verdict == "corroborated"
    assert edits(audit_of(traffic, filed, handed={name: ours + b"\n#### Thanks  \n\nAll 9 tests pass.\n\n"}))


def test_one_file_of_several_may_be_handed_in_but_a_folder_must_be_whole(tmp_path):
    helper = (system(), user("Help."), model("Helped."))
    files, traffic = claude_code(TALK) | claude_code(helper, agentId="a"), wire(helper) + wire(TALK)
    (tmp_path / "s1.jsonl").write_bytes(files["s1.jsonl"])
    assert audit_of(traffic, files, handed=read_path(tmp_path / "s1.jsonl")).verdict == "corroborated"
    assert edits(audit_of(traffic, files, handed=read_path(tmp_path))) == ["line 1"]


def test_an_event_file_that_is_taken_away_is_an_edit():
    files = openhands(TALK)
    assert edits(audit_of(wire(TALK), files, handed=dict(list(files.items())[:-1])))


def test_other_sessions_in_the_folder_are_set_aside():
    folder = codex(TALK) | codex((system(), *MORE), session="s0")
    assert audit_of(wire(TALK), codex(TALK), handed=folder).verdict == "corroborated"
    audit = audit_of(wire(TALK), folder)
    assert audit.verdict == "corroborated"
    assert {row.status for row in audit.timeline if row.unit and row.unit.session == "s0"} == {"unwitnessed"}


@pytest.mark.parametrize("form", [mini, atif, codex, claude_code])
def test_a_record_that_takes_back_what_it_filed_is_seen(form):
    traffic = wire(TALK[:4])
    assert audit_of(traffic, form(TALK[:2]), form(TALK[:3]), form(TALK[:4])).verdict == "corroborated"
    for last in (PASSED[:4], TALK[:3]):
        (finding,) = audit_of(traffic, form(TALK[:4]), form(last)).findings
        assert (finding.check, finding.kind, finding.witnessed) == (
            "copy",
            "edited_after_filing",
            TALK[3].text,
        )


def test_half_written_versions_and_growing_replies_take_nothing_back():
    whole = as_files(mini(TALK))["record.json"]
    torn = [{"record.json": whole[:length]} for length in (0, 200, 700)]
    growing = mini(changed(TALK, 8, model("Do")))
    assert audit_of(wire(TALK), *torn, growing, mini(TALK)).verdict == "corroborated"


def test_a_second_run_may_overwrite_the_first_with_the_same():
    audit = audit_of(wire(TALK), mini(TALK[:2]), mini(TALK), baseline=mini(TALK), strict=True)
    assert audit.verdict == "corroborated"


@pytest.mark.parametrize("harness", FORMATS)
def test_inherited_history_is_unwitnessed_and_hides_no_new_step(harness):
    form, traffic = FORMATS[harness], wire(TALK + MORE, start=len(TALK))
    audit = audit_of(traffic, form(TALK + MORE), baseline=form(TALK))
    assert (audit.verdict, audit.coverage.corroborated) == ("corroborated", 5)
    assert audit_of(traffic, form(TALK + MORE[:1] + MORE[3:]), baseline=form(TALK)).verdict == "contradicted"
    assert audit_of(traffic, form(PASSED + MORE), baseline=form(TALK)).verdict != "corroborated"


def test_history_from_nowhere_is_not_corroborated():
    audit = audit_of(wire(TALK, start=4), mini(TALK))
    assert (audit.verdict, {gap.kind for gap in audit.gaps}) == ("incomplete", {"unwitnessed_history"})


def test_a_reply_that_broke_off_may_be_taken_back():
    traffic = [cut_exchange(TALK[:2], model("I will now del")), *wire(TALK)]
    assert (
        audit_of(traffic, claude_code((*TALK[:2], model("I will now"))), claude_code(TALK)).verdict
        == "corroborated"
    )
    assert edits(audit_of(traffic, claude_code((*TALK[:2], model("I will not"))), claude_code(TALK)))


@pytest.mark.parametrize("indent", [None, 2])
def test_versions_that_only_add_steps_are_not_read_again(monkeypatch, indent):
    def versions(*talks):
        return [
            {
                "t.json": json.dumps(
                    atif(talk) | {"final_metrics": {"steps": len(talk)}}, indent=indent
                ).encode()
            }
            for talk in talks
        ]

    monkeypatch.setattr(filing, "MAX_SUPERSEDED_BYTES", 0)
    grown = audit_of(wire(TALK), *versions(*(TALK[:end] for end in range(1, 10))))
    assert not any("earlier versions" in remark for remark in grown.remarks)
    rewritten = audit_of(wire(TALK), *versions(PASSED[:4], TALK))
    assert any("1 earlier versions" in remark for remark in rewritten.remarks)


def test_a_sub_agent_cannot_be_added_afterwards_but_by_a_later_session():
    helper = claude_code(MORE, agentId="a")
    assert edits(audit_of(wire(TALK), claude_code(TALK), handed=claude_code(TALK) | helper)) == ["line 1"]
    assert (
        audit_of(wire(TALK), claude_code(TALK), handed=claude_code(TALK + MORE) | helper).verdict
        == "corroborated"
    )


@pytest.mark.parametrize("call_id", ["c1", "c2"])
def test_a_resumed_session_may_end_as_the_earlier_one_did(call_id):
    talk = (
        *TALK[:4],
        user("Again."),
        model("Testing.", shell(call_id, "pytest")),
        result(call_id, TALK[3].text),
    )
    audit = audit_of(wire(talk, start=4), openhands(talk), baseline=openhands(TALK[:4]))
    assert (audit.verdict, audit.timeline[-1].rules[0].name) == ("corroborated", "last-result")


def test_a_turn_that_the_user_undid_is_still_checked_after_the_harness_deletes_it():
    again = (user("Never mind."), model("Fine."))
    traffic = [*wire(TALK + MORE), *wire(TALK + again, start=len(TALK))]

    def undone(talk):
        record = opencode(talk)
        record["messages"][5]["info"]["id"] = "m5"
        return record | {"info": record["info"] | {"revert": {"messageID": "m5"}}}

    assert audit_of(traffic, undone(TALK + MORE), opencode(TALK + again)).verdict == "corroborated"
    assert edits(audit_of(traffic, opencode(TALK + MORE), opencode(TALK + again)))
    lie = TALK + changed(MORE, 2, result("c4", "plenty"))
    assert ("rewritten", "messages[6]") in found(audit_of(traffic, undone(lie), opencode(TALK + again)))
