"""For each line of a file, the run that wrote it.

git says which commit brought a line. The witnesses' evidence says whether a run wrote what that commit added.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from firsthand.git.files import read_file
from firsthand.git.places import Places
from firsthand.git.repository import Repository
from firsthand.git.runs import Runs, WitnessedRun
from firsthand.git.sources import Source, Sources
from firsthand_proto.text import now_us
from firsthand_reconciler.lines.attribution import SECOND_US, Revision, attribute, contributions
from firsthand_reconciler.lines.changes import FileChange, Step
from firsthand_reconciler.lines.diffs import with_texts
from firsthand_reconciler.lines.drafts import Draft, Mark, drafts_of
from firsthand_reconciler.lines.fitting import Text, is_in_company
from firsthand_reconciler.lines.relating import related
from firsthand_reconciler.lines.words import is_telling


@dataclass(frozen=True)
class BlamedLine:
    """`run` is None unless a witnessed change explains the line."""

    number: int  # from 1
    text: str
    commit: str | None  # None if it is not committed
    run: WitnessedRun | None = None
    step: Step | None = None
    change: FileChange | None = None

    @property
    def model(self) -> str | None:
        """The one that asked for its step, or else the run's."""
        if self.run is None:
            return None
        event = self.step.event if self.step else None
        return self.run.models.get(event.seq if event else 0) or self.run.model

    def to_json(self) -> dict[str, Any]:
        """Not masked."""
        run, step = self.run, self.step
        return {
            "line": self.number,
            "text": self.text,
            "run": run.id if run else None,
            "name": run.name if run else None,
            "harness": run.harness if run else None,
            "model": self.model,
            "step": step.number if step else None,
            "tool": step.tool if step else None,
            "event": f"{step.event.writer}:{step.event.seq}" if step and step.event else None,
            "verdict": run.verdict.value if run else None,
            "commit": self.commit,
        }


@dataclass(frozen=True)
class _Evidence:
    """What the runs did to one file."""

    runs: dict[str, WitnessedRun]
    names: dict[str, dict[str, str]]  # in this repository, of each run's paths
    changes: list[FileChange]

    def name_of(self, change: FileChange) -> str:
        return self.names[change.run][change.path]


class Blamer:
    """Paths are relative to the repository's top, or without a repository to the root folder."""

    def __init__(self, runs: Runs, repository: Repository | None) -> None:
        self._runs, self._repository, self._places = runs, repository, Places(repository)
        self._blob = cache(repository.blob) if repository else lambda _: None
        self._names_in = cache(self._names_of)

    def lines(self, path: str, commit: str | None = None) -> list[BlamedLine]:
        """Of the file in a commit, or else on the disk."""
        text = read_file(self._repository, path, commit)
        sources = Sources(self._repository, path, commit, text)
        names = sources.names()
        evidence = self._evidence(names, text)
        recent = list(sources.since(min((change.time_us for change in evidence.changes), default=now_us())))
        commits = sources.older() | {at: source.commit for source in recent for at, _ in source.lines}
        contents = [text.data, *(source.text.data for source in recent), *sources.oldest_contents()]
        drafts = drafts_of(with_texts(evidence.changes, contents))
        marks: dict[int, Mark] = {}
        for source in recent:
            marks |= self._marks(source, names, text, evidence, drafts)
        blamed = [BlamedLine(at + 1, line, commits.get(at)) for at, line in enumerate(text.lines)]
        for at, mark in marks.items():
            blamed[at] = replace(
                blamed[at], run=evidence.runs[mark.change.run], step=mark.step, change=mark.change
            )
        return blamed

    def contributors(
        self, path: str, old: str | None, new: str, old_path: str | None = None
    ) -> list[WitnessedRun]:
        """The runs that removed lines or the file between two commits, or that wrote its new content exactly."""
        assert self._repository is not None
        names = {path, old_path or path}
        sides = (self._blob(f"{old}:{old_path or path}") if old else None, self._blob(f"{new}:{path}"))
        before, after = (None if data is None else Text(data) for data in sides)
        since = self._last_before(old_path or path, old, new) if old else 0
        stated = int(self._repository.text("show", "--no-patch", "--format=%ct", new, "--"))
        until = self._repository.made_at(new, stated) + 1
        evidence = self._evidence(names, after)
        drafts = [
            draft
            for draft in drafts_of(with_texts(evidence.changes, filter(None, sides)))
            if evidence.name_of(draft.change) in names and since <= draft.change.time_us / SECOND_US < until
        ]
        return list(dict.fromkeys(evidence.runs[each.run] for each in contributions(before, after, drafts)))

    def _last_before(self, path: str, old: str, new: str) -> int:
        """When the version that the work started from was written. A rebase puts later ones beneath it."""
        assert self._repository is not None
        times = self._repository.text(
            "rev-list", "--no-commit-header", "--format=%at", f"{old}..{new}"
        ).split()
        begun = min(map(int, times), default=0)
        earlier = (version.authored for version in self._repository.history(path, old))
        return max((authored for authored in earlier if authored <= begun), default=0)

    def _evidence(self, names: set[str], text: Text | None) -> _Evidence:
        runs = self._runs.proposed(self._places, sorted(names), text)
        named = {run.id: self._names_in(run) for run in runs}
        ours = [change for run in runs for change in run.changes if named[run.id][change.path]]
        changes = related(ours, lambda change: named[change.run][change.path] in names, text)
        return _Evidence({run.id: run for run in runs}, named, changes)

    def _names_of(self, run: WitnessedRun) -> dict[str, str]:
        """Empty for a path outside this repository."""
        return {change.path: self._places.name_in(run.start, change.path) or "" for change in run.changes}

    def _marks(
        self, source: Source, names: set[str], now: Text, evidence: _Evidence, drafts: Sequence[Draft]
    ) -> dict[int, Mark]:
        if not source.lines:
            return {}
        if source.commit is None:  # only a commit takes lines from one clone to another
            others = {run.id for run in evidence.runs.values() if self._places.is_another_clone(run.start)}
            drafts = [draft for draft in drafts if draft.change.run not in others]
        revision = Revision(
            text=source.text,
            added=source.added,
            authored_us=source.authored_us,
            committed_us=source.committed_us,
            is_named=lambda change: evidence.name_of(change) in names,
            may_be_renamed=lambda change: self._is_gone(evidence.name_of(change), source.commit),
            earlier=cache(partial(self._earlier, source)),
        )
        marks, known = attribute(revision, drafts), source.text.by_index
        # A diff keeps a common line even when all around it has been rewritten.
        return {
            at: marks[old_at]
            for at, old_at in source.lines
            if old_at in marks and (is_telling(known[old_at]) or is_in_company(known, old_at, now, at))
        }

    def _is_gone(self, name: str, commit: str | None) -> bool:
        is_committed = commit is not None and self._blob(f"{commit}:{name}") is not None
        return not is_committed and not os.path.lexists(self._places.top / name)

    def _earlier(self, source: Source, since_us: int) -> list[tuple[int, Text]]:
        if self._repository is None:
            return []
        since = since_us // SECOND_US
        starts = source.ancestry.items()
        histories = (
            self._repository.history(path or source.path, commit, since=since) for commit, path in starts
        )
        versions = dict.fromkeys(version for history in histories for version in history)
        return [(each.committed * SECOND_US, Text(self._blob(each.blob) or b"")) for each in versions]
