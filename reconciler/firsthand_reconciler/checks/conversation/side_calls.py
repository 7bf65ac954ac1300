"""Tells the requests that are no part of the conversation, such as for a title or a summary.

A side call takes no action, unless it is described as a checker. A request that only repeats the conversation
is never one: leaving out its reply would hide an answer that was thrown away.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile

from firsthand_reconciler.checks.conversation.naming import quoted, request_event
from firsthand_reconciler.checks.conversation.pairs import Pairs
from firsthand_reconciler.checks.conversation.texts import Boundary, is_element, take_out
from firsthand_reconciler.checks.conversation.traffic import Traffic, is_compared, is_said
from firsthand_reconciler.description.conversation import SideCall
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.description.table import pattern_for, toml_lines
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen, last_user_texts, system_text
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.records.values import leaves, parsed
from firsthand_reconciler.result import Gap, unexplained
from firsthand_reconciler.units import MODEL_KINDS, Kind, Rule
from firsthand_reconciler.wire.history import distinct_messages
from firsthand_reconciler.wire.types import Exchange, Item

UNEXPLAINED_CALL = Rule("unexplained-call", "A side call that nothing describes.", unwitnessed=True)

_INSTRUCTION_WORDS = 8


def described_side_calls(
    exchanges: Sequence[Exchange], dialect: Dialect, knowledge: Knowledge
) -> dict[int, Rule]:
    """The turns that the harness's folder knows as side calls."""
    found = {}
    for turn, exchange in enumerate(exchanges):
        described = knowledge.described.side_call
        if _takes_action(exchange, dialect):
            rule = _described(exchange, [one for one in described if one.calls_tools])
        else:
            rule = _described(exchange, described) or dialect.side_call(exchange)
        if rule:
            found[turn] = rule
    return found


def _described(exchange: Exchange, side_calls: Iterable[SideCall]) -> Rule | None:
    for side_call in side_calls:
        if exchange.tools and not side_call.offers_tools:
            continue
        if side_call.system and side_call.system.match(system_text(exchange)):
            return rules.SIDE_CALLS[side_call.purpose]
        if side_call.asks and any(map(side_call.asks.match, last_user_texts(exchange))):
            return rules.SIDE_CALLS[side_call.purpose]
    return None


def _takes_action(exchange: Exchange, dialect: Dialect) -> bool:
    items = [item for choice in exchange.choices for item in choice.items]
    if any(item.kind == "tool_input" for item in items):
        return True
    return any(item.kind == "model_text" and dialect.holds_action(item.text) for item in items)


def unexplained_call(exchange: Exchange, traffic: Traffic) -> Gap:
    """The gap for a side call that nothing describes."""
    main = (one for turn, one in enumerate(traffic.exchanges) if turn not in traffic.side_calls)
    system = system_text(exchange)
    has_own_system = bool(system) and all(system != system_text(one) for one in main)
    asked = last_user_texts(exchange) or [""]
    field, instruction = ("system", system) if has_own_system else ("asks", asked[-1])
    start = " ".join(instruction.partition("\n")[0].split(" ")[:_INSTRUCTION_WORDS])
    lines = toml_lines("side_call", **{field: pattern_for(start)}, offers_tools=bool(exchange.tools))
    message = (
        f"The model was asked something outside the conversation, and took no action: {quoted(instruction)}."
    )
    return unexplained(message, request_event(exchange), lines)


