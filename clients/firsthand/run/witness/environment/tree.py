"""What the repository's files held over time, so that a command's status can be tied to a commit made later.

Every file is read, since git's index can be told to overlook a change. Those that stay as the starting
commit has them share one digest. Each of the others gets its sightings.
"""

import hashlib
import itertools
import os
import re
import stat
import threading
import time
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass

from firsthand.run.witness.environment.contents import (
    LARGEST_DIFFED,
    LARGEST_HASHED,
    Content,
    read_content,
    stamp,
)
from firsthand.run.witness.environment.diffs import is_record
from firsthand.run.witness.environment.places import RecordPaths
from firsthand.run.witness.environment.repository import GitView
from firsthand.run.witness.environment.strace import moment
from firsthand.run.witness.environment.workspace import MOST_FILES
from firsthand_proto.environment import Sighting, Tree, TreeFile, listing_digest

_MOST_LISTED = 20_000
_MOST_AT_A_TURN = 1000
_START_PATIENCE_SECONDS = 0.05
_END_PATIENCE_SECONDS = 1.0
_INSTALLED = re.compile(r"(^|/)(\.git|node_modules|site-packages)(/|$)")
_LITTER = re.compile(r"(^|/)(__pycache__/[^/]+\.pyc[.\d]*|\.coverage(\.[^/]+)?|\.DS_Store)$")


@dataclass(slots=True)
class _File:
    sightings: list[Sighting]
    stamp: tuple[int, int, int] | None = None  # at the last look


