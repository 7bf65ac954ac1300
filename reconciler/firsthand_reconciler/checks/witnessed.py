"""How witnessed items and units are named in rows and findings."""

from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.units import EventRef, Kind, Unit, Witnessed

_NAMES = {
    Kind.SYSTEM_PROMPT: "system prompt",
    Kind.USER_TEXT: "user message",
    Kind.MODEL_TEXT: "reply",
    Kind.REASONING: "reasoning",
    Kind.TOOL_INPUT: "tool call",
    Kind.TOOL_RESULT: "tool result",
    Kind.NOTE: "entry",
}


def named(thing: Unit | Seen) -> str:
    return _NAMES[thing.kind]


def event_of(seen: Seen) -> EventRef:
    exchange = seen.exchange
    replied = seen.origin is Origin.REPLY and exchange.response_seq
    return EventRef(exchange.writer, replied or exchange.request_seq)


def witnessed(seen: Seen) -> Witnessed:
    exchange, item = seen.exchange, seen.item
    time_us = (seen.origin is Origin.REPLY and exchange.response_time_us) or exchange.request_time_us
    arguments = parsed(item.text) if seen.kind is Kind.TOOL_INPUT else None
    return Witnessed(seen.kind, item.text, event_of(seen), time_us, item.tool, item.call_id, arguments)
