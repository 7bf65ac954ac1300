"""Each witnessed content of a file, with the step that wrote each of its lines.

A line keeps its mark from one change to the next for as long as the digests join up. Where they do not, because
somebody edited the file between two runs, a new draft knows only the lines that its own diff shows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from firsthand_reconciler.lines.alignment import kept, split
from firsthand_reconciler.lines.changes import ABSENT, FileChange, Step
from firsthand_reconciler.lines.diffs import rewrite_of
from firsthand_reconciler.lines.sliding import carried
from firsthand_reconciler.lines.writing import written


@dataclass(eq=False)
class Mark:
    """One line that a run wrote. Every draft that holds the line shares it."""

    change: FileChange
    step: Step | None
    removed_us: int | None = None  # when the same run took it out again


@dataclass(eq=False)
class Draft:
    """A file after one change. Lines and marks go by the line's index."""

    change: FileChange
    lines: dict[int, str] = field(default_factory=dict)  # those that are known
    marks: dict[int, Mark] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)  # by this change
    removed: list[tuple[str, Mark | None]] = field(default_factory=list)


def drafts_of(changes: Iterable[FileChange]) -> list[Draft]:
    """One for each change, all of one file and its other names. Give them in order of time."""
    desk = _Desk()
    return [desk.add(change) for change in _without_blind_steps(changes)]


class _Desk:
    def __init__(self) -> None:
        self._by_content: dict[tuple[str, str | None], Draft] = {}  # by path and digest
        self._by_digest: dict[str | None, Draft] = {}
        self._seen: dict[tuple[str, str, str | None], Draft] = {}  # by run, path and digest
        self._latest: dict[tuple[str, str], Draft] = {}  # by run and path

    def add(self, change: FileChange) -> Draft:
        base = self._holding(change.source or change.path, change.before) or Draft(change)
        self._seen.setdefault((change.run, change.path, change.before), base)
        draft = self._following(base, change)
        if change.after and (restored := self._seen.get((change.run, change.path, change.after))):
            draft.lines, draft.marks = restored.lines | draft.lines, dict(restored.marks)
        _note_removals(base, draft)
        self._latest[change.run, change.path] = draft
        if change.after:
            self._by_content[change.path, change.after] = self._by_digest[change.after] = draft
            self._seen[change.run, change.path, change.after] = draft
        return draft

    def _holding(self, path: str, digest: str | None) -> Draft | None:
        """The file may have been changed last in another clone or worktree."""
        return self._by_content.get((path, digest)) or self._by_digest.get(digest)

    def _following(self, base: Draft, change: FileChange) -> Draft:
        draft, rewrite = Draft(change), rewrite_of(change)
        if rewrite is None:
            return draft
        whole, holes = dict(enumerate(split(change.after_text or ""))), rewrite.holes
        draft.lines = whole | carried(base.lines, holes) | rewrite.new
        draft.marks = carried(base.marks, holes)
        old = base.lines | rewrite.old
        draft.removed = [(old.get(at, ""), base.marks.get(at)) for went, _ in holes for at in went]
        draft.added = [draft.lines.get(at, "") for _, came in holes for at in came]
        draft.marks |= {at: Mark(change, step) for at, step in written(change, holes, old, draft.lines)}
        self._give_back(draft, [at for _, came in holes for at in came])
        return draft

    def _give_back(self, draft: Draft, added: Sequence[int]) -> None:
        """A file that was caught empty or half written, or removed and made again, keeps its lines' marks."""
        change = draft.change
        last = self._latest.get((change.run, change.path))
        if last is None or not change.is_the_runs:
            return
        if last.lines and not (change.steps and change.steps == last.change.steps):
            return
        for j, i in kept([text for text, _ in last.removed], draft.added).items():
            draft.marks.pop(added[j], None)
            if mark := last.removed[i][1]:
                draft.marks[added[j]] = mark


def _note_removals(base: Draft, draft: Draft) -> None:
    """A stash or a checkout only puts lines aside, and so may a later run on another branch."""
    change = draft.change
    for mark in base.marks.values() if change.is_the_runs else ():
        if mark.change.run == change.run:
            mark.removed_us = change.time_us
    for mark in draft.marks.values():
        mark.removed_us = None


def _without_blind_steps(changes: Iterable[FileChange]) -> list[FileChange]:
    """Joins a run's changes of a large file, whose contents in between are known only by their digests."""
    joined: list[FileChange] = []
    for change in changes:
        last = joined[-1] if joined else None
        is_blind = change.diff is None and change.before_text is None and change.before not in (None, ABSENT)
        if last and is_blind and (last.run, last.after, last.diff) == (change.run, change.before, None):
            change = replace(
                change,
                before=last.before,
                before_text=last.before_text,
                makers=last.makers | change.makers,
                steps=tuple(dict.fromkeys(last.steps + change.steps)),
                is_watched=last.is_watched and change.is_watched,
            )
        joined.append(change)
    return joined
