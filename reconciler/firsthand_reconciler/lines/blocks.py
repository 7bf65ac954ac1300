"""The shape of a text: indented blocks, such as functions, and paragraphs between blank lines."""

from collections.abc import Container, Iterator, Mapping
from itertools import count, takewhile

from firsthand_reconciler.lines.words import is_telling

_CLOSERS = ("}", ")", "]")


def new_blocks(lines: Mapping[int, str], gap: range, others: Container[str]) -> Iterator[int]:
    """The lines of the blocks that lie wholly in `gap`, and whose first line is not among `others`."""
    at = gap.start
    while at < gap.stop:
        head = lines.get(at, "")
        is_new = head not in others and is_telling(head) and not head.lstrip().startswith(_CLOSERS)
        stop = _end_of_block(lines, at, gap.stop) if is_new else None
        yield from range(at, stop or at)
        at = stop or at + 1


def paragraph(lines: Mapping[int, str], at: int) -> Iterator[str]:
    """The other lines of this one's paragraph, the nearest above first. Blank lines end the paragraph above."""
    last = next(above for above in count(at, -1) if not _is_blank(lines, above))
    for near in (count(min(last, at - 1), -1), count(at + 1) if last == at else ()):
        yield from takewhile(str.strip, (lines.get(index, "") for index in near))


def indent(line: str) -> int:
    """In characters."""
    return len(line) - len(line.lstrip())


def _end_of_block(lines: Mapping[int, str], head: int, limit: int) -> int | None:
    """With its closing bracket, and as many blank lines as stand above it. None if it is no block, or too long."""
    depth, stop = indent(lines[head]), head + 1
    for at in takewhile(lambda at: at in lines, count(head + 1)):
        if lines[at].strip() and indent(lines[at]) <= depth:
            break
        stop = at + 1 if lines[at].strip() else stop
        if stop > limit:
            return None
    if stop == head + 1:
        return None
    closer = lines.get(stop, "")
    stop += stop < limit and indent(closer) == depth and closer.lstrip().startswith(_CLOSERS)
    spacing = takewhile(lambda by: _is_blank(lines, head - 1 - by) or head == 0, range(limit - stop))
    return stop + len(list(takewhile(lambda by: _is_blank(lines, stop + by), spacing)))


def _is_blank(lines: Mapping[int, str], at: int) -> bool:
    return at in lines and not lines[at].strip()
