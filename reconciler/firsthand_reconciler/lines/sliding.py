"""A block that is added or removed next to lines like its own can be read as standing higher or lower.

A function that is added after one with the same last line is such a block. Two contents cannot say which of the
equal lines is new, so this takes the reading in which the block starts and ends where code usually does.
"""

from bisect import bisect_right
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import count, takewhile
from typing import TypeVar

from firsthand_reconciler.lines.blocks import indent

Hole = tuple[range, range]  # the lines that went, and those that came in their place

_Value = TypeVar("_Value")
_CROWDED = 10  # a border with no blank line is as unlikely as one that is indented this much further


def settled(holes: Sequence[Hole], old: Mapping[int, str], new: Mapping[int, str]) -> list[Hole]:
    """The holes, with each block that came or went in its likeliest place."""
    with_added = _settled(holes, new)
    return [(went, came) for came, went in _settled([(came, went) for went, came in with_added], old)]


def carried(values: Mapping[int, _Value], holes: Sequence[Hole]) -> dict[int, _Value]:
    """The values of the lines that stay, each at its new index."""
    starts, result = [went.start for went, _ in holes], {}
    for at, value in values.items():
        above = bisect_right(starts, at)
        went, came = holes[above - 1] if above else (range(0), range(0))
        if at not in went:
            result[at + came.stop - went.stop] = value
    return result


def slid_onto(added: Container[int], lines: Sequence[str], values: Mapping[int, _Value]) -> dict[int, _Value]:
    """Moves each block of `values` to the reading in which the lines of `added` are the new ones."""
    result = dict(values)
    for first, last in _blocks(values):
        if not any(at in added for at in range(first, last + 1)):
            continue
        for edge, beyond, step in ((first, last + 1, 1), (last, first - 1, -1)):
            while (
                edge not in added
                and beyond in added
                and beyond not in result
                and lines[edge] == lines[beyond]
            ):
                result[beyond] = result.pop(edge)
                edge, beyond = edge + step, beyond + step
            if edge not in (first, last):
                break
    return result


def _blocks(values: Mapping[int, object]) -> Iterator[tuple[int, int]]:
    for first in sorted(at for at in values if at - 1 not in values):
        yield first, next(at for at in count(first) if at + 1 not in values)


def _settled(holes: Sequence[Hole], lines: Mapping[int, str]) -> list[Hole]:
    result: list[Hole] = []
    for index, (went, came) in enumerate(holes):
        top = result[-1][1].stop if result else 0
        bottom = holes[index + 1][1].start if index + 1 < len(holes) else None
        shifts = [0] if went or not came else [0, *_rises(came, lines, top), *_sinks(came, lines, bottom)]
        by = _likeliest(came, shifts, lines)
        result.append((_moved(went, by), _moved(came, by)))
    return result


def _likeliest(block: range, shifts: Sequence[int], lines: Mapping[int, str]) -> int:
    """Of equals the lowest, as git takes it."""
    return min(shifts, key=lambda by: (_block_cost(_moved(block, by), lines), -by))


def _rises(block: range, lines: Mapping[int, str], top: int) -> Iterator[int]:
    def fits(by: int) -> bool:
        return block.start + by >= top and _are_equal(lines, block.start + by, block.stop + by)

    return takewhile(fits, count(-1, -1))


def _sinks(block: range, lines: Mapping[int, str], bottom: int | None) -> Iterator[int]:
    def fits(by: int) -> bool:
        has_room = bottom is None or block.stop + by <= bottom
        return has_room and _are_equal(lines, block.start + by - 1, block.stop + by - 1)

    return takewhile(fits, count(1))


def _moved(block: range, by: int) -> range:
    return range(block.start + by, block.stop + by)


def _block_cost(block: range, lines: Mapping[int, str]) -> int:
    return _cost(block.start, lines) + _cost(block.stop, lines)


def _are_equal(lines: Mapping[int, str], one: int, other: int) -> bool:
    return one in lines and lines[one] == lines.get(other)


def _cost(border: int, lines: Mapping[int, str]) -> int:
    """Of a block's starting or ending just above this line."""
    below = next(line for at in count(border) if (line := lines.get(at, ".")).strip())
    is_crowded = lines.get(border - 1, "").strip() and lines.get(border, "").strip()
    return indent(below) + (_CROWDED if is_crowded else 0)
