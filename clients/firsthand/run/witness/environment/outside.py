"""What is known about files outside the workspace: whether they were there, and never what they hold."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable

from firsthand.run.witness.environment.contents import CLOCK_TICK_US
from firsthand.run.witness.environment.facts import Touched

_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_SHARED_MEMORY = "/dev/shm/"
_MOST_NAMES = 20_000
_MOST_NEIGHBOURS = 30
_MOST_LISTED = 10_000


def is_file_path(path: str) -> bool:
    """False for a device, a pipe, and the kernel's own files."""
    return path.startswith(_SHARED_MEMORY) or (path.startswith("/") and not path.startswith(_NOT_FILES))


class Surroundings:
    """Opening a file does not show whether it was there, so the likeliest folders are listed before the run."""

    def __init__(self, folders: Iterable[str], above_workspace: str) -> None:
        self._started_us = time.time_ns() // 1000
        self._names: dict[str, set[str]] = {}
        self._existed: dict[str, bool | None] = {}
        self._only_opened: dict[str, bool] = {}
        self._moved_to: set[str] = set()
        for folder in (*folders, above_workspace):
            self._list(folder)
        neighbours = sorted(self._names.get(above_workspace, ()))
        for name in neighbours if len(neighbours) <= _MOST_NEIGHBOURS else ():
            self._list(os.path.join(above_workspace, name))

    def follow(self, fact: Touched) -> bool | None:
        """Whether the path was there before the run. None if that is not known."""
        opens = fact.action in ("append", "update")
        self._only_opened[fact.path] = opens and self._only_opened.get(fact.path, True)
        self._moved_to -= {fact.path, fact.source}
        if fact.source:
            self._moved_to.add(fact.path)
        if fact.path not in self._existed:
            self._existed[fact.path] = False if fact.is_new else self._was_listed(fact.path)
        return self._existed[fact.path]

    def made(self, path: str) -> None:
        """Notes a file that came to be without being opened, as a socket does."""
        self._existed.setdefault(path, False)

    def unchanged(self) -> list[str]:
        """The files that were opened for writing, and are still as they were before the run."""
        opened = (path for path, only in self._only_opened.items() if only)
        return list(itertools.islice(filter(self._is_from_before, opened), _MOST_LISTED))

    def vanished(self) -> list[str]:
        """What was moved and is gone, though nothing was seen to remove it. Removing a folder is not traced."""
        gone = (path for path in self._moved_to if not os.path.lexists(path))
        return sorted(itertools.islice(gone, _MOST_LISTED))

    def _list(self, folder: str) -> None:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            names = {entry.name for entry in itertools.islice(entries, _MOST_NAMES)}
            if len(names) < _MOST_NAMES:
                self._names[folder] = names

    def _was_listed(self, path: str) -> bool | None:
        folder, name = os.path.split(path)
        if folder in self._names:
            return name in self._names[folder]
        is_in_new_folder = folder != path and self._was_listed(folder) is False
        return False if is_in_new_folder else None

    def _is_from_before(self, path: str) -> bool:
        try:
            return os.lstat(path).st_ctime_ns // 1000 < self._started_us - CLOCK_TICK_US
        except OSError:
            return False
