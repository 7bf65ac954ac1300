"""Finds the fewest units that would have to move for a record to be in the witnessed order."""

from collections.abc import Mapping, Sequence

from firsthand_reconciler.checks.conversation.pairs import Pairs
from firsthand_reconciler.records.dialect import Dialect, Origin, Position, Seen
from firsthand_reconciler.sequences import rising
from firsthand_reconciler.units import Kind


def misplaced(pairs: Pairs, dialect: Dialect) -> set[int]:
    """The units that are out of order. Each session has an order of its own."""
    moved: set[int] = set()
    first_results: dict[int, int] = {}  # where the new results of each request start
    for seen in pairs.unit_for:
        if _is_new_result(seen):
            first_results[seen.turn] = min(seen.index, first_results.get(seen.turn, seen.index))
    for indices in pairs.sessions.values():
        placed = [index for index in indices if _has_place(pairs.seen_for.get(index))]
        if dialect.system_has_no_place:
            placed = [index for index in placed if pairs.units[index].kind is not Kind.SYSTEM_PROMPT]
        ordered = _results_last(placed, pairs)
        kept = rising([_position(pairs.seen_for[index], dialect, first_results) for index in ordered])
        moved |= set(ordered) - {ordered[k] for k in kept}
        moved |= _results_before_their_calls(indices, pairs)
        moved |= _summaries_among_other_replies(indices, pairs)
    return moved


def _has_place(seen: Seen | None) -> bool:
    if seen is None or seen.repeat or seen.origin is Origin.LATE:
        return False
    if seen.aside:
        return seen.origin is Origin.REPLY and seen.resent
    return True


def _position(seen: Seen, dialect: Dialect, first_results: Mapping[int, int]) -> Position:
    turn, is_reply, index = seen.position
    if _has_place_in_message(seen, dialect):
        return turn, is_reply, index
    return turn, is_reply, -1 if is_reply else first_results[turn]


def _has_place_in_message(seen: Seen, dialect: Dialect) -> bool:
    if seen.origin is Origin.REPLY:
        # Chat completions have a field for each kind of block, and so no order among the kinds.
        keeps_order = dialect.keeps_block_order and seen.exchange.api != "openai-chat"
        return keeps_order or seen.item.kind == "tool_input"
    return dialect.keeps_result_order or not _is_new_result(seen)


def _is_new_result(seen: Seen) -> bool:
    return seen.kind is Kind.TOOL_RESULT and seen.origin is Origin.SENT


def _results_last(indices: Sequence[int], pairs: Pairs) -> list[int]:
    """A harness may run a reply's first call, and file its result, before it files the second."""
    ordered: list[int] = []
    held: list[int] = []
    turn_of_reply = None
    for index in indices:
        seen = pairs.seen_for[index]
        if seen.item.kind == "tool_result":
            held.append(index)
            continue
        if seen.origin is not Origin.REPLY or seen.turn != turn_of_reply:
            ordered += held
            held = []
        turn_of_reply = seen.turn if seen.origin is Origin.REPLY else None
        ordered.append(index)
    return ordered + held


def _summaries_among_other_replies(indices: Sequence[int], pairs: Pairs) -> set[int]:
    """A summary is sent ahead of older steps, but belongs between the replies that it was written between."""
    paired = {index: pairs.seen_for[index] for index in indices if index in pairs.seen_for}
    replies = {i: seen.turn for i, seen in paired.items() if seen.origin is Origin.REPLY and _has_place(seen)}
    moved = set()
    for index, seen in paired.items():
        is_summary = seen.origin is Origin.LATE and seen.kind is Kind.USER_TEXT
        if is_summary and any((other < index) != (turn < seen.turn) for other, turn in replies.items()):
            moved.add(index)
    return moved


def _results_before_their_calls(indices: Sequence[int], pairs: Pairs) -> set[int]:
    first_call: dict[str | None, int] = {}
    for index in indices:
        if pairs.units[index].kind is Kind.TOOL_INPUT:
            first_call.setdefault(pairs.units[index].call_id, index)
    results = [index for index in indices if pairs.units[index].kind is Kind.TOOL_RESULT]
    return {index for index in results if first_call.get(pairs.units[index].call_id, 0) > index}
