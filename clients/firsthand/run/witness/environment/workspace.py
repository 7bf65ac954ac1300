"""The workspace before and after a run.

A large workspace must not delay the harness, so the baseline goes on being read while it runs. That is
sound because a file whose ctime is older than the start is still what it was at the start.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Container, Iterator, Sequence

from firsthand.run.witness.environment.contents import (
    CLOCK_TICK_US,
    LARGEST_DIFFED,
    Content,
    read_content,
    unread,
)
from firsthand.run.witness.environment.diffs import Differ, is_record
from firsthand.run.witness.environment.writers import Writers
from firsthand_proto.environment import Change, ChangeKind

MOST_FILES = 200_000
_MOST_LINKS = 1000
_KEPT_BYTES = 64 << 20
_LARGEST_HASHED = 4 << 20
_PATIENCE_SECONDS = 0.15
_GENERATED = frozenset({".git", "node_modules", "__pycache__", "site-packages"})
_NOTHING = Content((0, 0, 0), data=b"")


def is_generated(path: str) -> bool:
    """Whether it is in a folder that tools fill, and that the baseline leaves out."""
    return not _GENERATED.isdisjoint(path.split("/"))


class Workspace:
    """Paths are relative to it."""

    def __init__(self, root: str, private: Sequence[str], differ: Differ, writers: Writers) -> None:
        self._prefix = os.path.join(root, "")
        self._private = tuple(
            os.path.join(path, "") for path in private if not self._prefix.startswith(path + "/")
        )
        self._differ, self._writers = differ, writers
        self._before: dict[str, Content] = {}
        self._listed: set[str] = set()  # folders all of whose files are in the baseline
        self._late: set[str] = set()  # changed before the baseline reached them
        self._started_us: int | None = None
        self.opened_us = 0  # by the monotonic clock
        self._stop = threading.Event()
        self._reader = threading.Thread(target=self._read_baseline, name="firsthand-baseline", daemon=True)
        self._baseline_whole = False
        self.scanned_whole = False
        self.links: dict[str, str] = {}  # an edit is claimed by a link's name, and seen by its target's

    def relative(self, path: str) -> str | None:
        """None for a path outside the workspace."""
        inside = path.startswith(self._prefix) and not (path + "/").startswith(self._private)
        return path[len(self._prefix) :] if inside else None

    def open(self) -> None:
        """Call just before the harness starts."""
        self._reader.start()
        self._reader.join(_PATIENCE_SECONDS)
        self._started_us, self.opened_us = time.time_ns() // 1000, time.monotonic_ns() // 1000

    def at_start(self, path: str) -> Content | None:
        """None if the file was not there, or the baseline lacks it."""
        return self._before.get(path)

    def files_if_at_most(self, most: int) -> list[str]:
        """All the files of a small workspace, as it was at the start."""
        return list(self._before) if self._baseline_whole and len(self._before) <= most else []

    def changes(self, traced: dict[str, bool], tracked: Container[str]) -> Iterator[Change]:
        """`traced` has the paths that the harness touched, and whether each is known to have existed."""
        self._stop.set()
        self._reader.join()
        for path in sorted(traced.keys() | self._changed_on_disk()):
            if change := self._change(path, traced.get(path, False), path in tracked):
                yield change

    def _read_baseline(self) -> None:
        budget = hashing_budget = _KEPT_BYTES
        for folder, files in self._walk():
            self._writers.watch_from_the_start(folder)
            for path in files:
                if self._stop.is_set() or len(self._before) >= MOST_FILES:
                    return
                largest = _LARGEST_HASHED if hashing_budget > 0 else LARGEST_DIFFED
                content = read_content(self._prefix + path, largest if budget > 0 else -1)
                if content and self._is_from_before(content):
                    self._before[path] = content
                    budget -= len(content.data or b"")
                    hashing_budget -= content.size if content.sha256 and content.data is None else 0
                elif content:
                    self._late.add(path)
            self._listed.add(folder)
        self._baseline_whole = True

    def _is_from_before(self, content: Content) -> bool:
        return self._started_us is None or content.changed_us < self._started_us - CLOCK_TICK_US

    def _walk(self) -> Iterator[tuple[str, list[str]]]:
        """Breadth first, so that what is nearest the top is known soonest."""
        folders = deque([""])
        while folders:
            folder = folders.popleft()
            with contextlib.suppress(OSError), os.scandir(self._prefix + folder) as entries:
                files: list[str] = []
                for entry in entries:
                    if entry.name in _GENERATED or (path := self.relative(entry.path)) is None:
                        continue
                    if entry.is_symlink() and len(self.links) < _MOST_LINKS:
                        target = os.path.realpath(entry.path)
                        self.links[path] = self.relative(target) or target
                    (folders if entry.is_dir(follow_symlinks=False) else files).append(path)
                yield folder, files

    def _changed_on_disk(self) -> set[str]:
        """Finds changes that the harness did not make, for as long as is small beside the run."""
        ran_seconds = time.monotonic() - self.opened_us / 1e6
        deadline = time.thread_time() + max(_PATIENCE_SECONDS, ran_seconds / 50)
        changed: set[str] = set()
        seen: set[str] = set()
        for _, files in self._walk():
            for path in files:
                if time.thread_time() > deadline:
                    return changed
                seen.add(path)
                with contextlib.suppress(OSError):
                    if not self._is_untouched(path, unread(os.lstat(self._prefix + path))):
                        changed.add(path)
        self.scanned_whole = self._baseline_whole
        return changed | (self._before.keys() - seen)

    def _is_untouched(self, path: str, now: Content) -> bool:
        if before := self._before.get(path):
            return before.stamp == now.stamp
        return not self.is_new(path) and self._is_from_before(now)

    def is_new(self, path: str) -> bool:
        """Whether it is known not to have been there at the start."""
        if path in self._before or path in self._late or is_generated(path):
            return False
        return self._baseline_whole or os.path.dirname(path) in self._listed

    def _kind(self, path: str, after: Content | None, existed: bool) -> ChangeKind | None:
        before = self._before.get(path)
        if after is None:
            is_gone = (before or existed) and not os.path.isdir(self._prefix + path)
            return "deleted" if is_gone else None
        if self._is_untouched(path, after):
            return None
        if before is None:
            return "added" if self.is_new(path) else "written"
        is_same = (before.sha256, before.permissions) == (after.sha256, after.permissions)
        return "touched" if before.sha256 and is_same else "modified"

    def _change(self, path: str, existed: bool, is_tracked: bool) -> Change | None:
        after = read_content(self._prefix + path)
        if (kind := self._kind(path, after, existed)) is None:
            return None
        old, new = _NOTHING if kind == "added" else self._before.get(path), after or _NOTHING
        change = Change(
            path=path,
            change=kind,
            before=old.sha256 if old else None,
            after=new.sha256,
            permissions_before=old.permissions if old else None,
            permissions_after=new.permissions,
            record=is_record(new.data),
        )
        if self._writers.is_watched(path, self.opened_us):
            change.foreign = self._writers.in_all(path).has_foreign
        if old is None or old.data is None or new.data is None or change.record or is_record(old.data):
            return change
        # A file that is only thrown away may be an earlier run's report or log.
        if after or is_tracked:
            change.diff = self._differ.diff(path, old.data, new.data)
        return change
