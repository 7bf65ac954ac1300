"""Pairs texts that are one on one side and several on the other."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import groupby

from firsthand_reconciler.checks.conversation.pairs import Pairs
from firsthand_reconciler.checks.conversation.texts import Boundary, take_out
from firsthand_reconciler.checks.conversation.traffic import SEPARATORS, split_thinking
from firsthand_reconciler.records.dialect import Origin, Seen
from firsthand_reconciler.units import Kind, Unit

_PROMPTS = (Kind.USER_TEXT, Kind.SYSTEM_PROMPT)


def pair_joined_items(pairs: Pairs) -> None:
    """The blocks of one request or reply are filed as one text."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index in pairs.free_units():
        unit = pairs.units[index]
        waiting[unit.kind, unit.text.strip()].append(index)
    for _, group in groupby(sorted(pairs.free(pairs.required), key=_blocks_of), _blocks_of):
        blocks = list(group)
        joinings = _joinings(blocks[0].kind, [seen.text for seen in blocks])
        if key := next((key for key in joinings if waiting.get(key)), None):
            index = waiting[key].popleft()
            pairs.joined.add(index)
            for seen in blocks:
                pairs.add(index, seen)


def pair_joined_units(pairs: Pairs) -> None:
    """The units of one filed message were sent as one text."""
    waiting: dict[Hashable, deque[Seen]] = defaultdict(deque)
    for seen in pairs.free(pairs.required):
        waiting[seen.kind, seen.text.strip()].append(seen)
    for _, group in groupby(pairs.free_units(), lambda index: _message_of(pairs.units[index])):
        indices = list(group)
        joinings = _joinings(pairs.units[indices[0]].kind, [pairs.units[i].as_sent for i in indices])
        if key := next((key for key in joinings if waiting.get(key)), None):
            _share(pairs, indices, waiting[key].popleft())


def pair_split_thinking(pairs: Pairs) -> None:
    """Some clients take reasoning that a model wrote inside tags out of its text."""
    tagged = [seen for seen in pairs.free(pairs.required) if split_thinking(seen)]
    if not tagged:
        return
    waiting: dict[Hashable, deque[list[int]]] = defaultdict(deque)
    for _, reply in groupby(pairs.free_units(), lambda index: pairs.units[index].turn):
        spoken = [i for i in reply if pairs.units[i].kind in (Kind.REASONING, Kind.MODEL_TEXT)]
        waiting[tuple(pairs.unit_keys[index][1] for index in spoken)].append(spoken)
    for seen in tagged:
        if queue := waiting.get(split_thinking(seen)):
            _share(pairs, queue.popleft(), seen)


def pair_inside_longer_texts(pairs: Pairs) -> None:
    """Filed text that stands word for word in what was sent was sent. The rest of that is judged apart."""
    pool = [seen for seen in pairs.free(pairs.required) if seen.kind in _PROMPTS]
    pool = [seen for seen in pool if seen.origin is not Origin.REPLY]
    for index, candidates in pairs.neighbours(pool, shared=True):
        unit = pairs.units[index]
        if unit.kind not in _PROMPTS:
            continue
        for seen in candidates:
            rest = take_out(unit.as_sent, pairs.around.get(seen, seen.text), Boundary.LINE)
            if rest is not None and _may_be_sent_in(unit, seen, rest):
                pairs.around[seen] = rest
                pairs.add(index, seen)
                break


def _may_be_sent_in(unit: Unit, seen: Seen, rest: str) -> bool:
    """A harness may pass on a notice as system text. The same text alone in another role is a conflict."""
    return unit.kind is seen.kind or len(rest.strip()) > 1


def _share(pairs: Pairs, indices: Sequence[int], seen: Seen) -> None:
    pairs.joined.update(indices)
    for index in indices:
        pairs.add(index, seen)


def _blocks_of(seen: Seen) -> tuple[int, bool, int, Kind]:
    return seen.turn, seen.origin is Origin.REPLY, seen.choice, seen.kind


def _message_of(unit: Unit) -> Hashable:
    return unit.kind, unit.session, unit.turn or (unit.place.file, unit.place.entry)


def _joinings(kind: Kind, texts: Sequence[str]) -> list[tuple[Kind, str]]:
    if len(texts) < 2 or kind in (Kind.TOOL_INPUT, Kind.TOOL_RESULT):
        return []
    return [(kind, separator.join(texts).strip()) for separator in SEPARATORS]
