"""Says where in a record to show something that it lacks."""

from collections import defaultdict
from collections.abc import Container

from firsthand_reconciler.checks.conversation.pairs import MOST_TRIES, Pairs
from firsthand_reconciler.checks.conversation.traffic import Traffic
from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.units import Kind, Place


def places_of_holes(missing: Container[Seen], pairs: Pairs, traffic: Traffic) -> dict[Seen, Place | None]:
    """For each missing item, the nearest entry of its own reply, or else the entry that follows the hole."""
    holes = _Holes(pairs)
    places = {}
    last = None
    for seen in traffic.seen:
        last = holes.filed.get(seen, last)
        if seen in missing:
            places[seen] = holes.place(seen, last)
    return places


class _Holes:
    def __init__(self, pairs: Pairs) -> None:
        self._units = pairs.units
        self.filed = {seen: i for seen, i in pairs.unit_for.items() if not seen.aside and not seen.repeat}
        self._replies: dict[int, list[Seen]] = defaultdict(list)
        self._first_of_turn: dict[int, int] = {}
        for seen in sorted(self.filed, key=lambda seen: seen.position):
            self._first_of_turn.setdefault(seen.turn, self.filed[seen])
            if seen.origin is Origin.REPLY:
                self._replies[seen.turn].append(seen)

    def place(self, seen: Seen, last: int | None) -> Place | None:
        """`last` is the unit of the latest filed item before this one."""
        if known := self._filed_kin(seen):
            return self._units[self.filed[known]].place
        first = self._first_of_turn.get(seen.turn)
        if first is None or last is None or self._units[first].session == self._units[last].session:
            return self._after(last)
        return self._units[first].place

    def _filed_kin(self, seen: Seen) -> Seen | None:
        if seen.earlier in self.filed:
            return seen.earlier
        if seen.origin is not Origin.REPLY:
            return None
        beside = self._replies[seen.turn]
        return min(beside, key=lambda other: (abs(other.index - seen.index), -other.index), default=None)

    def _after(self, index: int | None) -> Place | None:
        if index is None:
            return next((unit.place for unit in self._units if not unit.aside), None)
        here = self._units[index]
        for unit in self._units[index + 1 : index + MOST_TRIES]:
            is_stray = unit.kind is Kind.NOTE and not all(copy.agrees for copy in unit.copies)
            is_next_entry = unit.session == here.session and unit.place.at("") != here.place.at("")
            if is_next_entry and not is_stray:
                return unit.place
        return here.place
