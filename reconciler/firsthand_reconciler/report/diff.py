"""Word-level differences between two texts, in bounded time."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_MOST_COMPARISONS = 250_000  # difflib is quadratic at best on repetitive text
_CONTEXT = 240
_LONGEST_CHANGE = 4000


class Span(NamedTuple):
    kind: Literal["same", "changed", "skipped"]
    text: str


_Piece = tuple[bool, str, str]  # whether the two are equal, then each side's text


def word_diff(ours: str, theirs: str) -> tuple[list[Span], list[Span]]:
    """Each side as spans. Long stretches are shortened, and a "skipped" span says by how much."""
    pieces = list(_pieces(_WORD.findall(ours), _WORD.findall(theirs)))
    left, right = ([s for piece in pieces for s in _spans(piece[0], str(piece[side]))] for side in (1, 2))
    return left, right


def shortened(text: str, keep: int, kind: Literal["same", "changed"] = "same") -> list[Span]:
    """Keeps `keep` characters at each end."""
    if len(text) <= 2 * keep + 80:
        return [Span(kind, text)] if text else []
    skipped = Span("skipped", f"{len(text) - 2 * keep:,} characters not shown")
    return [Span(kind, text[:keep]), skipped, Span(kind, text[-keep:])]


def _spans(equal: bool, text: str) -> list[Span]:
    return shortened(text, _CONTEXT) if equal else shortened(text, _LONGEST_CHANGE, "changed")


def _pieces(ours: list[str], theirs: list[str], *, by_line: bool = True) -> Iterator[_Piece]:
    head = _shared(ours, theirs)
    tail = _shared(ours[head:][::-1], theirs[head:][::-1])
    before, after = "".join(ours[:head]), "".join(ours[len(ours) - tail :])
    ours, theirs = ours[head : len(ours) - tail], theirs[head : len(theirs) - tail]
    yield True, before, before
    if len(ours) * len(theirs) <= _MOST_COMPARISONS:
        yield from _matched(ours, theirs)
    elif by_line:
        yield from _by_line("".join(ours).splitlines(True), "".join(theirs).splitlines(True))
    else:
        yield False, "".join(ours), "".join(theirs)
    yield True, after, after


def _by_line(ours: list[str], theirs: list[str]) -> Iterator[_Piece]:
    if max(len(ours), len(theirs)) > 20_000:
        yield False, "".join(ours), "".join(theirs)
        return
    for equal, one, other in _matched(ours, theirs, skip_common=True):
        yield from (
            [(True, one, one)] if equal else _pieces(_WORD.findall(one), _WORD.findall(other), by_line=False)
        )


def _matched(ours: list[str], theirs: list[str], *, skip_common: bool = False) -> Iterator[_Piece]:
    for tag, a, b, c, d in SequenceMatcher(None, ours, theirs, autojunk=skip_common).get_opcodes():
        yield tag == "equal", "".join(ours[a:b]), "".join(theirs[c:d])


def _shared(one: list[str], other: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
