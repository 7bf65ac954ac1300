"""The model's name, token counts and tool definitions, and what the verdict says was established."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_reconciler.facts import Fact, Subject
from firsthand_reconciler.reconcile import strictly
from firsthand_reconciler.report.unchecked import unchecked_in
from firsthand_reconciler.wire.accounting import Usage, read_accounting, read_definitions
from support.agents import TALK, atif, changed, claude_code, codex, mini, opencode, wire
from support.audits import audit_of

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BASH = {"name": "bash", "description": "Runs a command.", "parameters": SCHEMA}
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 30}}


def traffic(usage=USAGE):
    lines = []
    for line in wire(TALK):
        tools = [{"type": "function", "function": BASH | {"strict": True}}]
        request = json.loads(line["request_body"]) | {"model": "big", "tools": tools}
        reply = json.loads(line["response_body"]) | {"model": "big-2026", "usage": usage}
        lines.append(line | {"request_body": json.dumps(request), "response_body": json.dumps(reply)})
    return lines


def with_last(form, **more):
    return form(changed(TALK, 8, replace(TALK[8], more=more)))


def claude_reply(**fields):
    message = {"role": "assistant", "content": [{"type": "text", "text": "Done."}]}
    return with_last(claude_code, message=message | fields)


def defining(*tools):
    return atif(TALK) | {
        "agent": {"tool_definitions": [{"type": "function", "function": one} for one in tools]}
    }


def codex_line(kind, payload, at):
    return codex((*TALK[:at], {"type": kind, "payload": payload}, *TALK[at:]))


TRUE = [
    atif(TALK) | {"agent": {"model_name": "openai/big"}},
    with_last(atif, model_name="big-2026", metrics={"prompt_tokens": 100, "completion_tokens": 20}),
    with_last(atif, metrics={"prompt_tokens": 70, "cached_tokens": 30}),
    with_last(atif, metrics={"prompt_tokens": 0, "completion_tokens": 0}),
    atif(TALK) | {"final_metrics": {"total_prompt_tokens": 400, "total_completion_tokens": 80}},
    defining(BASH),
    defining({"name": "bash"}),
    claude_reply(model="big-2026", usage={"input_tokens": 100, "output_tokens": 20}),
    codex_line("turn_context", {"model": "big"}, 1),
    codex_line("turn_context", {"model": "chosen-for-a-turn-never-taken"}, 9),
]
FALSE = [
    atif(TALK) | {"agent": {"model_name": "small"}},
    atif(TALK) | {"agent": {"model_name": "very-big"}},
    with_last(atif, model_name="big-2025"),
    with_last(atif, metrics={"prompt_tokens": 101}),
    with_last(atif, metrics={"completion_tokens": 2}),
    atif(TALK) | {"final_metrics": {"total_prompt_tokens": 40}},
    defining(BASH | {"description": "Only reads."}),
    defining(BASH | {"parameters": {"properties": {"path": {"type": "string"}}}}),
    defining(BASH, {"name": "ask_permission"}),
    defining({"name": "read"}),
    mini(TALK) | {"info": {"config": {"model": {"model_name": "openai/small"}}}},
    claude_reply(model="small"),
    claude_reply(usage={"input_tokens": 100, "output_tokens": 21}),
    claude_code(({"type": "api-request-shape", "shape": {"tools": [{"name": "Read"}]}}, *TALK)),
    codex_line("turn_context", {"model": "small"}, 1),
    codex_line("token_usage_record", {"usage": {"input_tokens": 9}}, 9),
]


@pytest.mark.parametrize("record", TRUE)
def test_a_true_statement_passes_in_any_convention(record):
    audit = audit_of(traffic(), record)
    assert (audit.verdict, audit.unchecked) == ("corroborated", ())


@pytest.mark.parametrize("record", FALSE)
def test_a_false_statement_is_a_finding(record):
    assert {finding.kind for finding in audit_of(traffic(), record).findings} == {"rewritten"}


def test_counts_that_the_provider_never_gave_are_unchecked():
    audit = audit_of(traffic(usage=None), with_last(atif, metrics={"prompt_tokens": 7}))
    assert (audit.verdict, audit.unchecked[0].what) == ("corroborated", "The record's token counts")


def test_an_earlier_runs_model_is_not_held_to_this_run():
    earlier = (TALK[0], {"type": "turn_context", "payload": {"model": "small"}}, *TALK[1:4])
    earlier += ({"type": "token_usage_record", "payload": {"model": "small", "usage": {"input_tokens": 7}}},)
    resumed = codex((*earlier, {"type": "turn_context", "payload": {"model": "big"}}, *TALK[4:]))
    assert audit_of(traffic()[1:], resumed, baseline=codex(earlier)).verdict == "corroborated"


def test_a_label_of_the_users_own_is_unexplained_until_it_is_described():
    record = opencode(TALK)
    record["messages"][-1]["info"]["modelID"] = "work"
    (gap,) = audit_of(traffic(), record).gaps
    assert audit_of(traffic(), record, rules=gap.lines).verdict == "corroborated"


def test_a_stream_gives_its_counts_in_pieces():
    start = {
        "message": {
            "model": "m",
            "usage": {"input_tokens": 9, "cache_read_input_tokens": 5, "output_tokens": 1},
        }
    }
    accounting = read_accounting([start, {"usage": {"output_tokens": 20}}])
    assert (accounting.models, accounting.usage) == (("m",), (Usage(9, 1, 5), Usage(9, 20, 5)))


_KEYS = st.sampled_from(["usage", "message", "model", "name", "tools", "parameters", "json", "input_tokens"])
_JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=2),
    lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner),
)


@given(st.dictionaries(_KEYS, _JSON))
def test_any_json_gives_counts_that_are_numbers_and_names_that_are_text(document):
    assert all(type(usage.input) is int for usage in read_accounting([document]).usage)
    assert all(isinstance(tool.name, str) for tool in read_definitions(document))


def test_the_verdict_counts_what_happened_apart_from_what_was_said():
    facts = [
        Fact(subject, True, "", row=row) for row in (3, 6) for subject in (Subject.STATUS, Subject.OUTPUT)
    ]
    facts += [Fact(Subject.STATUS, True, "", row=9), Fact(Subject.EDIT, True, "")]
    unseen = Fact(Subject.OUTPUT, False, "the output of pytest", "It went to a terminal.", 9)
    audit = replace(audit_of(wire(TALK), mini(TALK)), facts=(*facts, unseen))
    assert audit.established == [
        "3 commands: status and output confirmed for 2, only the status confirmed for 1.",
        "1 edit replayed.",
        "12 of 12 units match what the model was sent or said.",
    ]
    assert next(unchecked_in(audit)).why == "It went to a terminal."
    assert (audit.verdict, strictly(audit).verdict) == ("corroborated", "incomplete")
    assert strictly(replace(audit, facts=tuple(facts))).verdict == "corroborated"


def test_strict_passes_a_last_result_only_if_a_witness_saw_its_output():
    audit = replace(audit_of(wire(TALK[:4]), mini(TALK[:4])), facts=())
    assert strictly(audit).verdict == "incomplete"
    assert strictly(replace(audit, facts=(Fact(Subject.OUTPUT, True, "", row=3),))).verdict == "corroborated"