class Unfiled:
    """Finds more side calls among the exchanges whose replies the record does not hold as replies."""

    def __init__(self, record: Record, pairs: Pairs, traffic: Traffic, knowledge: Knowledge) -> None:
        self._record = record
        self._pairs = pairs
        self._traffic = traffic
        self._knowledge = knowledge
        replies = (seen for seen in pairs.unit_for if seen.origin is Origin.REPLY and not seen.aside)
        self._filed_turns = {seen.turn for seen in replies}

    def side_calls(self, is_part: bool = False) -> dict[int, Rule]:
        """Each with the rule that lists it, or with `UNEXPLAINED_CALL`. A part has other parts beside it."""
        found: dict[int, Rule] = {}
        if not self._filed_turns and not is_part:
            return found  # there is no conversation for a call to be beside
        for turn, exchange in enumerate(self._traffic.exchanges):
            if turn in self._filed_turns or turn in self._traffic.side_calls:
                continue
            if self._is_side_call(turn, exchange):
                found[turn] = self._rule(turn, exchange)
        return found

    def _is_side_call(self, turn: int, exchange: Exchange) -> bool:
        dialect = self._record.dialect
        if _takes_action(exchange, dialect) or dialect.absent(exchange) or not exchange.request:
            return False
        if not any(item.kind == "user_text" for item in exchange.request[-1].items) and not exchange.reply:
            return False  # nothing was asked or answered, as when a connection is warmed up
        new = self._sent_in[turn]
        if any(map(self._is_filed_as_sent_here, new)):
            return False
        if not self._repeats_conversation(turn, exchange):
            return True
        instructions = [seen.text for seen in self._pairs.free(new) if seen.kind is Kind.USER_TEXT]
        if not instructions:
            return False
        # Otherwise it is a turn of the user's, and the record lacks its reply.
        if self._knowledge.is_untested or all(map(is_element, instructions)):
            return True
        return self._has_another_role(exchange) or self._is_reply_filed(turn, exchange)

    def _has_another_role(self, exchange: Exchange) -> bool:
        """A judge or a summariser is shown the conversation, but neither its system prompt nor its tools."""
        main = [self._traffic.exchanges[turn] for turn in self._filed_turns]
        if any(system_text(one) == system_text(exchange) for one in main):
            return False
        return all(one.tools and one.tools != exchange.tools for one in main)

    def _rule(self, turn: int, exchange: Exchange) -> Rule:
        if self._is_reply_filed(turn, exchange):
            return rules.FILED_CALL
        return _described(exchange, self._knowledge.rules.side_call) or UNEXPLAINED_CALL

    @cached_property
    def _sent_in(self) -> dict[int, list[Seen]]:
        sent = defaultdict(list)
        for seen in self._traffic.seen:
            if seen.origin is not Origin.REPLY and not seen.repeat:
                sent[seen.turn].append(seen)
        return sent

    def _is_filed_as_sent_here(self, seen: Seen) -> bool:
        """The record files this prompt, and no request with a filed reply held it."""
        if seen.kind not in (Kind.USER_TEXT, Kind.SYSTEM_PROMPT) or seen not in self._pairs.unit_for:
            return False
        filed = self._pairs.units[self._pairs.unit_for[seen]].as_sent.strip()
        return not any(filed in text for text in self._prompts_of_conversation)

    @cached_property
    def _prompts_of_conversation(self) -> set[str]:
        exchanges = (self._traffic.exchanges[turn] for turn in self._filed_turns)
        return {item.text for one in distinct_messages(exchanges) for item in one.items}

    def _repeats_conversation(self, turn: int, exchange: Exchange) -> bool:
        if self._traffic.answers.get(turn) in self._filed_turns or exchange.previous_response_id:
            return True
        ours = _opening(exchange)
        return any(ours[: len(theirs)] == theirs[: len(ours)] for theirs in self._openings)

    @cached_property
    def _openings(self) -> set[tuple[Item, ...]]:
        openings = {_opening(self._traffic.exchanges[turn]) for turn in self._filed_turns}
        return openings - {()}

    def _is_reply_filed(self, turn: int, exchange: Exchange) -> bool:
        """As a field such as a title, or word for word in a later message or result."""
        reply = "".join(item.text for item in exchange.reply if item.kind == "model_text").strip()
        if not reply:
            return False
        words = [leaf.strip() for leaf in leaves(parsed(reply)) if isinstance(leaf, str)]
        if self._fields.issuperset(words or [reply]):
            return True
        for index, unit in enumerate(self._pairs.units):
            seen = self._pairs.seen_for.get(index)
            is_later = seen is None or seen.turn > turn
            text = unit.output or unit.text
            if unit.kind not in MODEL_KINDS and is_later and take_out(reply, text, Boundary.LINE):
                return True
        return False

    @cached_property
    def _fields(self) -> set[str]:
        """The record's texts that are no unit of the conversation."""
        values = [entry.value for document in self._record.documents for entry in document.entries]
        texts = {leaf.strip() for leaf in leaves(values) if isinstance(leaf, str)}
        units = [self._pairs.units[index] for index in self._pairs.seen_for]
        spoken = leaves([[unit.text, unit.output, unit.arguments] for unit in units])
        return texts - {leaf.strip() for leaf in spoken if isinstance(leaf, str)}


def _opening(exchange: Exchange) -> tuple[Item, ...]:
    """What a request holds before the model's first item."""
    items = (item for message in exchange.request for item in message.items if is_compared(item))
    return tuple(takewhile(lambda item: not is_said(item), items))
