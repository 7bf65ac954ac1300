"""Which of a draft's marked lines are still there in a text. To be equal is not enough: anybody can type a line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

from firsthand_reconciler.lines.alignment import decoded, place, split
from firsthand_reconciler.lines.blocks import paragraph
from firsthand_reconciler.lines.diffs import digests
from firsthand_reconciler.lines.drafts import Draft, Mark
from firsthand_reconciler.lines.words import is_telling

_NEAR = (1, -1, 2, -2, 3, -3, 4, -4)
_ENOUGH_OF_A_BLOCK = 3  # telling lines, if that is less than half
_MOST_NEIGHBOURS = 30
_ENOUGH_OF_A_FILE = 2


@dataclass(frozen=True)
class Text:
    """A file's content in a commit or on the disk."""

    data: bytes

    @cached_property
    def lines(self) -> list[str]:
        """Without their endings."""
        return split(decoded(self.data))

    @cached_property
    def by_index(self) -> dict[int, str]:
        """The lines in the form of a text that is known only in parts."""
        return dict(enumerate(self.lines))

    @cached_property
    def digests(self) -> set[str]:
        """Those by which a witness may have known it."""
        return digests(self.data)


@dataclass(frozen=True)
class Fit:
    """How a draft lies in a text."""

    marks: dict[int, Mark]  # by the text's lines
    is_exact: bool
    is_same_file: bool  # most of what is known of the draft is there


def fit(draft: Draft, text: Text) -> Fit:
    """If the digests agree, all of its lines are there, and also those that the witness masked."""
    if draft.change.after in text.digests:
        return Fit(dict(draft.marks), is_exact=True, is_same_file=True)
    placed = place(draft.lines, text.lines)
    marks = {
        placed[at]: draft.marks[at]
        for block in _blocks(draft)
        for at in _surviving(block, draft.lines, placed, text)
    }
    telling = [at for at, line in draft.lines.items() if is_telling(line)]
    found = sum(at in placed for at in telling)
    return Fit(marks, is_exact=False, is_same_file=found >= max(_ENOUGH_OF_A_FILE, len(telling) / 2))


def is_in_company(known: Mapping[int, str], at: int, text: Text, now_at: int) -> bool:
    """Whether a common line is still in its paragraph, or else between the same two lines."""
    if telling := set(filter(is_telling, islice(paragraph(known, at), _MOST_NEIGHBOURS))):
        return not telling.isdisjoint(islice(paragraph(text.by_index, now_at), 2 * _MOST_NEIGHBOURS))
    return all(known[at + by] == text.by_index.get(now_at + by) for by in (1, -1) if at + by in known)


def _blocks(draft: Draft) -> Iterator[list[int]]:
    """The lines that one change wrote next to each other."""
    numbered = enumerate(sorted(draft.marks))
    for _, group in groupby(numbered, lambda pair: (pair[1] - pair[0], draft.marks[pair[1]].change)):
        yield [at for _, at in group]


def _surviving(
    block: Sequence[int], known: Mapping[int, str], placed: Mapping[int, int], text: Text
) -> Iterator[int]:
    telling = [at for at in block if is_telling(known.get(at, ""))]
    if not telling:
        yield from block if _is_unmoved(block, known, placed) else ()
        return
    found = sum(at in placed for at in telling)
    if found < min(_ENOUGH_OF_A_BLOCK, len(telling) / 2):
        return  # somebody else's code, which shares a line or two with it
    if found == 1 and not _has_its_surroundings(block, known, placed):
        return
    for at in block:
        if at in placed and (is_telling(known[at]) or is_in_company(known, at, text, placed[at])):
            yield at


def _is_unmoved(block: Sequence[int], known: Mapping[int, str], placed: Mapping[int, int]) -> bool:
    """Whether it is whole, and directly between the same two lines."""
    whole = [at for at in range(block[0] - 1, block[-1] + 2) if at in known]
    return all(at in placed for at in whole) and len({placed[at] - at for at in whole}) == 1


def _has_its_surroundings(block: Sequence[int], known: Mapping[int, str], placed: Mapping[int, int]) -> bool:
    around = [at for by in _NEAR for at in (block[0] + by, block[-1] + by) if at in known and at not in block]
    return not around or any(at in placed for at in around)
