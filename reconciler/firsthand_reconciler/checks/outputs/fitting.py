"""Whether the pieces of a result are what was printed.

A result is one piece, or several with something left out between them. The first piece must start the output,
the last must end it, and the others must stand between in order. White space at a piece's ends does not count.
"""

from collections.abc import Sequence
from enum import IntEnum

from firsthand_reconciler.checks.outputs.cleaning import Text

_MOST_INTERLEAVINGS = 64
_LONGEST_INTERLEAVED = 1 << 18


class Fit(IntEnum):
    """The worst comes first."""

    NO = 0
    UNKNOWN = 1  # nothing conflicts, but not all could be compared
    YES = 2


def fit(texts: Sequence[Text], pieces: Sequence[str]) -> Fit:
    """`texts` are up to two streams, which a harness may have read in any order."""
    pieces = [piece.strip() for piece in pieces]
    if len(texts) == 2:
        return _fit_two(texts[0], texts[1], pieces)
    text = texts[0] if texts else Text("")
    if text.tail is None:
        return Fit.YES if _is_cut_of(text.head.strip(), pieces) else Fit.NO
    return _fit_ends(text.head.lstrip(), text.tail.rstrip(), pieces)


def _is_cut_of(whole: str, pieces: Sequence[str]) -> bool:
    if len(pieces) == 1:
        return whole == pieces[0]
    position = len(pieces[0])
    for piece in pieces[1:-1]:
        position = whole.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return whole.startswith(pieces[0]) and whole[position:].endswith(pieces[-1])


def _fit_ends(head: str, tail: str, pieces: Sequence[str]) -> Fit:
    if len(pieces) == 1:
        return Fit.UNKNOWN if pieces[0].startswith(head) and pieces[0].endswith(tail) else Fit.NO
    middles = (Fit.YES if piece in head or piece in tail else Fit.UNKNOWN for piece in pieces[1:-1])
    return min(_starts(head, pieces[0]), _starts(tail[::-1], pieces[-1][::-1]), *middles)


def _starts(kept: str, piece: str) -> Fit:
    if kept.startswith(piece):
        return Fit.YES
    return Fit.UNKNOWN if piece.startswith(kept) else Fit.NO


def _fit_two(one: Text, other: Text, pieces: Sequence[str]) -> Fit:
    """Where two streams meet, harnesses add and trim white space, so here none of it counts."""
    heads = [_squashed(text.head) for text in (one, other)]
    tails = [_squashed(text.tail or text.head) for text in (one, other)]
    pieces = [_squashed(piece) for piece in pieces]
    is_whole = one.tail is None and other.tail is None
    if is_whole and any(_is_cut_of("".join(order), pieces) for order in (heads, heads[::-1])):
        return Fit.YES
    if is_whole and len(pieces) == 1:
        return _begins_mixture(heads, pieces[0]) if len(pieces[0]) == sum(map(len, heads)) else Fit.NO
    is_in_one = (any(piece in kept for kept in (*heads, *tails)) for piece in pieces[1:-1])
    found = min(
        _begins_mixture(heads, pieces[0]),
        _begins_mixture([tail[::-1] for tail in tails], pieces[-1][::-1]),
        Fit.YES if all(is_in_one) else Fit.UNKNOWN,
    )
    return found if len(pieces) > 1 or len(pieces[0]) > _LONGEST_INTERLEAVED else Fit.NO


def _begins_mixture(texts: Sequence[str], piece: str) -> Fit:
    """Whether the piece is a start of each of two texts, mixed without changing the order of either."""
    one, other = texts
    if one.startswith(piece) or other.startswith(piece):
        return Fit.YES
    from_one = {0}  # how many of the characters so far may have come from the first text
    for done, character in enumerate(piece[:_LONGEST_INTERLEAVED]):
        stay = {count for count in from_one if other.startswith(character, done - count)}
        from_one = stay | {count + 1 for count in from_one if one.startswith(character, count)}
        if not from_one:
            return Fit.NO
        if len(from_one) > _MOST_INTERLEAVINGS:
            return Fit.UNKNOWN
    return Fit.YES if len(piece) <= _LONGEST_INTERLEAVED else Fit.UNKNOWN


def _squashed(text: str) -> str:
    return "".join(text.split())
