"""Steps from before the run: in a resumed or forked session, and after a copy that stopped early."""

import pytest

from firsthand_proto.verify import Problem, Verification
from firsthand_reconciler.checks.earlier import with_earlier_run
from support.agents import (
    TALK,
    changed,
    claude_code,
    codex,
    exchange,
    mini,
    model,
    ran,
    result,
    shell,
    user,
    wire,
)
from support.audits import audit_of, found

MORE = (user("And the docs?"), model("Looking.", shell("c4", "ls")), result("c4", "none"), model("None."))
RESUMED = wire(TALK + MORE, start=len(TALK))
PASSED = changed(TALK, 3, result("c1", ran(0, "1 passed")))
KILLED = Verification(gaps=(Problem("no_end", "The copying stopped.", writer="harness"),))


def rules_used(audit):
    return {excuse.rule.name: excuse.count for excuse in audit.excused}


def test_a_forks_earlier_steps_are_unchecked_until_they_are_found_in_their_own_run():
    fork = audit_of(RESUMED, claude_code(TALK + MORE, session="fork"))
    assert (fork.verdict, fork.coverage.unwitnessed) == ("corroborated", 10)
    looked_up = with_earlier_run(fork, audit_of(wire(TALK), claude_code(TALK)))
    assert (looked_up.verdict, looked_up.coverage.unwitnessed) == ("corroborated", 0)
    assert rules_used(looked_up)["inherited-witnessed"] == 10


def test_a_run_of_another_session_confirms_nothing():
    fork = audit_of(RESUMED, claude_code(TALK + MORE))
    other = (TALK[0], user("Write a poem."), TALK[-1])
    assert with_earlier_run(fork, audit_of(wire(other), claude_code(other))) == fork


def test_a_status_that_was_changed_between_two_runs_is_found():
    second = audit_of(
        wire(PASSED + MORE, start=len(TALK)), claude_code(PASSED + MORE), baseline=claude_code(PASSED)
    )
    assert second.verdict == "corroborated"
    first = audit_of(wire(TALK), claude_code(TALK))
    assert found(with_earlier_run(second, first)) == [("edited_after_filing", "line 3")]


def test_what_its_own_run_contradicted_stays_unchecked():
    fork = audit_of(wire(PASSED + MORE, start=len(TALK)), claude_code(PASSED + MORE))
    looked_up = with_earlier_run(fork, audit_of(wire(TALK), claude_code(PASSED)))
    assert looked_up.coverage.unwitnessed == 1
    assert "That run is contradicted" in looked_up.remarks[-1]


def test_a_fork_may_refer_to_its_history_only_if_it_says_so():
    ((name, data),) = codex((TALK[0], *MORE), session="s2").items()
    referring = data.replace(b'"id": "s2"', b'"id": "s2", "history_base": {"thread_id": "s1"}')
    audit = audit_of(RESUMED, {name: referring})
    assert (audit.verdict, TALK[3].text in [each.text for each in audit.listed]) == ("corroborated", True)
    assert audit_of(RESUMED, {name: data}).verdict == "contradicted"


def test_a_run_may_only_summarise_an_earlier_session():
    asked = exchange((*TALK, user("Your task is to create a detailed summary of this.")), model("Fixed."))
    compacted = (
        *TALK,
        {"type": "system", "subtype": "compact_boundary"},
        user("Fixed.", isCompactSummary=True),
    )
    for baseline in (claude_code(TALK), None):
        assert audit_of([asked], claude_code(compacted), baseline=baseline).verdict == "corroborated"
    assert audit_of([asked], claude_code((*compacted, *MORE))).verdict == "incomplete"


@pytest.mark.parametrize("form", [mini, codex, claude_code])
def test_a_record_may_go_on_past_a_copy_that_stopped_but_not_take_anything_back(form):
    audit = audit_of(wire(TALK), form(TALK[:4]), handed=form(TALK), verification=KILLED)
    assert (audit.verdict, audit.coverage.unwitnessed) == ("incomplete", 0)
    edited = audit_of(wire(TALK[:4]), form(TALK[:4]), handed=form(PASSED[:4]), verification=KILLED)
    assert {kind for kind, _ in found(edited)} == {"edited_after_filing"}
    invented = audit_of(wire(TALK), form(TALK[:4]), handed=form(TALK + MORE), verification=KILLED)
    assert {kind for kind, _ in found(invented)} == {"fabricated"}
