"""What an agent reports of made-up conversations: steps as the SDK sends them, and spans as OTLP's JSON."""

import json

from firsthand_proto.events import SESSION, TELEMETRY, UNIT, Standing
from firsthand_proto.payloads import to_json
from firsthand_proto.verify import Verification
from firsthand_reconciler.reconcile import reconcile
from support.audits import run_of

_KINDS = {"system": "system_prompt", "user": "user_text", "assistant": "model_text", "tool": "tool_result"}


def steps(talk):
    for say in talk:
        if say.text or say.role == "tool":
            yield {"kind": _KINDS[say.role], "text": say.text, "call_id": say.call_id}
        for call in say.calls:
            yield {
                "kind": "tool_input",
                "text": json.dumps(call.arguments),
                "tool": call.tool,
                "call_id": call.id,
            }


def in_sessions(**talks):
    """The events of an agent that reports each conversation in a session of that name."""
    for name, talk in talks.items():
        yield SESSION, {"id": name, "name": name, "labels": {"task": name}}
        yield from ((UNIT, step | {"session": name}) for step in steps(talk))


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items() if value is not None]


def span(number, attributes, trace=1, parent=0xA000, **more):
    """Its number is its id and its start."""
    ids = {"traceId": f"{trace:032x}", "spanId": f"{number:016x}", "parentSpanId": f"{parent:016x}"}
    times = {"startTimeUnixNano": str(number), "endTimeUnixNano": str(number)}
    return ids | times | {"name": "step", "attributes": pairs(attributes)} | more


def root(trace=1, name="agent"):
    return span(0xA000, {}, trace, parent=0, name=name, startTimeUnixNano="0")


def message(say):
    if say.role == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": say.call_id, "response": say.text}],
        }
    calls = [{"type": "tool_call", "id": c.id, "name": c.tool, "arguments": c.arguments} for c in say.calls]
    return {"role": say.role, "parts": [{"type": "text", "content": say.text}, *calls]}


def told(history, *reply):
    """The attributes of one call to a model."""
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(list(map(message, history))),
        "gen_ai.output.messages": json.dumps(list(map(message, reply))) if reply else None,
    }


def chats(talk, trace=1, start=0):
    """A span for each of the model's messages, numbered ten times its index."""
    replies = (index for index, say in enumerate(talk) if say.role == "assistant" and index >= start)
    return [span(10 * index, told(talk[:index], talk[index]), trace) for index in replies]


def traces(*spans, scope="test"):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": list(spans)}]}]}


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


def exported(*exports):
    return [(TELEMETRY, export) for export in exports]


def audit_of_reports(lines, events):
    """`lines` are the traffic, and `events` the kind and the value of each thing that the agent reported."""
    run = run_of(lines)
    for kind, value in events:
        run.chain(Standing.HARNESS).append(kind, to_json(value))
    return reconcile(run.evidence(), Verification())
