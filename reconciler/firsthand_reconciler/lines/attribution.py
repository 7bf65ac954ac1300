"""Gives the lines that one commit added to the witnessed changes that explain them.

A commit's id plays no part, so amending, rebasing, squashing and cherry-picking change nothing. A line that
no change explains gets no mark.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from firsthand_reconciler.lines.changes import ABSENT, FileChange
from firsthand_reconciler.lines.drafts import Draft, Mark
from firsthand_reconciler.lines.fitting import Fit, Text, fit
from firsthand_reconciler.lines.sliding import slid_onto
from firsthand_reconciler.lines.words import is_telling

SECOND_US = 1_000_000


@dataclass(frozen=True)
class Revision:
    """A file as a commit left it, or as it is on the disk. git's times are cut to whole seconds."""

    text: Text
    added: frozenset[int]  # the lines that it did not take over from its parent
    authored_us: int
    committed_us: int
    is_named: Callable[[FileChange], bool]  # whether a change is of this file by name
    may_be_renamed: Callable[[FileChange], bool]  # whether the change's own file is gone
    earlier: Callable[
        [int], Iterable[tuple[int, Text]]
    ]  # the file in the ancestors since a time, each with its own

    def follows(self, change: FileChange) -> bool:
        """Whether it can hold what the change wrote."""
        return change.time_us < self.committed_us + SECOND_US


def attribute(revision: Revision, drafts: Sequence[Draft]) -> dict[int, Mark]:
    """By the index of the line. Where two drafts explain one, it goes to that which the revision is most like."""
    marks: dict[int, Mark] = {}
    used: set[Mark] = set()
    for draft, found in sorted(_fits(revision, drafts), key=_likeness, reverse=True):
        open_marks = {at: mark for at, mark in found.marks.items() if at not in marks and mark not in used}
        fresh = _fresh(revision, draft, open_marks)
        marks |= fresh
        used.update(fresh.values())
    marks = slid_onto(revision.added, revision.text.lines, marks)
    return {at: mark for at, mark in marks.items() if at in revision.added}


def _fits(revision: Revision, drafts: Sequence[Draft]) -> Iterator[tuple[Draft, Fit]]:
    added = {revision.text.lines[at] for at in revision.added}
    for draft in drafts:
        change = draft.change
        if not draft.marks or change.after == ABSENT or not revision.follows(change):
            continue
        own = set(filter(is_telling, draft.added))
        if own and own.isdisjoint(added) and change.after not in revision.text.digests:
            continue
        found = fit(draft, revision.text)
        if revision.is_named(change) or (found.is_same_file and revision.may_be_renamed(change)):
            yield draft, found


def _likeness(fitted: tuple[Draft, Fit]) -> tuple[bool, float, int]:
    draft, found = fitted
    return found.is_exact, len(found.marks) / len(draft.marks), draft.change.time_us


def _fresh(revision: Revision, draft: Draft, marks: dict[int, Mark]) -> dict[int, Mark]:
    """Without the lines that somebody must have typed again: the run took them out, or they were committed before."""
    alive = {
        at: mark
        for at, mark in marks.items()
        if (mark.removed_us or revision.authored_us) >= revision.authored_us
    }
    changes = {mark.change for at, mark in alive.items() if at in revision.added}
    changes = {each for each in changes if revision.is_named(each) or revision.may_be_renamed(each)}
    if not changes:
        return {}
    spent = set()
    for committed_us, text in revision.earlier(min(change.time_us for change in changes)):
        held = fit(draft, text).marks.values()
        spent |= {mark for mark in held if mark.change.time_us < committed_us + SECOND_US}
    return {at: mark for at, mark in alive.items() if mark.change in changes and mark not in spent}


def contributions(old: Text | None, new: Text | None, drafts: Sequence[Draft]) -> Iterator[FileChange]:
    """The changes by runs that removed what `new` lacks of `old`, or that made exactly `new`. None is no file.

    If the same was done twice, the first attempt was thrown away, and only the last counts.
    """
    lost = Counter(filter(is_telling, old.lines if old else ())) - Counter(new.lines if new else ())
    is_made = False
    for draft in reversed(drafts):
        change = draft.change
        if not change.is_the_runs or change.before == change.after:
            continue
        removed = lost & Counter(line for line, _ in draft.removed)
        has_made = not is_made and change.after in (new.digests if new else (ABSENT,))
        lost -= removed
        is_made |= has_made and change.source is None  # moving a file leaves its content to its writer
        if removed or has_made:
            yield change
