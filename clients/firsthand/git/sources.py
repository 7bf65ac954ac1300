"""Which commit brought each line of a file.

`git blame` pairs a blank line or a bracket with whichever equal one makes the diff shortest, even in another
function. So it is asked only about the history before the first run, and later commits are compared here.
"""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from firsthand.git.files import path_in
from firsthand.git.repository import Repository
from firsthand_proto.text import now_us
from firsthand_reconciler.lines.alignment import kept
from firsthand_reconciler.lines.attribution import SECOND_US
from firsthand_reconciler.lines.fitting import Text

_BLAMED = re.compile(rb"^([0-9a-f]{40,64}) \d+ (\d+) (\d+)$", re.MULTILINE)


@dataclass
class Source:
    """A version of the file, and those of the lines in question that are in it and in none of its parents."""

    commit: str | None  # None for the file on the disk
    path: str
    text: Text
    authored_us: int
    committed_us: int
    ancestry: dict[str, str | None]  # each parent, and the file's path there if it has the file
    lines: list[tuple[int, int]] = field(default_factory=list)  # the index now, and the index in this version
    added: frozenset[int] = frozenset()  # all that it did not take over from a parent

    @property
    def parents(self) -> list[tuple[str, str]]:
        """Those that have the file, each with its path."""
        return [(parent, path) for parent, path in self.ancestry.items() if path]


class Sources:
    """Follows a file through merges and renames. A line that was moved or copied is new."""

    def __init__(self, repository: Repository | None, path: str, commit: str | None, text: Text) -> None:
        self._repository = repository
        self._waiting: dict[tuple[str, str], Source] = {}
        self._queue: list[tuple[int, tuple[str, str]]] = []
        self._first = self._version(commit, path) if commit else self._on_disk(path, text)
        self._first.lines = [(at, at) for at in range(len(text.lines))]

    def names(self) -> set[str]:
        """The paths that the file has had."""
        first = self._first
        starts = [(first.commit, first.path)] if first.commit else first.parents
        versions = (each for commit, path in starts for each in self._git.history(path, commit))
        return {first.path, *(version.path for version in versions)}

    def since(self, time_us: int) -> Iterator[Source]:
        """Those that were committed from then on, the newest first. Call it once."""
        source: Source | None = self._first
        while source and (source.commit is None or source.committed_us + SECOND_US > time_us):
            yield self._without_inherited(source)
            source = self._waiting.pop(heapq.heappop(self._queue)[1]) if self._queue else None
        if source and source.commit:
            self._waiting[source.commit, source.path] = source

    def older(self) -> dict[int, str]:
        """The commit of each line that `since` left over."""
        commits: dict[int, str] = {}
        for (commit, path), source in self._waiting.items():
            options = ("--incremental", "--root", "--no-textconv", "--ignore-revs-file=")
            blocks = _BLAMED.findall(self._git.git("blame", *options, commit, "--", path))
            blamed = {int(first) - 1 + by: found for found, first, size in blocks for by in range(int(size))}
            commits |= {now: blamed[then].decode() for now, then in source.lines}
        return commits

    def oldest_contents(self) -> list[bytes]:
        """Of the versions at which `since` stopped."""
        return [source.text.data for source in self._waiting.values()]

    @property
    def _git(self) -> Repository:
        assert self._repository is not None
        return self._repository

    def _without_inherited(self, source: Source) -> Source:
        added = set(range(len(source.text.lines)))
        for parent in (self._version(*each) for each in source.parents):
            was_at = kept(parent.text.lines, source.text.lines)
            added -= was_at.keys()
            self._pass_on(parent, [(now, was_at[then]) for now, then in source.lines if then in was_at])
            source.lines = [(now, then) for now, then in source.lines if then not in was_at]
        source.added = frozenset(added)
        return source

    def _pass_on(self, parent: Source, lines: list[tuple[int, int]]) -> None:
        key = parent.commit or "", parent.path
        if lines and key not in self._waiting:
            self._waiting[key] = parent
            heapq.heappush(self._queue, (-parent.committed_us, key))
        if lines:
            self._waiting[key].lines += lines

    def _on_disk(self, path: str, text: Text) -> Source:
        """git is not given this file, since it would run filters on it. A merge may be under way."""
        heads = filter(None, map(self._repository.commit, ("HEAD", "MERGE_HEAD")) if self._repository else ())
        ancestry = {head: path_in(self._git, head, path, text) for head in heads}
        return Source(None, path, text, now_us(), now_us(), ancestry)

    def _version(self, commit: str, path: str) -> Source:
        """As of the last commit that changed it."""
        options = ("--max-count=1", "--no-commit-header", "--format=%H %at %ct")
        last, authored, committed = self._git.text("rev-list", *options, commit, "--", path).split()
        # With a path, rev-list would give the parents of its simplified history.
        parents = self._git.text("rev-parse", f"{last}^@").split()
        blobs = self._git.blobs(f"{each}:{path}" for each in (last, *parents))
        paths = {
            parent: path if blobs[f"{parent}:{path}"] is not None else self._renamed(parent, last, path)
            for parent in parents
        }
        made = self._git.made_at(last, int(committed))
        times = (made if authored == committed else int(authored)) * SECOND_US, made * SECOND_US
        text = Text(blobs[f"{last}:{path}"] or b"")
        return Source(last, path, text, *times, paths)

    def _renamed(self, parent: str, commit: str, path: str) -> str | None:
        options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-status")
        fields = self._git.text("diff-tree", *options, parent, commit).split("\0")
        return dict(zip(fields[2::3], fields[1::3], strict=True)).get(path)
