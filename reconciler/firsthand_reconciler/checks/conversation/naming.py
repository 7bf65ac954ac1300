"""How witnessed items and units are named in rows, findings and gaps."""

from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.records.values import parsed
from firsthand_reconciler.units import EventRef, Kind, Unit, Witnessed
from firsthand_reconciler.wire.types import Exchange

_NAMES = {
    Kind.SYSTEM_PROMPT: "system prompt",
    Kind.USER_TEXT: "user message",
    Kind.MODEL_TEXT: "reply",
    Kind.REASONING: "reasoning",
    Kind.TOOL_INPUT: "tool call",
    Kind.TOOL_RESULT: "tool result",
    Kind.NOTE: "entry",
}
_QUOTED_LENGTH = 100


def named(thing: Unit | Seen) -> str:
    """The user's word for a kind of unit."""
    return _NAMES[thing.kind]


def one_of(thing: Unit | Seen) -> str:
    """That word with its article."""
    articles = {Kind.REASONING: "", Kind.NOTE: "an "}
    return articles.get(thing.kind, "a ") + named(thing)


def quoted(text: str) -> str:
    """The start of a text, on one line. It ends between words, so that a secret in it stays whole."""
    words = text[: 20 * _QUOTED_LENGTH].split()
    shown: list[str] = []
    for word in words:
        if len(" ".join([*shown, word])) > _QUOTED_LENGTH:
            return f'"{" ".join(shown)} …"'
        shown.append(word)
    return f'"{" ".join(shown)}"'


def request_event(exchange: Exchange) -> EventRef:
    """The ledger's event for an exchange's request."""
    return EventRef(exchange.writer, exchange.request_seq)


def event_of(seen: Seen) -> EventRef:
    """The ledger's event that first held an item."""
    exchange = seen.exchange
    if seen.origin is Origin.REPLY and exchange.response_seq:
        return EventRef(exchange.writer, exchange.response_seq)
    return request_event(exchange)


def witnessed(seen: Seen) -> Witnessed:
    """An item as a row of the timeline shows it."""
    exchange, item = seen.exchange, seen.item
    time_us = exchange.request_time_us
    if seen.origin is Origin.REPLY and exchange.response_time_us:
        time_us = exchange.response_time_us
    arguments = parsed(item.text) if seen.kind is Kind.TOOL_INPUT else None
    return Witnessed(seen.kind, item.text, event_of(seen), time_us, item.tool, item.call_id, arguments)
