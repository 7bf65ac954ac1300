"""Turns exchanges, each of which repeats the conversation so far, into every item once and in order."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import KINDS, call, canonical_arguments
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import MODEL_KINDS, EventRef, Kind, Place, Rule
from firsthand_reconciler.wire.types import Exchange, Item, Message

SEPARATORS = ("", "\n", "\n\n", " ")

_MOST_TWINS = 64
_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)</\1>", re.DOTALL)


@dataclass
class Traffic:
    seen: list[Seen] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)  # by turn
    side_calls: dict[int, Rule] = field(default_factory=dict)
    followed: set[int] = field(default_factory=set)  # the turns whose reply a later request answered
    calls: dict[str, Seen] = field(default_factory=dict)  # by the id that a call was resent with
    shuffled: list[tuple[Seen, Exchange]] = field(default_factory=list)  # resent out of order
    gaps: list[Gap] = field(default_factory=list)

    @property
    def has_conversation(self) -> bool:
        return len(self.exchanges) > len(self.side_calls)


def content_key(kind: Kind, text: str) -> tuple[Kind, str]:
    """Equal for things that may be the same. Whether they are is decided once they are paired."""
    if kind is Kind.TOOL_INPUT:
        return kind, canonical_arguments(text)
    return Kind.USER_TEXT if kind is Kind.TOOL_RESULT else kind, text.strip()


def split_thinking(seen: Seen) -> tuple[tuple[Kind, str], ...]:
    """The keys of the reasoning and the words of a reply that holds both in one text; else none."""
    tagged = (
        _THINKING.match(seen.text) if seen.kind is Kind.MODEL_TEXT and seen.origin is Origin.REPLY else None
    )
    parts = ((Kind.REASONING, tagged[2]), (Kind.MODEL_TEXT, seen.text[tagged.end() :])) if tagged else ()
    return tuple(content_key(kind, text) for kind, text in parts if text.strip())


def request_event(exchange: Exchange) -> EventRef:
    return EventRef(exchange.writer, exchange.request_seq)


def read_traffic(exchanges: Iterable[Exchange], dialect: Dialect) -> Traffic:
    reader = _Reader(dialect)
    for exchange in exchanges:
        if exchange.api == "unknown" or exchange.outcome == "unreadable":
            kind = "unknown_api" if exchange.api == "unknown" else "unreadable_exchange"
            message = f"An exchange was recorded but not checked: {exchange.problem}."
            reader.traffic.gaps.append(Gap(kind, message, request_event(exchange)))
        if exchange.api not in ("unknown", "utility"):
            reader.add(exchange)
    return reader.traffic


def _is_said(item: Item) -> bool:
    return KINDS[item.kind] in MODEL_KINDS or item.kind == "provider_result"


def _counts(item: Item) -> bool:
    return item.kind in KINDS and (bool(item.text.strip()) or item.kind.endswith(("input", "result")))


class _Reader:
    def __init__(self, dialect: Dialect) -> None:
        self.traffic = Traffic()
        self._dialect = dialect
        # Items are numbered, so that the history in each request costs a few dictionary look-ups.
        self._items: list[Item] = []
        self._numbers: dict[Item, int] = {}
        self._messages: dict[int, tuple[int, ...]] = {}
        self._most: Counter[int] = Counter()  # the most times that one request held each item
        self._tails: set[Hashable] = set()
        self._aside: set[int] = set()
        self._said: dict[Hashable, list[Seen]] = defaultdict(list)
        self._said_by_id: dict[str | None, Seen] = {}
        self._ids: Counter[str | None] = Counter()
        self._unsaid: Counter[int] = Counter()
        self._resolved: dict[int, Seen] = {}
        self._said_once: dict[int, Seen] = {}
        self._results: dict[str | None, Seen] = {}
        self._responses: dict[str | None, int] = {}
        self._answered = 0
        self._last_request: list[int] = []
        self._last_reply: list[Seen] = []
        self._unresent: dict[Kind, Seen] = {}

    def add(self, exchange: Exchange) -> None:
        turn = len(self.traffic.exchanges)
        self.traffic.exchanges.append(exchange)
        numbers = list(chain.from_iterable(map(self._numbered, exchange.request)))
        if rule := self._side_call(exchange):
            self.traffic.side_calls[turn] = rule
            self._side_request(turn, numbers, rule)
        else:
            self._request(turn, numbers)
            for seen in self._last_reply if numbers == self._last_request else ():
                seen.asked_again = True
            self._last_request = numbers
        start = len(self.traffic.seen)
        self._reply(turn, rule)
        self._last_reply = self._last_reply if rule else self.traffic.seen[start:]

    def _numbered(self, message: Message) -> tuple[int, ...]:
        if id(message) not in self._messages:  # the exchanges are kept, so no id is used again
            items = [item for item in message.items if _counts(item)]
            for item in items:
                if self._numbers.setdefault(item, len(self._items)) == len(self._items):
                    self._items.append(item)
            self._messages[id(message)] = tuple(self._numbers[item] for item in items)
        return self._messages[id(message)]

    def _side_call(self, exchange: Exchange) -> Rule | None:
        acts = any(
            item.kind == "tool_input" or (item.kind == "model_text" and self._dialect.holds_action(item.text))
            for choice in exchange.choices
            for item in choice.items
        )
        return None if acts else self._dialect.side_call(exchange)

    def _note(self, turn: int, index: int, item: Item, origin: Origin) -> Seen:
        seen = Seen(KINDS[item.kind], item, origin, self.traffic.exchanges[turn], turn, index)
        self.traffic.seen.append(seen)
        if item.kind == "tool_result" and (rule := self._dialect.stand_in(item)):
            seen.origin, seen.excuse = Origin.SENT, rule
        elif item.kind == "tool_result" and item.call_id:
            seen.earlier = self._results.get(item.call_id) if origin is Origin.LATE else None
            self._results[item.call_id] = seen.earlier or seen
        return seen

    def _side_request(self, turn: int, numbers: list[int], rule: Rule) -> None:
        """A side call may carry the conversation, and be the first to carry its latest results."""
        for index, number in enumerate(numbers):
            if number in self._most or number in self._aside:
                continue
            item = self._items[number]
            if item.kind == "tool_result" and item.call_id not in self._results:
                self._most[number] = 1
                self._note(turn, index, item, Origin.SENT)
            elif item.kind == "tool_input" and (said := self._original(number)):
                self._resend(said, item)
            elif not _is_said(item):
                self._aside.add(number)
                seen = self._note(turn, index, replace(item, call_id=None), Origin.SENT)
                seen.excuse, seen.aside = rule, True

    def _request(self, turn: int, numbers: list[int]) -> None:
        tail = next((i + 1 for i in range(len(numbers) - 1, -1, -1) if _is_said(self._items[numbers[i]])), 0)
        counts = Counter(numbers)
        unseen = {number: count - self._most[number] for number, count in counts.items() - self._most.items()}
        fresh = self._last_occurrences(numbers, unseen)
        for index in sorted(index for index in fresh if index < tail):
            self._history(turn, index, numbers[index], counts[numbers[index]], index == len(numbers) - 1)
        anchor = self._anchor(turn, numbers[tail - 1] if tail else None)
        occurrences: Counter[int] = Counter()
        for index, number in enumerate(numbers[tail:], tail):
            occurrences[number] += 1
            self._tail(turn, index, number, (anchor, occurrences[number]), index in fresh)
        for number, count in unseen.items():
            self._most[number] += max(count, 0)
        self._check_order(turn, numbers, counts)

    @staticmethod
    def _last_occurrences(numbers: list[int], unseen: dict[int, int]) -> set[int]:
        wanted = Counter({number: count for number, count in unseen.items() if count > 0})
        found: set[int] = set()
        total = wanted.total()
        for index in range(len(numbers) - 1, -1, -1):
            if len(found) == total:
                break
            if wanted.get(numbers[index]):
                wanted[numbers[index]] -= 1
                found.add(index)
        return found

    def _anchor(self, turn: int, last_said: int | None) -> int | None:
        """The turn whose reply this request answers."""
        said = None if last_said is None else self._original(last_said)
        previous = self.traffic.exchanges[turn].previous_response_id
        anchor = said.turn if said else self._responses.get(previous) if previous else None
        if anchor is not None:
            self.traffic.followed.add(anchor)
        return anchor

    def _tail(self, turn: int, index: int, number: int, at: tuple[int | None, int], fresh: bool) -> None:
        """What follows the last reply is new after each reply, even if the same was sent after another."""
        item, anchor = self._items[number], at[0]
        key = (number, at, self._answered if anchor is None else None)
        if key in self._tails and not fresh:
            return
        self._tails.add(key)
        earlier = self._results.get(item.call_id) if item.kind == "tool_result" else None
        if fresh and earlier and anchor is not None and earlier.turn > anchor:
            self._note(turn, index, item, Origin.LATE)
        elif earlier and anchor is not None and earlier.turn > anchor:
            return  # a side call carried it first
        elif fresh or (anchor is not None and item.kind != "system_text"):
            self._note(turn, index, item, Origin.SENT)
        elif anchor is None and item.kind != "tool_result":
            self._note(turn, index, item, Origin.SENT).repeat = True

    def _history(self, turn: int, index: int, number: int, count: int, is_last: bool) -> None:
        item = self._items[number]
        origin = Origin.LATE if self._answered else Origin.OPENING
        if not _is_said(item):
            self._note(turn, index, item, Origin.SENT if item.kind == "system_text" else origin)
            return
        said = self._original(number)
        times = len(self._said.get(self._key(item), ())) or 1
        if said and count <= times + self._unsaid[number]:
            self._resend(said, item)
            is_unique = self._ids[item.call_id] == 1 if item.call_id else times + self._unsaid[number] == 1
            if is_unique and not self._dialect.resent(replace(said, origin=Origin.LATE)):
                self._said_once[number] = said
            return
        self._unsaid[number] += 1
        seen = self._note(turn, index, item, origin)
        seen.earlier = self._said_by_id.get(item.call_id) or self._unresent.get(seen.kind)
        seen.excuse = rules.PREFILL if is_last and seen.kind is Kind.MODEL_TEXT else None

    def _resend(self, said: Seen, item: Item) -> None:
        said.resent, said.resent_as = True, item.text
        if self._unresent.get(said.kind) is said:
            del self._unresent[said.kind]
        if item.call_id:
            self.traffic.calls[item.call_id] = said

    @staticmethod
    def _key(item: Item) -> Hashable:
        return item.tool, content_key(KINDS[item.kind], item.text)

    def _original(self, number: int) -> Seen | None:
        """The latest thing that the model said of which this is a faithful copy."""
        item = self._items[number]
        if said := self._said.get(self._key(item)):
            by_id = self._said_by_id.get(item.call_id)
            if by_id and self._key(by_id.item) == self._key(item):
                return by_id
            latest = next((seen for seen in reversed(said) if not seen.excuse), said[-1])
            # Where the provider gave no ids, one reply's identical calls are resent in their order.
            twins = (seen for seen in said[-_MOST_TWINS:] if seen.turn == latest.turn and not seen.resent)
            known = self.traffic.calls.get(item.call_id or "")
            return known if known and known.turn == latest.turn else next(twins, latest)
        if number not in self._resolved and (changed := self._changed_by_rule(item)):
            self._resolved[number] = changed
        return self._resolved.get(number)

    def _changed_by_rule(self, item: Item) -> Seen | None:
        said = self._said_by_id.get(item.call_id) or self._unresent.get(KINDS[item.kind])
        if said is None or said.item.kind != item.kind:
            return None
        if said.excuse is rules.CUT_REPLY and said.text.startswith(item.text):
            return said
        if item.kind == "tool_input":
            return said if self._dialect.differs(call(Place(), item.tool, item.text), said) else None
        return None

    def _check_order(self, turn: int, numbers: list[int], counts: Counter[int]) -> None:
        once = self._said_once
        said = [once[number] for number in numbers if number in once and counts[number] == 1]
        turns = [seen.turn for seen in said]
        if turns != sorted(turns):
            moved = next(
                seen for seen, expected in zip(said, sorted(turns), strict=True) if seen.turn != expected
            )
            if all(seen is not moved for seen, _ in self.traffic.shuffled):
                self.traffic.shuffled.append((moved, self.traffic.exchanges[turn]))

    def _reply(self, turn: int, side_call: Rule | None) -> None:
        exchange = self.traffic.exchanges[turn]
        self._responses[exchange.response_id] = turn
        excuse = side_call or (None if exchange.outcome == "complete" else rules.CUT_REPLY)
        self._answered += not excuse and any(map(_counts, exchange.reply))
        for choice, message in enumerate(exchange.choices):
            said = [
                self._note(turn, i, item, Origin.REPLY)
                for i, item in enumerate(message.items)
                if _counts(item)
            ]
            for seen in said:
                seen.excuse, seen.aside, seen.choice = excuse, side_call is not None, choice
                self._remember(seen)
            for kind in (Kind.MODEL_TEXT, Kind.REASONING):
                blocks = [seen for seen in said if seen.kind is kind]
                for separator in SEPARATORS if len(blocks) > 1 else ():
                    joined = separator.join(seen.text for seen in blocks)
                    self._said[None, content_key(kind, joined)].append(blocks[0])

    def _remember(self, seen: Seen) -> None:
        alike = self._said[self._key(seen.item)]
        alike.append(seen)
        for key in split_thinking(seen):
            self._said[None, key].append(seen)
        self._ids[seen.item.call_id] += 1
        if (self._ids[seen.item.call_id] if seen.item.call_id else len(alike)) == 2:
            # From now on, a resent copy could be of either.
            twin = self._said_by_id.get(seen.item.call_id) or alike[0]
            self._said_once = {n: first for n, first in self._said_once.items() if first is not twin}
        if not seen.aside:
            self._unresent[seen.kind] = seen
        if seen.item.call_id and seen.kind is Kind.TOOL_INPUT:
            self._said_by_id[seen.item.call_id] = seen
