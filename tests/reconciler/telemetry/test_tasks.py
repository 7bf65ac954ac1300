"""An agent's tasks go on at once, and each has an order and a result of its own."""

from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from firsthand_proto.events import REFUSED, SESSION_ATTRIBUTE
from support.agents import changed, exchange, model, result, shell, system, user, wire
from support.reports import audit_of_reports, chats, exported, in_sessions, root, span, traces


def task(name, prompt="Fix the test.", last="Done."):
    call = f"call-{name}"
    return (
        system(),
        user(prompt),
        model("Testing.", shell(call, "pytest")),
        result(call, f"{name} ok"),
        model(last),
    )


def mixed(*wires):
    return [line for lines in zip(*wires, strict=True) for line in lines]


def verdicts(audit):
    return {session.name: session.verdict.value for session in audit.sessions}


A, B = task("a"), task("b")
BOTH = mixed(wire(B), wire(A))


def test_each_task_has_its_name_labels_and_result():
    audit = audit_of_reports(BOTH, in_sessions(a=A, b=B))
    assert audit.verdict == "corroborated"
    coverage = {"units": 6, "corroborated": 6, "excused": 0, "unwitnessed": 0, "contradicted": 0}
    shown = {"verdict": "corroborated", "findings": [], "gaps": [], "coverage": coverage}
    assert audit.to_json()["sessions"] == [{"id": n, "name": n, "labels": {"task": n}, **shown} for n in "ab"]


@pytest.mark.parametrize(
    "lie",
    [
        changed(A, 4),
        changed(A, 3),
        changed(A, 2),
        changed(A, 3, result("call-a", "b ok")),
        changed(A, 4, model("All is well.")),
        (*A, model("And more.")),
        (*A[:2], A[4], A[2], A[3]),
    ],
)
def test_a_lie_contradicts_its_own_task_and_no_other(lie):
    audit = audit_of_reports(BOTH, in_sessions(a=lie, b=B))
    assert verdicts(audit) == {"a": "contradicted", "b": "corroborated"}
    assert audit.sessions[0].findings == tuple(range(len(audit.findings)))


def test_tasks_cannot_swap_their_answers():
    one, other = task("a", last="It passes."), task("b", last="It fails.")
    swapped = in_sessions(a=changed(one, 4, other[4]), b=changed(other, 4, one[4]))
    audit = audit_of_reports(mixed(wire(one), wire(other)), swapped)
    assert verdicts(audit) == {"a": "contradicted", "b": "contradicted"}


def test_a_task_that_was_never_run_is_fabricated_though_another_was():
    assert verdicts(audit_of_reports(wire(A), in_sessions(a=A, b=B))) == {
        "a": "corroborated",
        "b": "contradicted",
    }


def test_a_task_that_is_not_reported_is_a_finding_of_no_session():
    third = (user("Delete it."), model("Deleting.", shell("c", "rm -r x")))
    audit = audit_of_reports([*BOTH, *wire(third)], in_sessions(a=A, b=B))
    assert (audit.verdict, verdicts(audit)) == ("contradicted", {"a": "incomplete", "b": "incomplete"})


def test_a_task_may_go_on_with_anothers_conversation():
    talk = (user("One?"), model("Yes."), user("Two?"), model("Yes."), user("Three?"), model("Yes."))
    audit = audit_of_reports(wire(talk), in_sessions(a=talk[:2], b=talk[2:4], c=talk[4:]))
    assert set(verdicts(audit).values()) == {"corroborated"}


def test_a_refused_try_and_a_side_call_whose_reply_is_filed_are_no_lies():
    refused = exchange(A[:4], status=429, response_body='{"error": {"message": "slow down"}}')
    side = exchange([user("Sum up the log.")], model("a ok"), tools=())
    audit = audit_of_reports([*BOTH[:2], side, refused, *BOTH[2:]], in_sessions(a=A, b=B))
    assert audit.verdict == "corroborated"


def test_a_trace_has_the_name_of_the_session_that_it_was_made_in():
    marked = span(1, {SESSION_ATTRIBUTE: "a"})
    spans = traces(*chats(A), root(), marked, *chats(B, 2), root(2, "its root"))
    audit = audit_of_reports(BOTH, [*in_sessions(a=()), *exported(spans)])
    assert verdicts(audit) == {"a": "corroborated", "its root": "corroborated"}


def test_steps_that_were_refused_for_their_size_are_not_called_left_out():
    events = [*in_sessions(a=changed(A, 3), b=B), (REFUSED, {"reason": "too large"})]
    assert [gap.kind for gap in audit_of_reports(BOTH, events).gaps] == ["partial_record"]


_TURNS = st.lists(st.tuples(st.sampled_from("PQ"), st.sampled_from("RS")), min_size=1, max_size=3)


@settings(max_examples=30)
@given(st.lists(_TURNS, min_size=2, max_size=4), st.randoms(use_true_random=False))
@example([["QR", "QR", "PR"], ["QS", "QR"]], Random(0))
@example([["PR", "PS", "QS"], ["PS", "PR", "QS"]], Random(0))
def test_chats_in_the_same_few_words_are_corroborated_however_they_interleave(turns, random):
    talks = {
        f"t{n}": tuple(say for asked, said in each for say in (user(asked), model(said)))
        for n, each in enumerate(turns)
    }
    waiting = [wire(talk) for talk in talks.values()]
    lines = []
    while waiting := [each for each in waiting if each]:
        lines.append(random.choice(waiting).pop(0))
    spans = [one for n, talk in enumerate(talks.values(), 1) for one in (*chats(talk, n), root(n))]
    for events in (list(in_sessions(**talks)), exported(traces(*spans))):
        audit = audit_of_reports(lines, events)
        assert (audit.findings, audit.gaps) == ((), ())
        assert audit_of_reports(lines[:-1], events).verdict == "contradicted"
