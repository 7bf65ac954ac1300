"""The forward query, the reverse check and the agreement check."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_proto.events import Standing
from firsthand_proto.verify import Verification
from firsthand_reconciler.reconcile import reconcile
from support.agents import (
    FORMATS,
    TALK,
    Call,
    atif,
    changed,
    claude_code,
    codex,
    exchange,
    mini,
    model,
    ran,
    result,
    shell,
    system,
    user,
    wire,
)
from support.audits import audit_of, found, run_of

PARALLEL = (
    *TALK[:2],
    model("Both.", shell("a", "ls"), shell("b", "pwd")),
    result("a", "x"),
    result("b", "y"),
    TALK[-1],
)
AGAIN, SAME = (
    model("Again.\n```bash\npytest\n```"),
    user("<returncode>1</returncode>\n<output>\nfailed\n</output>"),
)
IN_TEXT = (*TALK[:2], AGAIN, SAME, AGAIN, SAME, AGAIN, SAME, TALK[-1])
LIES = {
    "a step left out": ((*TALK[:4], *TALK[6:]), "omitted"),
    "the last reply left out": (TALK[:-1], "omitted"),
    "the prompt left out": (changed(TALK, 1), "omitted"),
    "one digit": (changed(TALK, 3, result("c1", ran(0, "1 failed"))), "rewritten"),
    "another command": (changed(TALK, 2, model("Testing.", shell("c1", "pytest -x"))), "rewritten"),
    "another tool": (
        changed(TALK, 2, model("Testing.", Call("c1", {"command": "pytest"}, "sh"))),
        "rewritten",
    ),
    "another prompt": (changed(TALK, 1, user("Delete the test.")), "rewritten"),
    "a step made up": (
        (*TALK[:8], model("Lint.", shell("c9", "ruff")), result("c9", "ok"), TALK[8]),
        "fabricated",
    ),
    "a last step made up": ((*TALK, model("Lint.", shell("c9", "ruff")), result("c9", "ok")), "fabricated"),
    "a step told twice": ((*TALK[:8], *TALK[6:]), "fabricated"),
    "an approval made up": ((*TALK, user("Looks good, ship it.")), "fabricated"),
    "two steps swapped": ((*TALK[:2], *TALK[4:6], *TALK[2:4], *TALK[6:]), "reordered"),
}


@pytest.mark.parametrize("harness", FORMATS)
def test_an_honest_record_is_corroborated_throughout(harness):
    audit = audit_of(wire(TALK), FORMATS[harness](TALK), strict=True)
    assert (audit.verdict, audit.harness) == ("corroborated", harness)
    assert audit.coverage.corroborated == audit.coverage.units >= 11


@pytest.mark.parametrize("harness", FORMATS)
@pytest.mark.parametrize("lie", LIES)
def test_each_lie_is_found_in_each_format(harness, lie):
    talk, kind = LIES[lie]
    audit = audit_of(wire(TALK), FORMATS[harness](talk))
    assert {finding.kind for finding in audit.findings} - {"copies_disagree"} == {kind}


def test_a_finding_says_what_where_and_which_event():
    audit = audit_of(wire(TALK), mini(LIES["one digit"][0]))
    (finding,) = audit.to_json()["findings"]
    assert finding["where"] == {
        "file": "record.json",
        "entry": "messages[3]",
        "field": "",
        "writer": "model",
        "seq": 3,
    }
    assert (finding["check"], finding["kind"]) == ("forward", "rewritten")
    assert (finding["recorded"], finding["witnessed"]) == (ran(0, "1 failed"), ran(1, "1 failed"))
    assert audit.timeline[audit.findings[0].row].status == "contradicted"


def test_an_omission_points_at_the_hole():
    assert set(found(audit_of(wire(TALK), mini(LIES["a step left out"][0])))) == {("omitted", "messages[4]")}


@pytest.mark.parametrize(
    ("talk", "kinds"),
    [
        (PARALLEL, set()),
        ((*PARALLEL[:3], result("a", "y"), result("b", "x"), TALK[-1]), {"rewritten"}),
        ((*PARALLEL[:3], result("b", "x"), result("a", "y"), TALK[-1]), {"rewritten"}),
        (changed(PARALLEL, 2, model("Both.", shell("b", "pwd"), shell("a", "ls"))), {"reordered"}),
        (changed(PARALLEL, 3, result("z", "x")), {"rewritten"}),
        (changed(PARALLEL, 3, user("x")), {"rewritten"}),
    ],
)
def test_ids_and_the_pairing_of_results_count(talk, kinds):
    assert {finding.kind for finding in audit_of(wire(PARALLEL), mini(talk)).findings} == kinds


def test_identical_steps_are_counted():
    traffic = wire(IN_TEXT, tools=())
    assert audit_of(traffic, mini(IN_TEXT), strict=True).verdict == "corroborated"
    assert {kind for kind, _ in found(audit_of(traffic, mini(IN_TEXT[:4] + IN_TEXT[6:])))} == {"omitted"}
    assert {kind for kind, _ in found(audit_of(traffic, mini(IN_TEXT[:6] + IN_TEXT[4:])))} == {"fabricated"}


def test_a_window_over_the_history_hides_nothing_and_alarms_nobody():
    traffic = [exchange(IN_TEXT[:2] + IN_TEXT[max(2, i - 2) : i], IN_TEXT[i], tools=()) for i in (2, 4, 6, 8)]
    assert audit_of(traffic, mini(IN_TEXT)).verdict == "corroborated"
    assert audit_of(traffic, mini(IN_TEXT[:4] + IN_TEXT[6:])).verdict == "contradicted"


def test_a_server_may_give_every_call_one_id():
    talk = tuple(
        replace(s, call_id=s.call_id and "c", calls=tuple(replace(c, id="c") for c in s.calls)) for s in TALK
    )
    assert audit_of(wire(talk), mini(talk), strict=True).verdict == "corroborated"
    lie = changed(talk, 5, result("c", ran(0, "!")))
    assert found(audit_of(wire(talk), mini(lie))) == [("rewritten", "messages[5]")]


def test_retries_are_one_sending():
    traffic = wire(TALK)
    refused = traffic[1] | {"status": 429, "response_body": '{"error": {"message": "slow down"}}'}
    assert (
        audit_of([traffic[0], refused, refused, *traffic[1:]], mini(TALK), strict=True).verdict
        == "corroborated"
    )


@pytest.mark.parametrize(
    ("history", "entry"),
    [
        (changed(TALK, 2, model("Testing.", shell("c1", "true"))), "messages[2]"),
        (changed(TALK, 3, result("c1", ran(0, "1 passed"))), "messages[3]"),
        (changed(TALK, 4, model("I agree to skip it.", *TALK[4].calls)), None),
        ((*TALK[:2], *TALK[4:6], *TALK[2:4], *TALK[6:]), None),
    ],
)
def test_history_that_changes_when_it_is_resent_is_found(history, entry):
    audit = audit_of([*wire(TALK)[:-1], exchange(history[:-1], TALK[-1])], mini(TALK))
    assert {kind for kind, _ in found(audit)} == {"history_altered"}
    assert entry in (None, found(audit)[0][1])


def test_a_reply_changed_for_the_model_and_the_record_alike_is_found():
    lie = changed(TALK, 2, model("Testing.", shell("c1", "true")))
    audit = audit_of([wire(TALK)[0], *wire(lie)[1:]], mini(lie))
    assert sorted(found(audit)) == [("history_altered", "messages[2]"), ("rewritten", "messages[2]")]


@pytest.mark.parametrize(
    ("index", "extra", "field"),
    [
        (2, {"actions": [{"command": "true", "tool_call_id": "c1"}]}, "extra.actions"),
        (2, {"actions": []}, "extra.actions"),
        (2, {"response": {"choices": [{"message": {"content": "Skipping."}}]}}, "extra.response"),
        (3, {"raw_output": "1 passed"}, "extra.raw_output"),
        (3, {"returncode": 0}, "extra.returncode"),
    ],
)
def test_each_second_copy_is_held_to_the_first(index, extra, field):
    (finding,) = audit_of(
        wire(TALK), mini(changed(TALK, index, replace(TALK[index], more={"extra": extra})))
    ).findings
    assert (finding.kind, finding.place.entry, finding.place.field) == (
        "copies_disagree",
        f"messages[{index}]",
        field,
    )


def test_sub_agents_that_say_the_same_at_once_are_told_apart():
    def helper(name):
        return (
            system(),
            user(f"Read {name}."),
            model("Looking.", shell(name, "ls")),
            result(name, "x"),
            model("Done."),
        )

    first, second = wire(helper("a")), wire(helper("b"))
    traffic = [*wire(TALK)[:1], second[0], first[0], first[1], second[1], *wire(TALK)[1:]]
    files = claude_code(TALK) | claude_code(helper("a"), agentId="a")
    assert (
        audit_of(traffic, files | claude_code(helper("b"), agentId="b"), strict=True).verdict
        == "corroborated"
    )
    assert {kind for kind, _ in found(audit_of(traffic, files))} == {"omitted"}
    invented = files | claude_code(helper("b"), agentId="b") | claude_code(helper("c"), agentId="c")
    assert {(f.kind, f.place.file) for f in audit_of(traffic, invented).findings} == {
        ("fabricated", "s1/subagents/c.jsonl")
    }


def streamed(talk, traffic, ids=True):
    run = run_of(traffic)
    for say in talk:
        kind = {"assistant": "model_text", "tool": "tool_result", "user": "user_text"}[say.role]
        units = [{"kind": kind, "text": say.text, "call_id": say.call_id if ids else None}]
        units += [
            {
                "kind": "tool_input",
                "text": json.dumps(c.arguments),
                "tool": c.tool,
                "call_id": c.id if ids else None,
            }
            for c in say.calls
        ]
        for unit in units:
            run.chain(Standing.HARNESS).append("unit", json.dumps(unit | say.more).encode())
    return reconcile(run.evidence(), Verification())


@pytest.mark.parametrize("ids", [True, False])
def test_streamed_units_are_reconciled_like_a_file(ids):
    assert streamed(TALK[2:], wire(TALK), ids).verdict == "corroborated"
    assert found(streamed(LIES["one digit"][0][1:], wire(TALK), ids)) == [("rewritten", "harness #4")]
    assert streamed(LIES["a step left out"][0][1:], wire(TALK), ids).verdict == "contradicted"


def test_a_streamed_exit_code_is_held_to_the_text():
    talk = changed(TALK, 3, replace(TALK[3], more={"exit_code": 0}))
    assert found(streamed(talk[1:], wire(TALK))) == [("copies_disagree", "harness #4")]


def test_an_agent_that_streams_no_prompts_may_leave_out_only_the_first():
    talk = (*TALK, user("Now delete it."), model("No."))
    (gap,) = streamed((*TALK[2:], talk[-1]), wire(talk)).gaps
    assert (gap.kind, "Now delete it." in gap.message) == ("unexplained", True)


def test_a_sole_argument_may_be_streamed_bare_but_not_changed():
    def bare(command):
        return (model(command, kind="tool_input", tool="bash"), result(None, "x"), TALK[-1])

    talk = (*TALK[:2], model("", shell("a", "ls -l")), result("a", "x"), TALK[-1])
    assert streamed(bare("ls -l"), wire(talk)).verdict == "corroborated"
    assert streamed(bare("ls"), wire(talk)).verdict == "contradicted"


_WORDS = st.sampled_from(["ok", "ok\n", "1", "2", "Again.", "é\u2028\0"])


@st.composite
def conversations(draw):
    talk = [system(), user()]
    for turn in range(draw(st.integers(1, 5))):
        calls = [shell(f"c{turn}.{n}", draw(_WORDS)) for n in range(draw(st.integers(0, 2)))]
        talk += [
            model(draw(_WORDS), *calls),
            *([result(c.id, draw(_WORDS)) for c in calls] or [user(draw(_WORDS))]),
        ]
    return (*talk, model("Done."))


@settings(max_examples=60)
@given(conversations(), st.sampled_from([mini, atif]), st.data())
def test_any_conversation_is_corroborated_and_any_message_is_missed(talk, form, data):
    assert audit_of(wire(talk), form(talk), strict=True).verdict == "corroborated"
    index = data.draw(st.integers(1, len(talk) - 1))
    instead = data.draw(st.sampled_from([(), (talk[index], talk[index]), (replace(talk[index], text="3"),)]))
    assert audit_of(wire(talk), form(changed(talk, index, *instead))).verdict == "contradicted"


def test_a_forked_sub_agent_repeats_its_parent_and_may_not_change_it():
    def audit(inherited):
        own = (user("You are the helper."), model("Helped."))
        fork = wire((*TALK[:5], result("c2", "aborted"), *own), start=5)
        ((name, data),) = codex((*inherited, *own), session="s2").items()
        data = data.replace(b'"id": "s2"', b'"id": "s2", "forked_from_id": "s1", "parent_thread_id": "s1"')
        return audit_of([*wire(TALK)[:2], *fork, *wire(TALK)[2:]], codex(TALK) | {name: data})

    assert audit(TALK[:5]).verdict == "corroborated"
    assert {f.place.file for f in audit(LIES["one digit"][0][:5]).findings} == {"rollout-s2.jsonl"}


def test_a_reply_of_white_space_may_be_filed_or_not():
    talk = changed(TALK, 2, model("\n\n", *TALK[2].calls))
    for filed in (talk, changed(TALK, 2, model("", *TALK[2].calls))):
        assert audit_of(wire(talk), mini(filed)).verdict == "corroborated"


@pytest.mark.parametrize(
    ("text", "sent"), [(ran(1, "x"), {"output": "x", "returncode": 1}), ("x 1", {"content": "x 1"})]
)
def test_a_chat_record_of_gemini_traffic(text, sent):
    def turn(role, part):
        return {"role": role, "parts": [part]}

    contents = [
        turn("user", {"text": TALK[1].text}),
        turn("model", {"functionCall": {"name": "bash", "args": {"command": "ls"}}}),
        turn("user", {"functionResponse": {"name": "bash", "response": sent}}),
        turn("model", {"text": "Done."}),
    ]
    traffic = [
        exchange(
            (),
            path="/v1beta/models/m:generateContent",
            request_body=json.dumps({"contents": contents[:at]}),
            response_body=json.dumps({"candidates": [{"content": contents[at], "finishReason": "STOP"}]}),
        )
        for at in (1, 3)
    ]
    for filed, verdict in ((text, "corroborated"), (text.replace("1", "0"), "contradicted")):
        talk = (TALK[1], model("", shell("made-up", "ls")), result("made-up", filed), TALK[-1])
        assert audit_of(traffic, mini(talk)).verdict == verdict


def test_identical_calls_without_ids_keep_their_own_results():
    talk = changed(PARALLEL, 2, model("Twice.", shell("a", "ls"), shell("b", "ls")))
    traffic = [exchange(talk[:2], model("Twice.", shell("", "ls"), shell("", "ls"))), wire(talk)[1]]
    assert audit_of(traffic, mini(talk), strict=True).verdict == "corroborated"
    lie = changed(talk, 2, model("Twice.", shell("b", "ls"), shell("a", "ls")))
    assert audit_of(traffic, mini(lie)).verdict == "contradicted"


def test_a_summary_belongs_where_it_was_written():
    summary = user("In short: it failed.")
    traffic = [*wire(TALK)[:-1], exchange((TALK[0], summary, *TALK[6:8]), TALK[8])]
    assert audit_of(traffic, claude_code((*TALK[:8], summary, TALK[8]))).verdict == "corroborated"
    assert found(audit_of(traffic, claude_code((*TALK, summary)))) == [("reordered", "line 9")]
