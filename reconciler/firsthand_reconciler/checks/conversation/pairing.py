"""Pairs a record's units with witnessed items, surest pairs first. A pair is judged later."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence, Set

from firsthand_reconciler.checks.conversation import joining
from firsthand_reconciler.checks.conversation.comparing import Same, compare, filed_id
from firsthand_reconciler.checks.conversation.pairs import MOST_TRIES, Pairs
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.sequences import common
from firsthand_reconciler.units import Kind, Unit


def pair_alike(units: Sequence[Unit], traffic: Traffic, dialect: Dialect, taken: Set[Seen]) -> Pairs:
    """Pairs what is the same, shares a call's id, or is the same but for a rule. `taken` are not on offer."""
    pairs = Pairs(units, traffic, taken)
    by_key = _ByKey(pairs, traffic)
    unit_keys, seen_keys = pairs.unit_keys, pairs.seen_keys
    _pair_in_order(pairs)
    by_key.pair(_spare_for_units(pairs), unit_keys.get, seen_keys.get)
    joining.pair_joined_items(pairs)
    joining.pair_joined_units(pairs)
    joining.pair_split_thinking(pairs)
    by_key.pair(pairs.required, unit_keys.get, seen_keys.get)
    by_key.pair(pairs.required, lambda index: _id_of_unit(units[index]), _id_of_item)
    by_key.pair(pairs.required, lambda index: unit_keys[index][1], lambda seen: seen_keys[seen][1])
    _pair_by_rule(pairs, traffic, dialect)
    joining.pair_inside_longer_texts(pairs)
    return pairs


def pair_by_place(pairs: Pairs, wanted: Iterable[Seen]) -> None:
    """Pairs what is left where the two stand between the same neighbours: one was rewritten."""
    for index, candidates in pairs.neighbours(wanted):
        unit = pairs.units[index]
        if unit.aside or _need_not_be_sent(unit):
            continue
        for seen in candidates:
            if _role(seen.kind) is _role(unit.kind):
                pairs.add(index, seen)
                break


def _need_not_be_sent(unit: Unit) -> bool:
    if unit.unsent is None:
        return False
    return unit.kind is Kind.TOOL_RESULT or (unit.kind is Kind.USER_TEXT and not unit.unsent.only_at_end)


def _role(kind: Kind) -> Kind:
    return Kind.USER_TEXT if kind is Kind.TOOL_RESULT else kind


def _id_of_unit(unit: Unit) -> Hashable:
    return (unit.kind, unit.call_id) if filed_id(unit) else None


def _id_of_item(seen: Seen) -> Hashable:
    return (seen.kind, seen.item.call_id) if seen.item.call_id else None


def _pair_in_order(pairs: Pairs) -> None:
    for session, indices in pairs.sessions.items():
        filed = [index for index in indices if index in pairs.unit_keys and not pairs.units[index].aside]
        pool = [seen for seen in pairs.free(pairs.required) if pairs.owner(seen) in (None, session)]
        ours = [pairs.unit_keys[index] for index in filed]
        theirs = [pairs.seen_keys[seen] for seen in pool]
        for i, j in common(ours, theirs):
            pairs.add(filed[i], pool[j])


def _spare_for_units(pairs: Pairs) -> list[Seen]:
    """A prompt that a side call quoted is no second sending of it."""
    required = {pairs.seen_keys[seen] for seen in pairs.required}

    def is_quotation(seen: Seen) -> bool:
        return seen.aside and seen.origin is Origin.SENT and pairs.seen_keys[seen] in required

    return [seen for seen in pairs.spare if not is_quotation(seen)]


def _pair_by_rule(pairs: Pairs, traffic: Traffic, dialect: Dialect) -> None:
    side_replies = [seen for seen in pairs.spare if seen.aside and seen.origin is Origin.REPLY]
    pool = pairs.free([*pairs.required, *(seen for seen in pairs.spare if not seen.aside)])
    for index, near in pairs.neighbours(sorted(pool, key=lambda seen: seen.position)):
        unit = pairs.units[index]
        candidates = pairs.free(side_replies)[:MOST_TRIES] if unit.aside else near
        for seen in candidates:
            if isinstance(compare(unit, seen, dialect, traffic), Same):
                pairs.add(index, seen)
                break


class _ByKey:
    """Pairs free units and free items that have the same key, wherever they stand."""

    def __init__(self, pairs: Pairs, traffic: Traffic) -> None:
        self._pairs = pairs
        self._turn_of_call: dict[str | None, int] = {}
        for seen in traffic.seen:
            if seen.kind is Kind.TOOL_INPUT and seen.item.call_id:
                self._turn_of_call.setdefault(seen.item.call_id, seen.turn)

    def pair(
        self, pool: Iterable[Seen], ours: Callable[[int], Hashable], theirs: Callable[[Seen], Hashable]
    ) -> None:
        waiting: dict[Hashable, deque[Seen]] = defaultdict(deque)
        for seen in self._pairs.free(pool):
            waiting[theirs(seen)].append(seen)
        waiting.pop(None, None)
        for index in self._pairs.free_units():
            queue = waiting.get(ours(index))
            if queue and self._may_claim(self._pairs.units[index], queue[0]):
                self._pairs.add(index, queue.popleft())

    def _may_claim(self, unit: Unit, seen: Seen) -> bool:
        if unit.kind is Kind.TOOL_RESULT and seen.item.call_id not in (None, unit.call_id):
            # The same words, sent for another call before this one was made, are another result.
            return self._turn_of_call.get(filed_id(unit), -1) < seen.turn
        if seen.origin is not Origin.REPLY or unit.aside:
            return True
        if self._pairs.own_owner(seen) not in (None, unit.session):
            return False
        return seen.resent or not seen.aside
