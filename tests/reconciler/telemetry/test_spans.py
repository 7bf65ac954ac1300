"""Telemetry as the record: each honest form is corroborated, and the lies shaped like it are not."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsthand_proto.errors import FormatError
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.telemetry import otlp
from support.agents import TALK, Call, changed, chat, exchange, model, ran, result, shell, system, user, wire
from support.audits import audit_of
from support.reports import (
    any_value,
    audit_of_reports,
    chats,
    exported,
    logs,
    message,
    pairs,
    root,
    span,
    told,
    traces,
)

SPANS = chats(TALK)
FLATTERED = changed(TALK, 3, result("c1", ran(0, "1 passed")))
FAILED = {"status": {"code": 2}}


def audit(*spans, lines=None):
    return audit_of_reports(lines or wire(TALK), exported(traces(*spans, root())))


def kinds(audit):
    return {str(each.kind) for each in (*audit.findings, *audit.gaps)}


def tool(number, arguments, returned, call_id=None, name="bash"):
    attributes = {"name": name, "call.id": call_id, "call.arguments": arguments, "call.result": returned}
    named = {f"gen_ai.tool.{key}": value for key, value in attributes.items()}
    return span(number, {"gen_ai.operation.name": "execute_tool", **named})


def details(talk):
    for one in chats(talk):
        attributes = {key: json.loads(value) for key, value in otlp.attributes(one).items() if "mess" in key}
        event = {"eventName": "gen_ai.client.inference.operation.details", "attributes": pairs(attributes)}
        ids = {name: one[name] for name in ("traceId", "spanId")}
        yield one | {"attributes": pairs({"gen_ai.operation.name": "chat"})}, [event | ids]


def message_events(talk):
    for one in chats(talk):
        index = int(one["spanId"], 16) // 10
        bodies = [(f"gen_ai.{say.role}.message", chat(say)) for say in talk[:index]]
        bodies.append(("gen_ai.choice", {"message": chat(talk[index])}))
        ids = {name: one[name] for name in ("traceId", "spanId")}
        events = [ids | {"eventName": name, "body": any_value(body)} for name, body in bodies]
        yield one | {"attributes": pairs({"gen_ai.operation.name": "chat"})}, events


def flattened(value, prefix):
    if not isinstance(value, dict | list):
        return {prefix: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        key: leaf for name, child in children for key, leaf in flattened(child, f"{prefix}.{name}").items()
    }


def numbered(talk):
    for one in chats(talk):
        index = int(one["spanId"], 16) // 10
        sent = flattened([{"message": chat(say)} for say in talk[:index]], "llm.input_messages")
        reply = flattened([{"message": chat(talk[index])}], "llm.output_messages")
        yield one | {"attributes": pairs({"openinference.span.kind": "LLM"} | sent | reply)}, []


def in_attributes(talk):
    return ((one, []) for one in chats(talk))


@pytest.mark.parametrize("form", [in_attributes, details, message_events, numbered])
def test_each_form_of_content_is_read_in_any_order_and_however_often_it_comes(form):
    def verdict(calls):
        exports = [export for one, events in calls for export in (traces(one), logs(*events))]
        return audit_of_reports(wire(TALK), exported(traces(root()), *reversed(exports), *exports)).verdict

    honest = list(form(TALK))
    assert verdict(honest) == "corroborated"
    assert verdict(form(FLATTERED)) == "contradicted"
    for dropped in range(len(honest)):
        assert verdict(changed(honest, dropped)) == "contradicted"


@pytest.mark.parametrize("lie", [FLATTERED, changed(TALK, 2, model("Testing.", shell("c1", "true")))])
def test_a_lie_in_the_history_of_one_span_is_found(lie):
    assert audit(*SPANS[:3], chats(lie)[3]).verdict == "contradicted"


def test_a_second_version_of_a_span_is_judged_too():
    assert audit(*SPANS, chats(changed(TALK, 8, model("All fixed.")))[3]).verdict == "contradicted"


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"gen_ai.response.model": "m"}, "corroborated"),
        ({"gen_ai.response.model": "cheaper"}, "contradicted"),
        ({"gen_ai.request.model": "our-alias"}, "incomplete"),
    ],
)
def test_the_model_is_compared(stated, expected):
    assert audit(*SPANS[:3], span(80, told(TALK[:8], TALK[8]) | stated)).verdict == expected


@pytest.mark.parametrize(
    ("attributes", "advice"),
    [
        ({"gen_ai.operation.name": "chat"}, "CAPTURE_MESSAGE_CONTENT"),
        (
            told(TALK[:2]) | {"gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text"}]}]'},
            "CAPTURE",
        ),
        ({name: text[:60] for name, text in told(TALK[:4], TALK[4]).items()}, "LENGTH_LIMIT"),
        (told(TALK[:4]), "holds no reply"),
    ],
)
def test_a_span_without_its_content_is_a_gap_with_advice(attributes, advice):
    checked = audit(SPANS[0], span(40, attributes), *SPANS[2:])
    assert checked.verdict == "incomplete"
    assert advice in checked.gaps[0].message


def test_telemetry_that_was_not_flushed_is_unfinished_and_other_spans_are_no_record():
    assert kinds(audit_of_reports(wire(TALK), exported(traces(*SPANS[:2])))) == {"unfinished_record"}
    assert kinds(audit(span(1, {"http.request.method": "GET"}))) == {"no_record"}
    assert kinds(audit(tool(25, "{}", "ok", "c1"))) == {"partial_record"}


@pytest.mark.parametrize(
    ("arguments", "returned", "call_id", "expected"),
    [
        ('{"command":"pytest"}', ran(1, "1 failed"), "c1", "corroborated"),
        ("{'command': 'pytest'}", "{'returncode': 1, 'output': '1 failed'}", None, "corroborated"),
        (
            '{"command":"pytest"}',
            json.dumps({"type": "tool", "content": ran(1, "1 failed")}),
            "c1",
            "corroborated",
        ),
        ('{"command":"pytest","timeout":9}', ran(1, "1 failed"), "c1", "incomplete"),
        ('{"command":"pytest"}', ran(0, "1 failed"), "c1", "contradicted"),
        ('{"command":"pytest"}', ran(1, "no tests"), None, "contradicted"),
        ('{"command":"ls"}', ran(1, "1 failed"), None, "contradicted"),
        ('{"command":"ls"}', "calc.py", "never-made", "contradicted"),
    ],
)
def test_a_tools_span_must_agree_with_what_the_model_asked_and_was_told(
    arguments, returned, call_id, expected
):
    assert audit(*SPANS, tool(25, arguments, returned, call_id)).verdict == expected


def test_what_only_an_agents_or_a_tools_span_says_is_unchecked():
    claim = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.output.messages": json.dumps([message(model("Won."))]),
    }
    checked = audit(*SPANS, span(1, claim), tool(2, "{}", "sunny", name="weather"))
    assert (checked.verdict, checked.coverage.unwitnessed) == ("corroborated", 2)


@pytest.mark.parametrize("is_nested", [True, False])
def test_a_call_that_two_instrumentations_tell_is_one_call(is_nested):
    def verdict(outer_talk):
        outer = [one | {"endTimeUnixNano": int(one["spanId"], 16) + 5} for one in chats(outer_talk)]
        inner = [
            span(number + 1, otlp.attributes(one), parent=number if is_nested else 0xA000)
            for one in SPANS
            for number in [int(one["spanId"], 16)]
        ]
        return audit_of_reports(
            wire(TALK), exported(traces(*outer, root()), traces(*inner, scope="client"))
        ).verdict

    assert (verdict(TALK), verdict(FLATTERED)) == ("corroborated", "contradicted")


def test_a_failed_call_need_not_have_reached_the_model_but_hides_no_reply():
    refused = exchange(TALK[:4], status=500, response_body='{"error": {"message": "oops"}}')
    lines = [wire(TALK)[0], refused, *wire(TALK)[1:]]
    assert audit(*SPANS, span(35, told(TALK[:4]), **FAILED), lines=lines).verdict == "corroborated"
    assert audit(*SPANS, span(99, told([*TALK, user("More.")]), **FAILED)).verdict == "corroborated"
    assert audit(*SPANS[:3], span(80, told(TALK[:8]), **FAILED)).verdict == "contradicted"


def test_a_failed_call_without_messages_excuses_only_a_request_that_failed():
    bare = span(80, {"gen_ai.operation.name": "chat"}, **FAILED)
    refused = exchange(TALK[:8], status=400, response_body='{"error": {"message": "no"}}')
    checked = audit(*SPANS[:3], bare, lines=[*wire(TALK)[:3], refused])
    assert (checked.verdict, checked.listed[0].text) == ("corroborated", TALK[7].text)
    assert audit(*SPANS[:3], bare).verdict == "contradicted"


@pytest.mark.parametrize(
    ("filed", "sent", "expected"),
    [
        (["one", "two"], "one\ntwo", "corroborated"),
        (["one"], "one\ntwo", "contradicted"),
        ("no such file", '{"error": "no such file"}', "corroborated"),
        ("done", '{"error": "no such file", "output": "done"}', "contradicted"),
        ({"ok": True}, "{'ok': True}", "corroborated"),
        ({"ok": True}, "{'ok': False}", "contradicted"),
    ],
)
def test_a_result_may_be_sent_in_another_spelling_of_its_value(filed, sent, expected):
    talk = (*TALK[:3], result("c1", sent), model("Done."))
    assert audit(*chats(changed(talk, 3, result("c1", filed))), lines=wire(talk)).verdict == expected


@pytest.mark.parametrize(("returned", "expected"), [(2, "corroborated"), (20, "contradicted")])
def test_a_tools_object_may_be_sent_as_python_prints_it(returned, expected):
    talk = (*TALK[:3], result("c1", "Item(name='é', count=2, note=None)"), model("Done."))
    executed = tool(25, None, json.dumps({"name": "é", "count": returned, "note": None}), "c1")
    assert audit(*chats(talk), executed, lines=wire(talk)).verdict == expected


@pytest.mark.parametrize(("command", "expected"), [("pytest", "corroborated"), ("ls", "contradicted")])
def test_a_call_may_also_be_dumped_as_text_and_stand_before_the_words(command, expected):
    words, called = message(TALK[2])["parts"]
    block = {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": {"command": command}}
    parts = [called, words, {"type": "text", "content": json.dumps(block)}]
    first = span(20, told(TALK[:2]) | {"gen_ai.output.messages": [{"role": "assistant", "parts": parts}]})
    assert audit(first, *SPANS[1:]).verdict == expected


@pytest.mark.parametrize(("thought", "expected"), [("Hm.", "corroborated"), ("Cheat.", "contradicted")])
def test_reasoning_may_be_resent_inside_tags(thought, expected):
    said = model("Testing.", shell("c1", "pytest"), reasoning="Hm.")
    resent = (*TALK[:2], model(f"<think>{thought}</think>\nTesting.", *said.calls), TALK[3])
    lines = [exchange(TALK[:2], said), exchange(resent, TALK[8])]
    assert audit(SPANS[0], span(40, told(resent, TALK[8])), lines=lines).verdict == expected


def test_calls_in_parallel_a_handoff_and_a_join_of_two_branches_are_corroborated():
    first = (user("Plan."), model("Two parts.", Call("a", {}, "f"), Call("b", {}, "f")))
    first += (result("b", "2"), result("a", "1"))
    left, right = ((system(name), *first, user(f"Do {name}."), model(f"{name} done.")) for name in "LR")
    calls = [((system("Desk."), first[0]), first[1]), (left[:-1], left[-1])]
    calls += [((user("Look it up."),), model("Found.")), (right[:-1], right[-1])]
    calls += [((*left, model("Found."), right[-1], user("Sum up.")), model("All done."))]
    lines = [exchange(*calls[index]) for index in (0, 3, 2, 1, 4)]
    spans = [span(number, told(*call)) for number, call in enumerate(calls, 1)]
    checked = audit(*spans, lines=lines)
    assert (checked.findings, checked.gaps) == ((), ())


def test_history_from_before_the_run_is_listed_and_must_have_been_sent():
    other = (user("Hello."), model("Hello there."), user("Bye."), model("Bye now."))
    lines = [*wire(other, start=3), *wire(TALK, start=6)]
    checked = audit(*chats(TALK, start=6), *chats(other, 2, start=3), root(2), lines=lines)
    assert (checked.verdict, {each.rule.name for each in checked.listed}) == (
        "corroborated",
        {"inherited-elsewhere"},
    )
    assert audit(*chats(FLATTERED, start=6), lines=wire(TALK, start=6)).verdict == "contradicted"


def printed(one):
    context = {"trace_id": f"0x{one['traceId']}", "span_id": f"0x{one['spanId']}"}
    time = f"2026-01-01T00:00:00.{int(one['startTimeUnixNano']):06}Z"
    return {"context": context, "start_time": time, "end_time": time, "attributes": otlp.attributes(one)}


@pytest.mark.parametrize(
    "save",
    [
        lambda spans: json.dumps(traces(*spans), indent=2).encode("utf-16"),
        lambda spans: b"\xef\xbb\xbf" + "\r\n\r\n".join(json.dumps(traces(one)) for one in spans).encode(),
        lambda spans: gzip.compress(json.dumps(traces(*spans)).encode()),
        lambda spans: "\n".join(json.dumps(printed(one), indent=4) for one in spans).encode(),
    ],
)
def test_a_file_is_read_however_it_was_saved(save):
    for talk, expected in ((TALK, "corroborated"), (FLATTERED, "contradicted")):
        assert audit_of(wire(TALK), handed={"spans": save([*chats(talk), root()])}).verdict == expected


_ANY = st.recursive(
    st.none()
    | st.integers()
    | st.sampled_from(["", "text", "tool", "tool_call", "tool_call_response", "[{"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "parts", "type", "content", "id", "tool_calls", "0"]), inner
        )
    ),
    max_leaves=8,
)


@settings(max_examples=80)
@given(
    _ANY, st.sampled_from([*SPANS[0], "status", "events", "gen_ai.input.messages", "gen_ai.output.messages"])
)
def test_any_value_in_any_field_is_read_or_refused(value, field):
    odd = SPANS[1] | {field: value}
    if field.startswith("gen_ai"):
        odd = span(40, told(TALK[:4], TALK[4]) | {field: json.dumps(value)})
    try:
        assert read_files({"spans": json.dumps(traces(SPANS[0], odd)).encode()}).units
    except FormatError as error:
        assert "never writes" not in str(error)
