"""Finds a text's lines in another text. The first may be known only in parts, as from a diff.

A line is placed by being unique, or by standing next to one that is placed. So a blank line or a closing
bracket goes with its neighbours, and not with the first one that looks like it.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

from firsthand_reconciler.lines.blocks import new_blocks
from firsthand_reconciler.lines.sliding import Hole, carried, settled
from firsthand_reconciler.lines.words import is_telling
from firsthand_reconciler.sequences import Pair, common, holes, rising

_APART = "\n"  # no line holds it
_WIDTHS = (1, 3, 7)  # in a text that repeats itself, only several lines together are unique


def split(text: str) -> list[str]:
    """Lines as git counts them. How they end, and a byte order mark, do not count."""
    if not text:
        return []
    return [line.removesuffix("\r") for line in text.removeprefix("\ufeff").removesuffix("\n").split("\n")]


def decoded(data: bytes) -> str:
    """As the witness decodes a file for its diff."""
    return data.decode(errors="replace")


def place(known: Mapping[int, str], lines: Sequence[str]) -> dict[int, int]:
    """Where each known line is among `lines`, in order."""
    pairs = sorted(_anchored(*_set_apart(known, lines)).items())
    gaps = list(holes(pairs, max(known, default=-1) + 1, len(lines)))
    moved = carried({at: at for at in known}, settled(gaps, known, dict(enumerate(lines))))
    return {at: now_at for now_at, at in moved.items()}


def differences(old: Sequence[str], new: Sequence[str]) -> list[Hole]:
    """Between two whole texts."""
    ours, theirs = _set_apart(dict(enumerate(old)), new)
    pairs = sorted(_anchored(ours, theirs).items())
    for left, right in list(holes(pairs, len(old), len(new))):
        rest = common([ours[at] for at in left], theirs[right.start : right.stop])
        pairs += [(left.start + i, right.start + j) for i, j in rest]
    return settled(list(holes(sorted(pairs), len(old), len(new))), dict(enumerate(old)), dict(enumerate(new)))


def kept(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """For each line of `new` that was in `old`, its index there."""
    return carried({at: at for at in range(len(old))}, differences(old, new))


def _set_apart(known: Mapping[int, str], lines: Sequence[str]) -> tuple[dict[int, str], list[str]]:
    """Both texts, altered so that a function which came or went whole shares no line with one that stayed."""
    ours, theirs, by_index = dict(known), list(lines), dict(enumerate(lines))
    ours_held, theirs_held = set(known.values()), set(lines)
    anchors = [
        pair
        for pair in _anchors(known, sorted(known), lines, range(len(lines)), 1)
        if is_telling(known[pair[0]])
    ]
    for went, came in holes(anchors, max(known, default=-1) + 1, len(lines)):
        if all(at in known for at in went):
            ours |= {at: _APART + known[at] for at in new_blocks(known, went, theirs_held)}
            for at in new_blocks(by_index, came, ours_held):
                theirs[at] = _APART + lines[at]
    return ours, theirs


def _anchored(known: Mapping[int, str], lines: Sequence[str]) -> dict[int, int]:
    placed: dict[int, int] = {}
    pending = [(sorted(known), range(len(lines)))]
    while pending:
        ours, theirs = pending.pop()
        anchors = next(filter(None, (_anchors(known, ours, lines, theirs, width) for width in _WIDTHS)), [])
        if not anchors:
            continue
        pairs = _extended(anchors, {at: known[at] for at in ours}, lines, theirs)
        placed.update(pairs)
        order = {at: number for number, at in enumerate(ours)}
        within = [(order[i], j - theirs.start) for i, j in pairs]
        for left, right in holes(within, len(ours), len(theirs)):
            if left and right:
                pending.append((ours[left.start : left.stop], theirs[right.start : right.stop]))
    return placed


def _anchors(
    known: Mapping[int, str], ours: Sequence[int], lines: Sequence[str], theirs: range, width: int
) -> list[Pair]:
    """Where runs of this many lines start that occur once on each side."""
    here: list[Hashable] = [known[at] for at in ours]
    there: list[Hashable] = list(lines[theirs.start : theirs.stop])
    if width > 1:
        here = [tuple(map(known.get, range(at, at + width))) for at in ours]
        there = [tuple(lines[at : at + width]) for at in theirs]
    ours_held, theirs_held, found_at = Counter(here), Counter(there), dict(zip(there, theirs, strict=True))
    pairs = zip(ours, here, strict=True)
    unique = [(at, found_at[key]) for at, key in pairs if ours_held[key] == theirs_held.get(key) == 1]
    return [unique[index] for index in rising([j for _, j in unique])]


def _extended(
    anchors: Sequence[Pair], known: Mapping[int, str], lines: Sequence[str], theirs: range
) -> list[Pair]:
    """The anchors, each with the equal lines above and below it that no other has taken."""
    placed, taken = dict(anchors), {j for _, j in anchors}
    for anchor in anchors:
        for step in (1, -1):
            i, j = anchor[0] + step, anchor[1] + step
            while i not in placed and j not in taken and j in theirs and known.get(i) == lines[j]:
                placed[i] = j
                taken.add(j)
                i, j = i + step, j + step
    return sorted(placed.items())
