"""Sets a published trajectory against its run's, which finds the exact actions and needs no key."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from firsthand_reconciler.watermark.actions import Action
from firsthand_reconciler.watermark.replay import Alarm

_EXCERPT = 80


def compare(published: Sequence[Action], witnessed: Sequence[Action]) -> list[Alarm]:
    """Positions are the published trajectory's. A deletion is reported at the action that follows it."""
    alarms = []
    for ours, theirs in _align(published, witnessed):
        position = max(min(ours.start + 1, len(published)), 1)
        was = witnessed[theirs.start] if theirs else None
        if was is None:
            difference = "inserted", "the run has no such action here"
        elif not ours:
            difference = "deleted", f"the run's action {theirs.start + 1} is missing: {_excerpt(was.text)}"
        elif changed := _change(published[ours.start], was):
            difference = changed
        else:
            continue
        alarms.append(Alarm("action", difference[0], position, position, difference[1]))
    return alarms


def _change(ours: Action, theirs: Action) -> tuple[str, str] | None:
    if ours.text != theirs.text:
        at = _common(ours.text, theirs.text)
        return "changed", f"the run has: {_excerpt(theirs.text, max(0, at - _EXCERPT // 2))}"
    if ours.status != theirs.status:
        return "status_changed", f"its status is {ours.status}, and the run's is {theirs.status}"
    if ours.result and theirs.result and _outcome(ours) != _outcome(theirs):
        return "result_changed", "its result is not the run's"
    return None


def _outcome(action: Action) -> object:
    return action.result and (action.result.text, action.result.output, action.result.exit_code)


def _excerpt(text: str, start: int = 0) -> str:
    end = start + _EXCERPT
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _align(ours: Sequence[Action], theirs: Sequence[Action]) -> Iterator[tuple[range, range]]:
    """Pairs of one action or none from each side, in order."""
    for our_block, their_block in _blocks(ours, theirs):
        for step in range(max(len(our_block), len(their_block))):
            yield our_block[step : step + 1], their_block[step : step + 1]


def _blocks(ours: Sequence[Action], theirs: Sequence[Action]) -> Iterator[tuple[range, range]]:
    # difflib matches the longest run first, which among repeated commands can split one edit in two.
    head = _common(ours, theirs)
    tail = _common(ours[head:][::-1], theirs[head:][::-1])
    our_end, their_end = len(ours) - tail, len(theirs) - tail
    yield range(head), range(head)
    our_texts, their_texts = [a.text for a in ours[head:our_end]], [a.text for a in theirs[head:their_end]]
    for _, a, b, c, d in SequenceMatcher(None, our_texts, their_texts).get_opcodes():
        yield range(head + a, head + b), range(head + c, head + d)
    yield range(our_end, len(ours)), range(their_end, len(theirs))


def _common(ours: Sequence[object], theirs: Sequence[object]) -> int:
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
