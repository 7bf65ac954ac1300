"""Pairs a record's units with witnessed items, each at most once, surest pairs first."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from itertools import groupby

from firsthand_reconciler.checks.comparing import compare, filed_id
from firsthand_reconciler.checks.traffic import SEPARATORS, Traffic, content_key, split_thinking
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.sequences import common, rising
from firsthand_reconciler.units import MODEL_KINDS, Kind, Unit

_MOST_TRIES = 64  # rule-based comparisons for one unit, which keeps a record of pure invention linear


def is_derived(unit: Unit) -> bool:
    """An action that the reader found inside a reply's text, and which stands or falls with it."""
    return unit.kind is Kind.TOOL_INPUT and unit.in_text


def is_blank(unit: Unit) -> bool:
    return unit.kind not in (Kind.TOOL_INPUT, Kind.TOOL_RESULT, Kind.NOTE) and not unit.text.strip()


def _stands_alone(unit: Unit) -> bool:
    return unit.kind is not Kind.NOTE and not (unit.is_fragment or is_derived(unit) or is_blank(unit))


def _sort(kind: Kind) -> Kind:
    return Kind.USER_TEXT if kind is Kind.TOOL_RESULT else kind


class Pairing:
    def __init__(self, units: Sequence[Unit], traffic: Traffic, dialect: Dialect, taken: Set[Seen]) -> None:
        self.units, self._traffic, self._dialect = units, traffic, dialect
        self.seen_for: dict[int, Seen] = {}
        self.unit_for: dict[Seen, int] = {}
        self.joined: set[int] = set()  # units that stand for several items, or for part of one
        self.sessions: dict[str, list[int]] = defaultdict(list)
        for index, unit in enumerate(units):
            self.sessions[unit.session].append(index)
        self._open = [i for i, unit in enumerate(units) if _stands_alone(unit)]
        claimable = [seen for seen in traffic.seen if _is_claimable(seen) and seen not in taken]
        self._main = [seen for seen in claimable if not _is_spare(seen)]
        self._spare = [seen for seen in claimable if _is_spare(seen)]
        calls = (s for s in reversed(traffic.seen) if s.kind is Kind.TOOL_INPUT and s.item.call_id)
        self._called_in = {seen.item.call_id: seen.turn for seen in calls}
        self._make_keys(claimable)
        self._owners = self._find_owners()

    def pair_alike(self) -> None:
        """Pairs what is the same, or the same but for a rule, or shares a call's id."""
        for session, indices in self.sessions.items():
            free = [i for i in indices if i in self._unit_keys and not self.units[i].aside]
            pool = [seen for seen in self._free(self._main) if self.owner(seen) in (None, session)]
            for i, j in common([self._unit_keys[i] for i in free], [self._seen_keys[seen] for seen in pool]):
                self._pair(free[i], pool[j])
        self._by_key(self._spare_for_units(), self._unit_keys.__getitem__, self._seen_keys.__getitem__)
        self._join_items()
        self._join_units()
        self._split_thinking()
        self._by_key(self._main, self._unit_keys.__getitem__, self._seen_keys.__getitem__)
        self._by_key(
            self._main, self._unit_id, lambda seen: seen.item.call_id and (seen.kind, seen.item.call_id)
        )
        self._by_key(self._main, lambda i: self._unit_keys[i][1], lambda seen: self._seen_keys[seen][1])
        self._by_rule()

    def pair_by_place(self, is_wanted: Callable[[Seen], bool]) -> None:
        """Pairs what is left where the two stand between the same neighbours: one was rewritten."""
        wanted = [seen for seen in self._free(self._main) if is_wanted(seen)]
        for index, candidates in self._neighbours(wanted):
            unit = self.units[index]
            seen = next((seen for seen in candidates if _sort(seen.kind) is _sort(unit.kind)), None)
            if seen and not unit.aside and not (unit.unsent and unit.kind is Kind.TOOL_RESULT):
                self._pair(index, seen)

    def _make_keys(self, claimable: list[Seen]) -> None:
        """A call's id is part of its key only if both sides know that id."""
        filed = {(self.units[i].kind, filed_id(self.units[i])) for i in self._open}
        shared = filed & {(seen.kind, seen.item.call_id) for seen in claimable}
        self._unit_keys: dict[int, tuple[str | None, Hashable]] = {}
        for index in self._open:
            unit = self.units[index]
            call_id = unit.call_id if (unit.kind, unit.call_id) in shared else None
            self._unit_keys[index] = (
                call_id,
                content_key(unit.kind, unit.text if unit.sent is None else unit.sent),
            )
        self._seen_keys: dict[Seen, tuple[str | None, Hashable]] = {
            seen: (
                seen.item.call_id if (seen.kind, seen.item.call_id) in shared else None,
                content_key(seen.kind, seen.text),
            )
            for seen in claimable
        }

    def _unit_id(self, index: int) -> Hashable:
        return filed_id(self.units[index]) and (self.units[index].kind, self.units[index].call_id)

    def _find_owners(self) -> dict[tuple[int, bool], str]:
        """The session of each request and reply, by what is unique in it. Sub-agents say the same things."""
        if len(self.sessions) < 2:
            return {}
        filed, sent = Counter(self._unit_keys.values()), Counter(self._seen_keys[seen] for seen in self._main)
        sessions = {key: self.units[i].session for i, key in self._unit_keys.items() if filed[key] == 1}
        owners: dict[tuple[int, bool], str] = {}
        for seen in self._main:
            key = self._seen_keys[seen]
            if sent[key] == 1 and key in sessions and seen.kind is not Kind.SYSTEM_PROMPT:
                owners.setdefault(seen.position[:2], sessions[key])
        return owners

    def owner(self, seen: Seen) -> str | None:
        return self._owners.get(seen.position[:2]) or self._owners.get((seen.turn, False))

    def _spare_for_units(self) -> list[Seen]:
        """A prompt that a side call quoted is no second sending of it."""
        main = {self._seen_keys[seen] for seen in self._main}
        return [
            s for s in self._spare if not (s.aside and s.origin is Origin.SENT and self._seen_keys[s] in main)
        ]

    def _free(self, seen: Iterable[Seen]) -> list[Seen]:
        return [one for one in seen if one not in self.unit_for]

    def _left(self) -> list[int]:
        return [index for index in self._open if index not in self.seen_for]

    def _pair(self, index: int, seen: Seen) -> None:
        self.seen_for.setdefault(index, seen)
        self.unit_for.setdefault(seen, index)

    def _may_claim(self, index: int, seen: Seen) -> bool:
        unit = self.units[index]
        if unit.kind is Kind.TOOL_RESULT and seen.item.call_id not in (None, unit.call_id):
            # The same words, sent for another call before this one was made, are another result.
            return self._called_in.get(filed_id(unit), -1) < seen.turn
        if seen.origin is not Origin.REPLY or unit.aside:
            return True
        return self._owners.get(seen.position[:2], unit.session) == unit.session and (
            seen.resent or not seen.aside
        )

    def _by_key(
        self, pool: list[Seen], ours: Callable[[int], Hashable], theirs: Callable[[Seen], Hashable]
    ) -> None:
        waiting: dict[Hashable, deque[Seen]] = defaultdict(deque)
        for seen in self._free(pool):
            waiting[theirs(seen)].append(seen)
        for index in self._left():
            queue = waiting.get(key) if (key := ours(index)) else None
            if queue and self._may_claim(index, queue[0]):
                self._pair(index, queue.popleft())

    def _join_items(self) -> None:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index in self._left():
            waiting[self.units[index].kind, self.units[index].text.strip()].append(index)
        ordered = sorted(self._free(self._main), key=lambda seen: (seen.position[:2], seen.choice, seen.kind))
        for (_, _, kind), group in groupby(ordered, lambda seen: (seen.position[:2], seen.choice, seen.kind)):
            blocks = list(group)
            for text in _joinings(kind, [seen.text for seen in blocks]):
                if queue := waiting.get((kind, text)):
                    self.joined.add(index := queue.popleft())
                    for seen in blocks:
                        self._pair(index, seen)
                    break

    def _join_units(self) -> None:
        waiting: dict[Hashable, deque[Seen]] = defaultdict(deque)
        for seen in self._free(self._main):
            waiting[seen.kind, seen.text.strip()].append(seen)

        def message(index: int) -> Hashable:
            unit = self.units[index]
            return unit.kind, unit.session, unit.turn or (unit.place.file, unit.place.entry)

        for _, group in groupby(self._left(), message):
            indices = list(group)
            kind = self.units[indices[0]].kind
            for text in _joinings(kind, [self.units[i].sent or self.units[i].text for i in indices]):
                if queue := waiting.get((kind, text)):
                    seen = queue.popleft()
                    self.joined.update(indices)
                    for index in indices:
                        self._pair(index, seen)
                    break

    def _split_thinking(self) -> None:
        """Some clients take reasoning that a model wrote inside tags out of its text."""
        tagged = [(seen, parts) for seen in self._free(self._main) if (parts := split_thinking(seen))]
        waiting: dict[Hashable, deque[list[int]]] = defaultdict(deque)
        for _, group in groupby(self._left() if tagged else (), lambda index: self.units[index].turn):
            spoken = [index for index in group if self.units[index].kind in (Kind.REASONING, Kind.MODEL_TEXT)]
            waiting[tuple(self._unit_keys[index][1] for index in spoken)].append(spoken)
        for seen, parts in tagged:
            for index in waiting[parts].popleft() if waiting[parts] else ():
                self.joined.add(index)
                self._pair(index, seen)

    def _by_rule(self) -> None:
        asides = [seen for seen in self._free(self._spare) if seen.aside and seen.origin is Origin.REPLY]
        pool = self._free([*self._main, *(seen for seen in self._spare if not seen.aside)])
        for index, candidates in self._neighbours(sorted(pool, key=lambda seen: seen.position)):
            unit = self.units[index]
            for seen in self._free(asides)[:_MOST_TRIES] if unit.aside else candidates:
                if not compare(unit, seen, self._dialect, self._traffic).differs_in:
                    self._pair(index, seen)
                    break

    def _neighbours(self, pool: list[Seen]) -> Iterator[tuple[int, list[Seen]]]:
        """Each unpaired unit, with the free items of the exchanges between its paired neighbours."""
        by_turn: dict[int, list[Seen]] = defaultdict(list)
        for seen in pool:
            by_turn[seen.turn].append(seen)
        turns = sorted(by_turn)
        for session, indices in self.sessions.items():
            paired = [i for i in indices if i in self.seen_for and not _is_spare(self.seen_for[i])]
            anchors = [paired[k] for k in rising([self.seen_for[i].position[:2] for i in paired])]
            anchor, start = 0, 0
            for index in (i for i in indices if i in self._unit_keys and i not in self.seen_for):
                while anchor < len(anchors) and anchors[anchor] < index:
                    anchor += 1
                low = self.seen_for[anchors[anchor - 1]].position[:2] if anchor else (0, False)
                high = (
                    self.seen_for[anchors[anchor]].position[:2] if anchor < len(anchors) else (1 << 62, True)
                )
                while start < len(turns) and (turns[start] < low[0] or not self._free(by_turn[turns[start]])):
                    start += 1
                near = (
                    seen for turn in turns[start : start + _MOST_TRIES] for seen in self._free(by_turn[turn])
                )
                yield (
                    index,
                    [s for s in near if low <= s.position[:2] <= high and self.owner(s) in (None, session)],
                )


def _joinings(kind: Kind, texts: list[str]) -> list[str]:
    if len(texts) < 2 or kind in (Kind.TOOL_INPUT, Kind.TOOL_RESULT):
        return []
    return [separator.join(texts).strip() for separator in SEPARATORS]


def _is_claimable(seen: Seen) -> bool:
    """What was slipped into resent history corroborates nothing that the model or a tool is said to have said."""
    return seen.origin is not Origin.LATE or (seen.kind not in MODEL_KINDS and seen.earlier is None)


def _is_spare(seen: Seen) -> bool:
    return seen.repeat or (seen.excuse is not None and not seen.resent)
