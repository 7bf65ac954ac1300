"""Requests as lists of numbers, one for each distinct item. Only what a request changes is looked at."""

from collections import Counter
from dataclasses import dataclass

from firsthand_reconciler.checks.conversation.traffic import is_compared
from firsthand_reconciler.wire.history import shared_start
from firsthand_reconciler.wire.types import Exchange, Item, Message


@dataclass(frozen=True)
class Request:
    """One request of the conversation. `counts` holds until the next one is numbered."""

    turn: int
    numbers: list[int]
    counts: Counter[int]
    kept: int  # how many of the first numbers are those of the request before
    has_lost_a_twin: bool  # one of those was there twice in that request, and only the first is kept


class Numbering:
    """Gives each distinct item a number."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self._numbers: dict[Item, int] = {}
        self._messages: dict[int, list[int]] = {}
        self._last = Request(-1, [], Counter(), 0, False)
        self._last_messages: tuple[Message, ...] = ()
        self._ends = [0]  # for each count of the last request's messages, how many numbers they have

    def of_side_request(self, exchange: Exchange) -> list[int]:
        """The numbers of a request that is no part of the conversation."""
        return [number for message in exchange.request for number in self._of_message(message)]

    def next_request(self, turn: int, exchange: Exchange) -> Request:
        """The conversation's next request."""
        shared = shared_start(self._last_messages, exchange.request)
        del self._ends[shared + 1 :]
        kept, counts = self._ends[-1], self._last.counts
        numbers, dropped = self._last.numbers[:kept], self._last.numbers[kept:]
        for number in dropped:
            counts[number] -= 1
            if not counts[number]:
                del counts[number]
        has_lost_a_twin = any(counts[number] == 1 for number in dropped)
        for message in exchange.request[shared:]:
            numbers += self._of_message(message)
            self._ends.append(len(numbers))
        counts.update(numbers[kept:])
        self._last, self._last_messages = (
            Request(turn, numbers, counts, kept, has_lost_a_twin),
            exchange.request,
        )
        return self._last

    def _of_message(self, message: Message) -> list[int]:
        if id(message) not in self._messages:  # the exchanges are kept, so no id is used again
            self._messages[id(message)] = [self._of_item(item) for item in message.items if is_compared(item)]
        return self._messages[id(message)]

    def _of_item(self, item: Item) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self.items)
            self.items.append(item)
        return self._numbers[item]
