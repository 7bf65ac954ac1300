"""Aligning two sequences. Nothing here knows what the elements are."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

_MOST_CELLS = 1 << 28  # bits kept for one table: 32 MiB

Pair = tuple[int, int]


def common(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[Pair]:
    """The index pairs of a longest common subsequence. Linear where the two agree on their shared values."""
    shared = set(ours) & set(theirs)
    left = [i for i, key in enumerate(ours) if key in shared]
    right = [j for j, key in enumerate(theirs) if key in shared]
    return [(left[i], right[j]) for i, j in _align([ours[i] for i in left], [theirs[j] for j in right])]


def _align(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[Pair]:
    shorter, head, tail = min(len(ours), len(theirs)), 0, 0
    while head < shorter and ours[head] == theirs[head]:
        head += 1
    while head + tail < shorter and ours[-1 - tail] == theirs[-1 - tail]:
        tail += 1
    middle = _middle(ours[head : len(ours) - tail], theirs[head : len(theirs) - tail])
    return [
        *((i, i) for i in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(ours) - back, len(theirs) - back) for back in range(tail, 0, -1)),
    ]


def _middle(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> list[Pair]:
    if len(ours) * len(theirs) > _MOST_CELLS:
        # Halving may miss pairs across the seam. Callers pair what is left over by value.
        i, j = len(ours) // 2, len(theirs) // 2
        return common(ours[:i], theirs[:j]) + [(i + a, j + b) for a, b in common(ours[i:], theirs[j:])]
    # The bit-vector method of Allison and Dix, run backwards so that ties go to the earliest elements.
    width, where = len(theirs), dict[Hashable, int]()
    for j, key in enumerate(theirs):
        where[key] = where.get(key, 0) | 1 << (width - 1 - j)
    rows = [ones := (1 << width) - 1]
    for key in reversed(ours):
        hits = rows[-1] & where.get(key, 0)
        rows.append(((rows[-1] + hits) | (rows[-1] - hits)) & ones)
    pairs, i, j = [], 0, 0
    while i < len(ours) and j < width:
        if ours[i] == theirs[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif rows[len(ours) - i] >> (width - 1 - j) & 1:
            j += 1
        else:
            i += 1
    return pairs


def holes(pairs: Sequence[Pair], ours: int, theirs: int) -> Iterator[tuple[range, range]]:
    """The stretches of two sequences, of these lengths, that lie between their rising pairs."""
    i = j = 0
    for next_i, next_j in (*pairs, (ours, theirs)):
        if i < next_i or j < next_j:
            yield range(i, next_i), range(j, next_j)
        i, j = next_i + 1, next_j + 1


def rising(values: Sequence[Any]) -> list[int]:
    """The indices of a longest subsequence that never falls."""
    ends: list[Any] = []
    last: list[int] = []
    before: list[int] = []
    for index, value in enumerate(values):
        length = bisect_right(ends, value)
        before.append(last[length - 1] if length else -1)
        ends[length : length + 1], last[length : length + 1] = [value], [index]
    kept, index = [], last[-1] if last else -1
    while index >= 0:
        kept.append(index)
        index = before[index]
    return kept[::-1]
