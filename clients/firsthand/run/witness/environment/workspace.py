"""The workspace before and after a run.

A large workspace must not delay the harness, so the baseline goes on being read while it runs. That is
sound because a file whose ctime is older than the start is still what it was at the start.
"""

import contextlib
import difflib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from firsthand.run.witness.environment.contents import LARGEST_DIFFED, Content, read_content, stamp
from firsthand.run.witness.environment.secrets import Secrets

MOST_FILES = 200_000
_MOST_LINKS = 1000
_KEPT_BYTES = 64 << 20
_DIFF_BYTES = 16 << 20
_LONGEST_DIFFED_LINES = 10_000
_PATIENCE_SECONDS = 0.15
_CLOCK_TICK_US = 10_000  # file times may lag the clock by this much
_GENERATED = frozenset({".git", "node_modules", "__pycache__", "site-packages"})
_HOLDS_SECRETS = re.compile(
    r"(^|/)(\.env(\..*)?|.*\.(env|pem|key)|\.netrc|\.npmrc|id_\w+|auth\.json|\.?credentials.*)$"
)


class Workspace:
    def __init__(self, root: str, private: Sequence[str], secrets: Secrets) -> None:
        self._prefix = os.path.join(root, "")
        self._private = tuple(
            os.path.join(path, "") for path in private if not self._prefix.startswith(path + "/")
        )
        self._secrets = secrets
        self._before: dict[str, Content] = {}
        self._listed: set[str] = set()  # folders all of whose files are in the baseline
        self._late: set[str] = set()  # changed before the baseline reached them
        self._started_us: int | None = None
        self._stop = threading.Event()
        self._reader = threading.Thread(target=self._read_baseline, name="firsthand-baseline", daemon=True)
        self._diff_budget = _DIFF_BYTES
        self._baseline_whole = False
        self.scanned_whole = False
        self.links: dict[str, str] = {}  # an edit is claimed by a link's name, and seen by its target's

    def relative(self, path: str) -> str | None:
        inside = path.startswith(self._prefix) and not (path + "/").startswith(self._private)
        return path[len(self._prefix) :] if inside else None

    def open(self) -> None:
        self._reader.start()
        self._reader.join(_PATIENCE_SECONDS)
        self._started_us = time.time_ns() // 1000

    def changes(self, traced: dict[str, bool]) -> Iterator[dict[str, Any]]:
        """`traced` has the paths that the harness touched, and whether each is known to have existed."""
        self._stop.set()
        self._reader.join()
        for path in sorted(traced.keys() | self._changed_on_disk()):
            if change := self._change(path, traced.get(path, False)):
                yield change

    def _read_baseline(self) -> None:
        budget = _KEPT_BYTES
        for folder, files in self._walk():
            for path in files:
                if self._stop.is_set() or len(self._before) >= MOST_FILES:
                    return
                content = read_content(self._prefix + path, LARGEST_DIFFED if budget > 0 else -1)
                if content and self._is_from_before(content):
                    self._before[path] = content
                    budget -= len(content.data or b"")
                elif content:
                    self._late.add(path)
            self._listed.add(folder)
        self._baseline_whole = True

    def _is_from_before(self, content: Content) -> bool:
        return self._started_us is None or content.changed_us < self._started_us - _CLOCK_TICK_US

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
        ran_seconds = time.time() - (self._started_us or 0) / 1e6
        deadline = time.thread_time() + max(_PATIENCE_SECONDS, ran_seconds / 50)
        changed: set[str] = set()
        seen: set[str] = set()
        for _, files in self._walk():
            for path in files:
                if time.thread_time() > deadline:
                    return changed
                seen.add(path)
                with contextlib.suppress(OSError):
                    if not self._is_untouched(path, Content(stamp(os.lstat(self._prefix + path)))):
                        changed.add(path)
        self.scanned_whole = self._baseline_whole
        return changed | (self._before.keys() - seen)

    def _is_untouched(self, path: str, now: Content) -> bool:
        if before := self._before.get(path):
            return before.stamp == now.stamp
        return not self._is_new(path) and self._is_from_before(now)

    def _is_new(self, path: str) -> bool:
        if path in self._before or path in self._late or not _GENERATED.isdisjoint(path.split("/")):
            return False
        return self._baseline_whole or os.path.dirname(path) in self._listed

    def _change(self, path: str, existed: bool) -> dict[str, Any] | None:
        before, after = self._before.get(path), read_content(self._prefix + path)
        if after is None:
            if not (before or existed) or os.path.isdir(self._prefix + path):
                return None
            kind = "deleted"
        elif self._is_untouched(path, after):
            return None
        elif before is None:
            kind = "added" if self._is_new(path) else "written"
        else:
            kind = "touched" if before.sha256 and before.sha256 == after.sha256 else "modified"
        change = {
            "path": path,
            "change": kind,
            "before": before and before.sha256,
            "after": after and after.sha256,
        }
        empty = Content((0, 0, 0), data=b"")
        old = empty if kind == "added" else before or replace(empty, data=None)
        diff = self._diff(path, old.data, (after or empty).data)
        return change | {"diff": diff} if diff else change

    def _diff(self, path: str, old: bytes | None, new: bytes | None) -> str | None:
        if (
            old is None
            or new is None
            or b"\0" in old + new
            or self._diff_budget <= 0
            or _HOLDS_SECRETS.search(path)
        ):
            return None
        sides = [re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="replace")) for data in (old, new)]
        if max(map(len, sides)) > _LONGEST_DIFFED_LINES:
            return None
        lines = difflib.unified_diff(sides[0], sides[1], f"a/{path}", f"b/{path}")
        diff = "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
        )
        self._diff_budget -= len(diff)
        return self._secrets.mask(diff)
