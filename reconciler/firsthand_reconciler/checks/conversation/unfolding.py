"""Turns exchanges, each of which repeats the conversation so far, into every item once and in order.

A request is its history, up to the model's last item in it, and then its tail, which answers that item.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from firsthand_reconciler.checks.conversation.differences import is_fixed_reply
from firsthand_reconciler.checks.conversation.numbering import Numbering, Request
from firsthand_reconciler.checks.conversation.replies import Replies
from firsthand_reconciler.checks.conversation.traffic import Traffic, is_compared, is_said
from firsthand_reconciler.description.harness import Habits
from firsthand_reconciler.records import rules
from firsthand_reconciler.records.dialect import Dialect, Origin, Seen
from firsthand_reconciler.records.values import KINDS
from firsthand_reconciler.units import Kind, Rule
from firsthand_reconciler.wire.types import Exchange, Item


def unfold(
    exchanges: Sequence[Exchange], side_calls: Mapping[int, Rule], dialect: Dialect, habits: Habits
) -> Traffic:
    """`side_calls` are the turns that are no part of the conversation."""
    traffic = Traffic(exchanges=list(exchanges), side_calls=dict(side_calls))
    unfolding = _Unfolding(traffic, dialect, habits)
    for turn in range(len(exchanges)):
        unfolding.add(turn)
    return traffic


class _Unfolding:
    def __init__(self, traffic: Traffic, dialect: Dialect, habits: Habits) -> None:
        self._traffic = traffic
        self._dialect = dialect
        self._habits = habits
        self._numbering = Numbering()
        self._items = self._numbering.items
        self._replies = Replies(dialect, traffic.calls)
        self._most: Counter[int] = Counter()  # the most times that one request held each item
        self._tails: set[tuple[int, int, int | None, int | None]] = set()
        self._asides: set[int] = set()
        self._never_said: Counter[int] = Counter()
        self._said_once: dict[int, Seen] = {}  # copies whose original is beyond doubt
        self._results: dict[str | None, Seen] = {}
        self._turn_of_response: dict[str | None, int] = {}
        self._replies_so_far = 0
        self._last_request: list[int] = []
        self._was_in_order = True
        self._last_reply: list[Seen] = []

    def add(self, turn: int) -> None:
        exchange = self._traffic.exchanges[turn]
        if rule := self._traffic.side_calls.get(turn):
            self._add_side_request(turn, self._numbering.of_side_request(exchange), rule)
            self._add_reply(turn, rule)
            return
        request = self._numbering.next_request(turn, exchange)
        self._add_request(request)
        if request.numbers == self._last_request:
            for seen in self._last_reply:
                seen.asked_again = True
        self._last_request = request.numbers
        self._last_reply = self._add_reply(turn, None)

    def _note(self, turn: int, index: int, item: Item, origin: Origin) -> Seen:
        seen = Seen(KINDS[item.kind], item, origin, self._traffic.exchanges[turn], turn, index)
        self._traffic.seen.append(seen)
        if item.kind != "tool_result":
            return seen
        if rule := self._dialect.stand_in(item):
            seen.origin = Origin.SENT
            seen.excuse = rule
        elif item.call_id:
            seen.earlier = self._results.get(item.call_id) if origin is Origin.LATE else None
            self._results[item.call_id] = seen.earlier or seen
        return seen

    def _add_side_request(self, turn: int, numbers: list[int], rule: Rule) -> None:
        """A side call may carry the conversation, and be the first to carry its latest results."""
        for index, number in enumerate(numbers):
            if number in self._most or number in self._asides:
                continue
            item = self._items[number]
            if item.kind == "tool_result" and self._replies_so_far and self._is_awaited(item.call_id):
                self._most[number] = 1
                self._note(turn, index, item, Origin.SENT)
            elif item.kind == "tool_input" and (said := self._replies.original_of(item)):
                if said.aside:  # a checker's own history is not the conversation
                    self._traffic.calls[item.call_id or ""] = said
                else:
                    self._replies.resend(said, item)
            elif not is_said(item):
                self._asides.add(number)
                seen = self._note(turn, index, replace(item, call_id=None), Origin.SENT)
                seen.excuse = rule
                seen.aside = True

    def _is_awaited(self, call_id: str | None) -> bool:
        """Whether the conversation still lacks this call's result."""
        said = self._traffic.calls.get(call_id or "")
        if call_id in self._results or (said and said.aside):
            return False
        # A call that the model gave no id may be resent under several.
        return not any(other in self._results for other, call in self._traffic.calls.items() if call is said)

    def _add_request(self, request: Request) -> None:
        tail = self._start_of_tail(request.numbers)
        fresh = self._fresh_places(request)
        for index in sorted(index for index in fresh if index < tail):
            self._add_to_history(request, index)
        answered = self._answered_turn(request, tail)
        if answered is not None:
            self._traffic.answers[request.turn] = answered
        occurrences: Counter[int] = Counter()
        for index, number in enumerate(request.numbers[tail:], tail):
            occurrences[number] += 1
            # What follows a reply is new after each reply, even if the same was sent after another.
            key = (number, occurrences[number], answered, self._replies_so_far if answered is None else None)
            if index in fresh or key not in self._tails:
                self._tails.add(key)
                self._add_to_tail(request, index, answered, is_fresh=index in fresh)
        for index in fresh:
            self._most[request.numbers[index]] += 1
        self._check_order(request)

    def _start_of_tail(self, numbers: list[int]) -> int:
        for index in reversed(range(len(numbers))):
            if is_said(self._items[numbers[index]]):
                return index + 1
        return 0

    def _fresh_places(self, request: Request) -> set[int]:
        """Where the request holds an item more often than any did before. The last occurrences are new."""
        added = request.numbers[request.kept :]
        wanted = +Counter({number: request.counts[number] - self._most[number] for number in added})
        total = wanted.total()
        places: set[int] = set()
        for index in reversed(range(len(request.numbers))):
            if len(places) == total:
                break
            if wanted.get(request.numbers[index]):
                wanted[request.numbers[index]] -= 1
                places.add(index)
        return places

    def _answered_turn(self, request: Request, tail: int) -> int | None:
        if tail and (said := self._replies.original_of(self._items[request.numbers[tail - 1]])):
            return said.turn
        previous = self._traffic.exchanges[request.turn].previous_response_id
        return self._turn_of_response.get(previous) if previous else None

    def _add_to_tail(self, request: Request, index: int, answered: int | None, is_fresh: bool) -> None:
        item = self._items[request.numbers[index]]
        earlier = self._results.get(item.call_id) if item.kind == "tool_result" else None
        was_sent_since = earlier is not None and answered is not None and earlier.turn > answered
        if was_sent_since:
            if is_fresh:  # otherwise a side call or a failed request carried the same
                self._note(request.turn, index, item, Origin.LATE)
        elif is_fresh or (answered is not None and item.kind != "system_text"):
            self._note(request.turn, index, item, Origin.SENT)
        elif answered is None and item.kind != "tool_result":
            self._note(request.turn, index, item, Origin.SENT).repeat = True

    def _add_to_history(self, request: Request, index: int) -> None:
        number = request.numbers[index]
        item = self._items[number]
        origin = Origin.LATE if self._replies_so_far else Origin.OPENING
        if item.kind == "system_text":
            self._note(request.turn, index, item, Origin.SENT)
        elif not is_said(item):
            self._note(request.turn, index, item, origin).replaces = self._replaced_text(request, index)
        elif not self._is_resent(number, request.counts[number]):
            self._never_said[number] += 1
            seen = self._note(request.turn, index, item, origin)
            seen.earlier = self._replies.in_whose_place(item)
            if seen.kind is Kind.MODEL_TEXT and index == len(request.numbers) - 1:
                seen.excuse = rules.PREFILL

    def _replaced_text(self, request: Request, index: int) -> str | None:
        """The text that the last request had between the same two neighbours, and that is now gone."""
        last = self._last_request
        if index >= len(last) or last[index] in request.counts:
            return None
        if last[:index][-1:] != request.numbers[:index][-1:]:
            return None
        is_followed_alike = last[index + 1 : index + 2] in ([], request.numbers[index + 1 : index + 2])
        old = self._items[last[index]]
        return old.text if is_followed_alike and old.kind == "user_text" else None

    def _is_resent(self, number: int, count: int) -> bool:
        item = self._items[number]
        said = self._replies.original_of(item)
        allowed = self._replies.times_said(item) + self._never_said[number]
        if said is None or count > allowed:
            return False
        self._replies.resend(said, item)
        is_unique = self._replies.has_unique_id(item) if item.call_id else allowed == 1
        if is_unique and not self._may_be_made_up(said):
            self._said_once[number] = said
        return True

    def _may_be_made_up(self, said: Seen) -> bool:
        """The model may happen to say one of the things that the harness also says for it."""
        if is_fixed_reply(said.text, self._habits):
            return True
        return self._dialect.resent(replace(said, origin=Origin.LATE)) is not None

    def _check_order(self, request: Request) -> None:
        if self._was_in_order and not request.has_lost_a_twin and self._goes_on_in_order(request):
            return
        said = list(self._sure_replies(request, range(len(request.numbers))))
        turns = [seen.turn for seen in said]
        self._was_in_order = turns == sorted(turns)
        if self._was_in_order or (self._dialect.joins_branches and self._follow_their_causes(turns)):
            return
        moved = next(seen for seen, turn in zip(said, sorted(turns), strict=True) if seen.turn != turn)
        self._traffic.shuffled.setdefault(moved, self._traffic.exchanges[request.turn])

    def _goes_on_in_order(self, request: Request) -> bool:
        """Whether the replies that it adds to the last request's are in order, and after those."""
        last_kept = islice(self._sure_replies(request, reversed(range(request.kept))), 1)
        added = self._sure_replies(request, range(request.kept, len(request.numbers)))
        turns = [seen.turn for seen in (*last_kept, *added)]
        return turns == sorted(turns)

    def _sure_replies(self, request: Request, places: Iterable[int]) -> Iterator[Seen]:
        for place in places:
            number = request.numbers[place]
            if number in self._said_once and request.counts[number] == 1:
                yield self._said_once[number]

    def _follow_their_causes(self, turns: Sequence[int]) -> bool:
        """Whether each reply stands after the one that its request answered."""
        last = {turn: index for index, turn in enumerate(turns)}
        return all(
            last.get(self._traffic.answers.get(turn, -1), -1) < index for index, turn in enumerate(turns)
        )

    def _add_reply(self, turn: int, side_call: Rule | None) -> list[Seen]:
        exchange = self._traffic.exchanges[turn]
        self._turn_of_response[exchange.response_id] = turn
        excuse = side_call or (None if exchange.outcome == "complete" else rules.CUT_REPLY)
        if excuse is None and any(map(is_compared, exchange.reply)):
            self._replies_so_far += 1
        start = len(self._traffic.seen)
        for choice, message in enumerate(exchange.choices):
            compared = [(index, item) for index, item in enumerate(message.items) if is_compared(item)]
            reply = [self._note(turn, index, item, Origin.REPLY) for index, item in compared]
            for seen in reply:
                seen.excuse = excuse
                seen.aside = side_call is not None
                seen.choice = choice
                self._remember(seen)
            self._replies.remember_joined(reply)
        return self._traffic.seen[start:]

    def _remember(self, seen: Seen) -> None:
        if twin := self._replies.remember(seen):
            self._said_once = {number: said for number, said in self._said_once.items() if said is not twin}
