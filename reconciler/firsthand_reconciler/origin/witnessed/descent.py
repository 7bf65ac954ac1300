"""Finds where a content that was merely found, in a commit or a file, came from.

Only the history of the same file counts. The same code elsewhere may have been written independently.
"""

from collections.abc import Sequence

from firsthand_reconciler.lines.changes import FileChange, Maker
from firsthand_reconciler.origin.source import Likeness
from firsthand_reconciler.origin.witnessed.probing import Code, Prober
from firsthand_reconciler.origin.witnessed.states import Commit, Explanation, Histories, Link, Lost, State
from firsthand_reconciler.origin.witnessed.text import holds_most, new_lines

_SECOND_US = 1_000_000
_OUTSIDE = "it was changed outside any run, and had the behaviour before"


class Descent:
    """Leads from a content to the change or the commit before it."""

    def __init__(self, histories: Histories, prober: Prober) -> None:
        self._histories, self._prober = histories, prober

    def of_file(self, state: State, *, from_git: bool = False, is_current: bool = False) -> Explanation:
        """`from_git` says that git wrote the file, so its content may come from any clone or branch."""
        known = self._histories.commits(state.path)
        commits = known[:1] if is_current else [c for c in known if c.time_us - _SECOND_US < state.time_us]
        own = [change for change in self._earlier(state, state.path) if change.path == state.path]
        # A commit of the same second may be a later one, so those come last, and the oldest of them first.
        older = [commit for commit in commits if is_current or commit.time_us < state.time_us]
        same = next((each for each in (*older, *reversed(commits)) if each.text == state.code.text), None)
        was_written_since = bool(same and own and not from_git and _wrote_again(own[0], same, commits))
        if same and not was_written_since:
            return [Link(State(same.path, same.time_us, state.code, commit=same))]
        return self._from(state, older[:1], self._earlier(state, state.path) if from_git else own)

    def of_commit(self, state: State, commit: Commit) -> Explanation:
        """A commit may hold the work of any clone."""
        parents = self._histories.parents(commit)
        paths = dict.fromkeys(each.path for each in (commit, *parents))
        changes = [change for path in paths for change in self._earlier(state, path)]
        return self._from(state, parents, sorted(changes, key=lambda change: -change.time_us))

    def _earlier(self, state: State, path: str) -> list[FileChange]:
        """The newest first."""
        return [
            change for change in reversed(self._histories.changes(path)) if change.time_us < state.time_us
        ]

    def _from(self, state: State, parents: Sequence[Commit], changes: list[FileChange]) -> Explanation:
        codes = ((parent, self._prober.flagged(parent.text, state.code)) for parent in parents)
        flagged = [State(each.path, each.time_us, code, commit=each) for each, code in codes if code]
        if not changes:
            moved = self._histories.moved_here(state.path, state.code.text)
            changes = [change for change in reversed(moved) if change.time_us < state.time_us]
        # What was written before a flagged parent is found from that parent.
        since_us = max((parent.time_us - _SECOND_US for parent in flagged), default=0)
        recent = [change for change in changes if change.time_us >= since_us]
        if links := self._witnessed(state, recent, parents, is_onset=not flagged):
            return links
        if flagged:
            closest = max(flagged, key=lambda parent: self._prober.likeness(parent.code, state.code))
            return [Link(closest, "revision", _OUTSIDE)]
        last = next((change for change in changes if change.path == state.path), None)
        if last and not _is_by_hand(last) and last.after_text == state.code.text:  # such as a revert
            return [Link(State(last.path, last.time_us, state.code, change=last))]
        return self._lost(state, parents)

    def _witnessed(
        self, state: State, changes: list[FileChange], parents: Sequence[Commit], *, is_onset: bool
    ) -> list[Link]:
        """For each copy of the file, the last change that this content is, or was made from."""
        exact: dict[str, Link] = {}
        edited: dict[str, Link] = {}
        mended: set[str] = set()
        for change in filter(_is_by_hand, changes):
            if change.path in exact or change.path in mended:
                continue
            code = self._prober.flagged(change.after_text, state.code)
            is_surely_earlier = not state.commit or change.time_us < state.time_us - _SECOND_US
            if code is None and is_surely_earlier and self._removes_it(change, state.code):
                mended.add(change.path)
            if code is None or (is_onset and self._was_committed(change, parents, code)):
                continue
            source = State(change.path, change.time_us, code, change=change)
            if code.text == state.code.text:
                exact[change.path] = Link(source)
            elif self._lives_on(code, state.code, parents[0].text if parents else change.before_text or ""):
                edited.setdefault(change.path, Link(source, "revision", _OUTSIDE))
        found = exact or edited
        return [found[state.path]] if state.path in found else list(found.values())

    def _removes_it(self, change: FileChange, like: Code) -> bool:
        is_unknown = change.after_text is None
        return is_unknown or self._prober.flagged(change.before_text, like) is not None

    def _was_committed(self, change: FileChange, parents: Sequence[Commit], like: Code) -> bool:
        """If so, it was then removed, and its return is not this change's doing."""
        pending, seen = list(parents), set(parents)
        for commit in pending:
            if commit.time_us < change.time_us:
                continue
            if self._prober.flagged(commit.text, like):
                return True
            older = [parent for parent in self._histories.parents(commit) if parent not in seen]
            seen.update(older)
            pending += older
        return False

    def _lives_on(self, earlier: Code, later: Code, base: str) -> bool:
        """Whether the later text was made from the earlier one, and did not merely take its place."""
        if self._prober.likeness(earlier, later) >= Likeness.RENAMED:
            return True
        return holds_most(later.text, new_lines(earlier.implementation.text, base))

    def _lost(self, state: State, parents: Sequence[Commit]) -> Lost:
        for parent in parents:
            if failure := self._prober.failure(parent.text, state.code):
                return Lost("rejected", f"follows commit {parent.id[:12]}, in which the file {failure}")
        return Lost("unwitnessed", "has the behaviour, and no witnessed change put it there")


def _is_by_hand(change: FileChange) -> bool:
    """git only brings what was written elsewhere, unless the model spelled out a patch."""
    return change.makers != {Maker.GIT} or bool(change.spelled.strip())


def _wrote_again(change: FileChange, same: Commit, commits: Sequence[Commit]) -> bool:
    """Whether a run wrote a committed content anew, surely after all of the commits."""
    is_later = all(change.time_us > commit.time_us for commit in commits)
    return is_later and _is_by_hand(change) and change.after_text == same.text
