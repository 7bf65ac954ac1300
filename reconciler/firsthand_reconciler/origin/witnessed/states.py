"""The states of a file that a trace passes through, and what it needs to know about files and runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from firsthand_reconciler.lines.changes import FileChange, Step
from firsthand_reconciler.origin.witnessed.activity import Activity
from firsthand_reconciler.origin.witnessed.probing import Code


@dataclass(frozen=True)
class Commit:
    """A file as one commit left it."""

    id: str
    path: str  # absolute
    time_us: int  # the end of the second in which it was committed
    text: str


@dataclass(frozen=True)
class Run:
    """A run that verifies."""

    id: str
    name: str
    harness: str | None
    model: str | None
    verdict: str
    workspace: str
    gaps: Sequence[str]  # what its verification could not establish


@dataclass(frozen=True)
class State:
    """What a file held at some time. With neither `change` nor `commit`, it is not yet known who made it."""

    path: str
    time_us: int
    code: Code
    change: FileChange | None = None
    commit: Commit | None = None
    place: str = ""  # in words, for a text that the evidence does not find in any file


@dataclass(frozen=True)
class Link:
    """A state has the behaviour from an earlier one. With no `kind`, the two are one content."""

    source: State
    kind: str = ""  # revision or copy
    evidence: str = ""


@dataclass(frozen=True)
class Written:
    """The behaviour begins here: the model wrote it."""

    step: Step | None
    before: str


@dataclass(frozen=True)
class Lost:
    """The evidence ends here."""

    kind: str
    reason: str


Explanation = list[Link] | Written | Lost


class Histories(Protocol):
    """Every path is absolute, and every text can be parsed even where a secret was masked."""

    def changes(self, path: str) -> Sequence[FileChange]:
        """Of this file, in any clone or worktree of its repository. The oldest is first."""

    def moved_here(self, path: str, text: str) -> Sequence[FileChange]:
        """Those of files with this text or some of it, in the same project, whose names are gone."""

    def commits(self, path: str) -> Sequence[Commit]:
        """Those that lead to HEAD, through renames. The newest is first."""

    def parents(self, commit: Commit) -> Sequence[Commit]:
        """The versions of the file that a commit was made from."""

    def on_disk(self, path: str, since_us: int) -> str | None:
        """The file's text, if it has not changed since then."""

    def run(self, run: str) -> Run:
        """One that a change names."""

    def activity(self, run: str) -> Activity:
        """What its model read and said."""
