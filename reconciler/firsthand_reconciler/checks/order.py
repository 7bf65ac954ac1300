"""Finds the fewest units that would have to move for a record to be in the witnessed order."""

from collections import defaultdict

from firsthand_reconciler.checks.pairing import Pairing
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.sequences import rising
from firsthand_reconciler.units import Kind

Position = tuple[int, bool, int]


def misplaced(pairing: Pairing, dialect: Dialect) -> set[int]:
    moved: set[int] = set()
    for indices in pairing.sessions.values():
        ordered = _results_last([i for i in indices if _has_place(pairing.seen_for.get(i))], pairing)
        kept = rising([_position(pairing.seen_for[index], dialect) for index in ordered])
        moved |= set(ordered) - {ordered[k] for k in kept}
        moved |= _before_their_calls(indices, pairing) | _among_other_replies(indices, pairing)
    return moved


def _has_place(seen: Seen | None) -> bool:
    if seen is None or seen.repeat or seen.origin is Origin.LATE:
        return False
    return not seen.aside or (seen.origin is Origin.REPLY and seen.resent)


def _position(seen: Seen, dialect: Dialect) -> Position:
    if seen.origin is Origin.REPLY:
        # Chat completions have a field for each kind of block, and so no order among the kinds.
        is_ordered = dialect.keeps_block_order and seen.exchange.api != "openai-chat"
        is_free = not is_ordered and seen.item.kind != "tool_input"
    else:
        is_free = (
            not dialect.keeps_result_order and seen.kind is Kind.TOOL_RESULT and seen.origin is Origin.SENT
        )
    return (*seen.position[:2], -1) if is_free else seen.position


def _results_last(indices: list[int], pairing: Pairing) -> list[int]:
    """A harness may run a reply's first call, and file its result, before it files the second."""
    ordered: list[int] = []
    held: list[int] = []
    reply = None
    for index in indices:
        seen = pairing.seen_for[index]
        if seen.item.kind == "tool_result":
            held.append(index)
            continue
        if seen.origin is not Origin.REPLY or seen.turn != reply:
            ordered += held
            held = []
        reply = seen.turn if seen.origin is Origin.REPLY else None
        ordered.append(index)
    return ordered + held


def _among_other_replies(indices: list[int], pairing: Pairing) -> set[int]:
    """A summary is sent ahead of older steps, but belongs between the replies that it was written between."""
    paired = [(index, pairing.seen_for[index]) for index in indices if index in pairing.seen_for]
    replies = [
        (index, seen.turn) for index, seen in paired if seen.origin is Origin.REPLY and _has_place(seen)
    ]
    return {
        index
        for index, seen in paired
        if seen.origin is Origin.LATE and seen.kind is Kind.USER_TEXT
        if any((other < index) != (turn < seen.turn) for other, turn in replies)
    }


def _before_their_calls(indices: list[int], pairing: Pairing) -> set[int]:
    calls: dict[str | None, list[int]] = defaultdict(list)
    for index in indices:
        if pairing.units[index].kind is Kind.TOOL_INPUT:
            calls[pairing.units[index].call_id].append(index)
    return {
        index
        for index in indices
        if pairing.units[index].kind is Kind.TOOL_RESULT
        and calls.get(pairing.units[index].call_id, [0])[0] > index
    }
