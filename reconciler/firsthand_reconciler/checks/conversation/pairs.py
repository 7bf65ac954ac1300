"""Which unit of a record stands for which witnessed item, and what is still free on either side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set

from firsthand_reconciler.checks.conversation.comparing import filed_id
from firsthand_reconciler.checks.conversation.traffic import ContentKey, Traffic, content_key
from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.sequences import rising
from firsthand_reconciler.units import MODEL_KINDS, Kind, Unit

MOST_TRIES = 64  # candidates for one unit, which keeps a record of pure invention linear

Key = tuple[str | None, ContentKey]  # a call's id, if both sides know that id, and the content
_Moment = tuple[int, bool]  # a turn, and whether its reply is meant


def is_derived(unit: Unit) -> bool:
    """An action that the reader found inside a reply's text, and which stands or falls with it."""
    return unit.kind is Kind.TOOL_INPUT and unit.in_text


def is_blank(unit: Unit) -> bool:
    """A message of white space alone."""
    return unit.kind not in (Kind.TOOL_INPUT, Kind.TOOL_RESULT, Kind.NOTE) and not unit.text.strip()


def _stands_alone(unit: Unit) -> bool:
    if unit.kind is Kind.NOTE or unit.is_fragment:
        return False
    return not is_derived(unit) and not is_blank(unit)


def _is_claimable(seen: Seen) -> bool:
    """What was slipped into resent history corroborates nothing that the model or a tool is said to have said."""
    if seen.origin is not Origin.LATE:
        return True
    is_sent_again = seen.replaces is not None and seen.text.strip() in seen.replaces
    return seen.kind not in MODEL_KINDS and seen.earlier is None and not is_sent_again


def _is_spare(seen: Seen) -> bool:
    """Whether a record may hold this item, and need not."""
    return seen.repeat or (seen.excuse is not None and not seen.resent)


class Pairs:
    """A unit is known by its index. Each unit and each item is used once, unless blocks were joined."""

    def __init__(self, units: Sequence[Unit], traffic: Traffic, taken: Set[Seen]) -> None:
        self.units = units
        self.seen_for: dict[int, Seen] = {}
        self.unit_for: dict[Seen, int] = {}
        self.joined: set[int] = set()  # units that stand for several items, or for part of one
        self.around: dict[Seen, str] = {}  # items that hold units word for word, with holes in their place
        self.sessions: dict[str, list[int]] = defaultdict(list)
        for index, unit in enumerate(units):
            self.sessions[unit.session].append(index)
        claimable = [seen for seen in traffic.seen if _is_claimable(seen) and seen not in taken]
        self.required = [seen for seen in claimable if not _is_spare(seen)]
        self.spare = [seen for seen in claimable if _is_spare(seen)]
        self.unit_keys: dict[int, Key] = {}
        self.seen_keys: dict[Seen, Key] = {}
        self._make_keys(claimable)
        self._owners = self._find_owners()

    def _make_keys(self, claimable: Sequence[Seen]) -> None:
        standing = {index: unit for index, unit in enumerate(self.units) if _stands_alone(unit)}
        filed_ids = {(unit.kind, filed_id(unit)) for unit in standing.values()}
        shared_ids = filed_ids & {(seen.kind, seen.item.call_id) for seen in claimable}

        def key(kind: Kind, call_id: str | None, text: str) -> Key:
            return call_id if (kind, call_id) in shared_ids else None, content_key(kind, text)

        for index, unit in standing.items():
            self.unit_keys[index] = key(unit.kind, unit.call_id, unit.as_sent)
        for seen in claimable:
            self.seen_keys[seen] = key(seen.kind, seen.item.call_id, seen.text)

    def _find_owners(self) -> dict[_Moment, str]:
        """The session of each request and reply, by what is unique in it. Sub-agents say the same things."""
        if len(self.sessions) < 2:
            return {}
        filed = Counter(self.unit_keys.values())
        sent = Counter(self.seen_keys[seen] for seen in self.required)
        sessions = {key: self.units[index].session for index, key in self.unit_keys.items()}
        owners: dict[_Moment, str] = {}
        for seen in self.required:
            key = self.seen_keys[seen]
            if sent[key] == filed[key] == 1 and seen.kind is not Kind.SYSTEM_PROMPT:
                owners.setdefault(_moment(seen), sessions[key])
        return owners

    def owner(self, seen: Seen) -> str | None:
        """The session that an item belongs to, if its own message or its request shows that."""
        return self.own_owner(seen) or self._owners.get((seen.turn, False))

    def own_owner(self, seen: Seen) -> str | None:
        """The session that an item belongs to, if its own message shows that."""
        return self._owners.get(_moment(seen))

    def add(self, index: int, seen: Seen) -> None:
        """Pairs the two. Where several stand for one, the first is kept as its partner."""
        self.seen_for.setdefault(index, seen)
        self.unit_for.setdefault(seen, index)

    def free(self, items: Iterable[Seen]) -> list[Seen]:
        """Those that no unit stands for yet."""
        return [seen for seen in items if seen not in self.unit_for]

    def free_units(self) -> list[int]:
        """The units that could stand for an item, and do not yet."""
        return [index for index in self.unit_keys if index not in self.seen_for]

    def neighbours(self, pool: Iterable[Seen], *, shared: bool = False) -> Iterator[tuple[int, list[Seen]]]:
        """Each free unit, with the items of the exchanges between its paired neighbours.

        An item that gets a partner meanwhile is left out, unless it may be `shared`.
        """
        by_turn: dict[int, list[Seen]] = defaultdict(list)
        for seen in pool:
            by_turn[seen.turn].append(seen)
        turns = sorted(by_turn)

        def available(turn: int) -> list[Seen]:
            return by_turn[turn] if shared else self.free(by_turn[turn])

        for session, indices in self.sessions.items():
            start = 0
            for index, low, high in self._bounds(indices):
                while start < len(turns) and (turns[start] < low[0] or not available(turns[start])):
                    start += 1
                near = [seen for turn in turns[start : start + MOST_TRIES] for seen in available(turn)]
                between = [seen for seen in near if low <= _moment(seen) <= high]
                yield index, [seen for seen in between if self.owner(seen) in (None, session)]

    def _bounds(self, indices: Sequence[int]) -> Iterator[tuple[int, _Moment, _Moment]]:
        """Each free unit of a session, with the moments of the paired units before and after it."""
        paired = [i for i in indices if i in self.seen_for and not _is_spare(self.seen_for[i])]
        anchors = [paired[k] for k in rising([_moment(self.seen_for[i]) for i in paired])]
        moments = [(0, False), *(_moment(self.seen_for[i]) for i in anchors), (1 << 62, True)]
        passed = 0
        for index in indices:
            while passed < len(anchors) and anchors[passed] < index:
                passed += 1
            if index in self.unit_keys and index not in self.seen_for:
                yield index, moments[passed], moments[passed + 1]


def _moment(seen: Seen) -> _Moment:
    return seen.turn, seen.origin is Origin.REPLY
