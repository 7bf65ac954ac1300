"""Tells which model call continues which, when several conversations go on at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from firsthand_reconciler.wire.types import Item

_SAID = ("model_text", "tool_input")
_ASKED = ("user_text", "tool_result")


@dataclass(frozen=True, slots=True)
class Turn:
    """One call to a model. `trace` is shared by calls that are known to be of one task."""

    sent: Sequence[Item]
    reply: Sequence[Item]
    response_id: str | None = None
    previous_response_id: str | None = None
    trace: str = ""


def parents(turns: Iterable[Turn]) -> list[int | None]:
    """For each turn, the earlier one whose reply it answers. Of several alike, one that has no answer yet."""
    threads = _Threads()
    return [threads.add(turn) for turn in turns]


def split_at_tail(sent: Sequence[Item]) -> tuple[Sequence[Item], Sequence[Item]]:
    """A request's history, up to the model's last item, and its tail, which answers that item."""
    for index in reversed(range(len(sent))):
        if sent[index].kind in _SAID:
            return sent[: index + 1], sent[index + 1 :]
    return (), sent


def link(item: Item) -> Hashable:
    """Equal for an item and its copies in later requests, which may spell arguments and results otherwise."""
    if item.kind in ("tool_input", "tool_result") and item.call_id:
        return item.kind, item.call_id
    return item.kind, item.tool if item.kind == "tool_input" else item.text.strip()


def said(items: Iterable[Item]) -> list[Item]:
    """The model's words and calls among some items."""
    return [item for item in items if item.kind in _SAID and (item.tool or item.text.strip())]


def asked(items: Iterable[Item]) -> list[Item]:
    """The prompts and results among some items."""
    return [item for item in items if item.kind in _ASKED]


@dataclass(frozen=True, slots=True)
class _Block:
    """The model's items that stand together in a request, and what stands before them."""

    links: list[Hashable]
    before: int  # a hash of the prompts and results before it
    last_before: Hashable
    said_before: int  # a hash of the model's items before it


class _Threads:
    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._ends: list[_Block] = []  # where each turn's reply stands
        self._sayers: dict[Hashable, list[int]] = defaultdict(list)
        self._askers: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._responses: dict[str | None, int] = {}
        self._answered: set[int | None] = set()

    def add(self, turn: Turn) -> int | None:
        *blocks, end = _blocks(turn.sent)
        parent = self._parent(turn, blocks)
        number = len(self._turns)
        self._turns.append(turn)
        self._ends.append(end)
        self._askers[turn.trace, end.before].append(number)
        if turn.response_id:
            self._responses[turn.response_id] = number
        if reply := said(turn.reply):
            self._answered.add(parent)
            for key in set(map(link, reply)):
                self._sayers[key].append(number)
        return parent

    def _parent(self, turn: Turn, blocks: Sequence[_Block]) -> int | None:
        if turn.previous_response_id in self._responses:
            return self._responses[turn.previous_response_id]
        for block in reversed(blocks):
            if candidates := self._originals(turn, block):
                return min(candidates, key=lambda number: self._rank(number, turn, block))
        # A provider that keeps the history is sent only the results.
        calls = [("tool_input", item.call_id) for item in turn.sent if item.kind == "tool_result"]
        callers = [number for call in calls for number in self._sayers.get(call, ())]
        return min(callers, key=lambda number: self._rank(number, turn, None), default=None)

    def _originals(self, turn: Turn, block: _Block) -> list[int]:
        """Words alone prove little, since any conversation may hold them."""
        originals = [
            number
            for key in block.links
            for number in self._sayers.get(key, ())
            if self._is_call(key) or block.last_before in (None, self._ends[number].last_before)
        ]
        if originals or not turn.trace:
            return originals
        return self._askers.get((turn.trace, block.before), [])

    @staticmethod
    def _is_call(key: Hashable) -> bool:
        return isinstance(key, tuple) and key[0] == "tool_input"

    def _rank(self, number: int, turn: Turn, block: _Block | None) -> tuple[bool, bool, bool, bool, int]:
        end = self._ends[number]
        is_of_other_trace = self._turns[number].trace != turn.trace
        was_asked_otherwise = block is None or end.before != block.before
        said_otherwise = block is None or end.said_before != block.said_before
        return is_of_other_trace, was_asked_otherwise, said_otherwise, number in self._answered, number


def _blocks(sent: Sequence[Item]) -> Iterator[_Block]:
    """The last one is empty, and stands where the reply will."""
    block, all_said = _Block([], 0, None, 0), 0
    for item in sent:
        if item.kind in _SAID:
            block.links.append(link(item))
            all_said = hash((all_said, link(item)))
        elif item.kind in _ASKED:
            if block.links:
                yield block
            block = _Block([], hash((block.before, link(item))), link(item), all_said)
    if block.links:
        yield block
    yield _Block([], block.before, block.last_before, all_said)