class TreeWatch:
    """Paths are relative to the repository's top, unless they are said to be absolute."""

    def __init__(self, git: GitView, top: str, private: Sequence[str], own: RecordPaths) -> None:
        """`private` folders are never read. `own` has the absolute paths of the run's record and state."""
        self._git, self._top, self._own = git, top, own
        self._prefix = os.path.join(top, "")
        self._private = tuple(f"{path}/" for path in private if not self._prefix.startswith(f"{path}/"))
        self._files: dict[str, _File] = {}
        self._at_start: set[str] = set()
        self._lately: dict[str, None] = {}  # named or changed; the latest last
        self._stop = threading.Event()
        self._reader = threading.Thread(target=self._read_all, name="firsthand-tree", daemon=True)

    def open(self) -> None:
        """Call just before the harness starts. A large repository goes on being read while it runs."""
        self._opened_us = _now_us()
        self._started_on, self._committed = self._git.head(self._top)
        self._reader.start()
        self._reader.join(_START_PATIENCE_SECONDS)

    def look(self, named: Iterable[str], touched: Iterable[str]) -> None:
        """At a moment when the harness waits. The paths are absolute, and may lead anywhere."""
        known = (path for path in self._inside(map(os.path.normpath, named)) if path in self._at_start)
        for path in (*known, *self._inside(touched)):
            self._lately.pop(path, None)
            self._lately[path] = None
        if self._reader.is_alive():
            return
        small = self._at_start if len(self._at_start) <= _MOST_AT_A_TURN else ()
        for path in {*small, *itertools.islice(reversed(self._lately), _MOST_AT_A_TURN)}:
            if not self._is_own(path):
                self._look_at(path, LARGEST_DIFFED)

    def finish(self, touched: Collection[str]) -> Tree:
        """`touched` has the absolute path of all that the harness changed, moved or removed."""
        self._stop.set()
        self._reader.join()
        unread = Tree(started_on=self._started_on, rest="")
        ran_seconds = (_now_us() - self._opened_us) / 1e6
        deadline = time.thread_time() + max(_END_PATIENCE_SECONDS, ran_seconds / 50)
        at_end, changed = self._unignored(), set(self._inside(touched))
        if not at_end or len(at_end) > MOST_FILES:
            return unread
        rest: dict[str, tuple[str, str]] = {}
        listed: dict[str, TreeFile] = {}
        for path in sorted(self._at_start | at_end | self._vanished_or_hidden(changed, at_end, touched)):
            if time.thread_time() > deadline or len(listed) > _MOST_LISTED:
                return unread
            self._look_at(path, LARGEST_HASHED)
            # Moving a folder away and back leaves no mark on its files.
            if self._stood_still(path) and changed.isdisjoint(_with_folders(path)):
                rest[path] = self._committed[path]
            else:
                listed[path] = self._listed(path)
        return Tree(started_on=self._started_on, rest=listing_digest(rest), files=listed)

    def _read_all(self) -> None:
        self._keeps_modes = self._git.setting("core.fileMode") != "false"
        self._algorithm = self._git.setting("extensions.objectFormat") or "sha1"
        present = self._unignored()
        self._at_start = present | self._committed.keys()
        for path in itertools.islice(self._at_start, MOST_FILES):
            if self._stop.is_set():
                return
            self._look_at(path, LARGEST_HASHED)

    def _unignored(self) -> set[str]:
        paths = self._git.unignored(self._top)
        return {path for path in paths if path in self._committed or self._counts(path)}

    def _inside(self, absolute: Iterable[str]) -> Iterable[str]:
        paths = (path.removeprefix(self._prefix) for path in absolute if path.startswith(self._prefix))
        return (path for path in paths if path in self._committed or self._counts(path))

    def _counts(self, path: str) -> bool:
        return not _INSTALLED.search(path) and not self._is_private(path)

    def _is_private(self, path: str) -> bool:
        return f"{self._prefix}{path}/".startswith(self._private)

    def _is_own(self, path: str) -> bool:
        return path not in self._committed and bool(self._prefix + path in self._own or _LITTER.search(path))

    def _vanished_or_hidden(
        self, changed: set[str], unignored: set[str], touched: Container[str]
    ) -> set[str]:
        """The changed files that git does not list, unless a rule ignores them that the run did not slip in."""
        files = {path for path in changed - unignored if not os.path.isdir(self._prefix + path)}
        rules_of = self._git.ignoring_files(self._top, files)
        slipped_in = {
            rules
            for rules in set(rules_of.values())
            if rules in touched and self._is_covert(rules, unignored)
        }
        return files - {
            path for path, rules in rules_of.items() if rules not in slipped_in or self._is_own(path)
        }

    def _is_covert(self, rules: str, unignored: set[str]) -> bool:
        """Whether no commit would show these rules. A tool's folder, such as .venv, may ignore itself."""
        folder, _, name = rules.removeprefix(self._prefix).rpartition("/")
        if name != ".gitignore":
            return True
        inside = os.path.join(folder, "")
        return inside + name not in unignored and any(path.startswith(inside) for path in self._committed)

    def _look_at(self, path: str, largest: int) -> None:
        file, looked_us = self._files.get(path), _now_us()
        now = _stamp_of(self._prefix + path)
        if file and file.stamp == now:
            file.sightings[-1].until_us = looked_us
            return
        if self._is_private(path) or (now and now[1] > largest and largest < LARGEST_HASHED):
            return
        content = read_content(self._prefix + path, largest)
        sighting = self._sighting(path, content, looked_us)
        if file:
            sighting.since_us = max(sighting.since_us, file.sightings[-1].until_us)
        elif sighting.since_us < self._opened_us:
            sighting.since_us = sighting.seen_us = 0
        file = self._files.setdefault(path, _File([]))
        file.sightings.append(sighting)
        file.stamp = content.stamp if content else None

    def _sighting(self, path: str, content: Content | None, looked_us: int) -> Sighting:
        seen_us = _now_us()
        if content is None:
            return Sighting(since_us=seen_us, seen_us=seen_us, until_us=seen_us)
        changed_us = content.changed_us - moment(seen_us)["time_us"] + seen_us
        sighting = Sighting(since_us=min(changed_us, seen_us), seen_us=seen_us, until_us=looked_us)
        sighting.mode, sighting.sha256, data = self._mode(path, content), content.sha256, content.data
        if data is not None:
            data = data if content.permissions is not None else data.removeprefix(b"link to ")[:-1]
            sighting.blob = hashlib.new(self._algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest()
        return sighting

    def _mode(self, path: str, content: Content) -> str:
        if content.permissions is None:
            return "120000"
        if self._keeps_modes:
            is_executable = bool(content.permissions & stat.S_IXUSR)
        else:
            is_executable = path in self._committed and self._committed[path][0] == "100755"
        return "100755" if is_executable else "100644"

    def _stood_still(self, path: str) -> bool:
        sightings = self._files[path].sightings if path in self._files else []
        if len(sightings) != 1 or sightings[0].seen_us:
            return False
        return (sightings[0].mode, sightings[0].blob) == self._committed.get(path)

    def _listed(self, path: str) -> TreeFile:
        file = self._files.get(path, _File([]))
        sightings = file.sightings
        if path not in self._at_start and all(each.seen_us for each in sightings):
            sightings = [Sighting(since_us=0, seen_us=0, until_us=self._opened_us), *sightings]
        return TreeFile(sightings=sightings, own=self._is_own(path) or self._is_a_record(path))

    def _is_a_record(self, path: str) -> bool:
        """Such as one that an earlier run left behind."""
        if path in self._committed or not path.endswith((".json", ".jsonl", ".traj", ".md")):
            return False
        content = read_content(self._prefix + path, LARGEST_DIFFED)
        return content is not None and is_record(content.data)


def _with_folders(path: str) -> Iterable[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _stamp_of(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return None if stat.S_ISDIR(status.st_mode) else stamp(status)


def _now_us() -> int:
    return time.monotonic_ns() // 1000
