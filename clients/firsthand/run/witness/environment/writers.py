"""Notices when something outside the run, such as the user's editor, writes a file of the workspace.

The kernel reports each file that is closed after writing or moved into place, but not who did that. The tracer
reports those that the run opened for writing or moved. Whatever is left over was somebody else's.
"""

import os
import time
from collections import defaultdict
from dataclasses import dataclass, field

from inotify_simple import INotify, flags

_MOST_FOLDERS = 2000  # the user's own tools draw on the same allowance
_FINISHED = flags.CLOSE_WRITE | flags.MOVED_TO
# The kernel drops a report that repeats the one before it. ATTRIB is asked for to stand between two.
_WANTED = _FINISHED | flags.MODIFY | flags.MOVED_FROM | flags.ATTRIB | flags.ONLYDIR | flags.DONT_FOLLOW


@dataclass(frozen=True, slots=True)
class Writes:
    """How often one file was written in some time."""

    finished: int = 0  # or at least begun, by anybody
    traced: int = 0

    def __add__(self, other: "Writes") -> "Writes":
        return Writes(self.finished + other.finished, self.traced + other.traced)

    @property
    def has_foreign(self) -> bool:
        """Whether a process outside the run made one of them."""
        return self.finished > self.traced


@dataclass(slots=True)
class _Tally:
    """Of one file, since it was last taken."""

    finished: int = 0
    opened: int = 0  # by the run, and not yet matched with a write
    moved: int = 0  # here, by the run. The kernel's report may come before the tracer's.
    is_open: bool = False  # its write was counted when it began, so its closing is not
    in_all: Writes = field(default_factory=Writes)


class Writers:
    """Paths are relative to the workspace. It watches nothing if the kernel's allowance is used up."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: dict[int, str] = {}
        self._watches: dict[str, tuple[int, int]] = {}  # each folder's watch, and since when it has had it
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)
        self._moved_while_open: int | None = None  # the kernel's number for that move
        self._overflowed_us = 0
        self.lately: dict[str, None] = {}  # the files that were finished since this was last emptied
        try:
            self.reports: INotify | None = INotify()
        except OSError:
            self.reports = None

    def close(self) -> None:
        """Ends all watches."""
        if self.reports:
            self.reports.close()

    def watch_from_the_start(self, folder: str) -> None:
        """For a folder that the baseline is about to read. It leaves room for those that the run uses."""
        if len(self._watches) < _MOST_FOLDERS // 2:
            self._watch(folder.rstrip("/"))

    def is_watched(self, path: str, since_us: int) -> bool:
        """Whether every write of the file since then was reported. From now on it is, if there is room."""
        began_us = self._watch(os.path.dirname(path))
        return began_us is not None and max(began_us, self._overflowed_us) <= since_us

    def note_traced(self, path: str, clock_us: int, *, is_move: bool) -> None:
        """The run opened the file for writing, or moved another to its name."""
        watch = self._watches.get(os.path.dirname(path))
        if watch and watch[1] <= clock_us:
            self._tallies[path].moved += is_move
            self._tallies[path].opened += not is_move

    def read_reports(self) -> None:
        """Call before catching up with the trace, which is then at least as far."""
        for report in self.reports.read(timeout=0) if self.reports else ():
            if report.mask & flags.Q_OVERFLOW:
                self._overflowed_us = _now_us()
            elif report.wd in self._folders and not report.mask & flags.ISDIR:
                self._note(os.path.join(self._folders[report.wd], report.name), report.mask, report.cookie)

    def take(self, path: str) -> Writes:
        """The file's writes since this was last asked. An opening that is yet unused is left for the next time."""
        tally = self._tallies[path]
        used = min(tally.opened, max(tally.finished - tally.moved, 0))
        writes = Writes(tally.finished, tally.moved + used)
        tally.finished, tally.moved, tally.opened = 0, 0, tally.opened - used
        tally.in_all += writes
        return writes

    def in_all(self, path: str) -> Writes:
        """The file's writes since the run began."""
        self.take(path)
        return self._tallies[path].in_all

    def _note(self, path: str, mask: int, move: int) -> None:
        tally = self._tallies[path]
        if mask & flags.MOVED_FROM:
            self._moved_while_open, tally.is_open = move if tally.is_open else None, False
        elif mask & flags.MOVED_TO:
            tally.finished, tally.is_open = tally.finished + 1, move == self._moved_while_open
        elif mask & (flags.MODIFY | flags.CLOSE_WRITE):
            tally.finished += not tally.is_open
            tally.is_open = bool(mask & flags.MODIFY)
        if mask & _FINISHED:
            self.lately[path] = None

    def _watch(self, folder: str) -> int | None:
        """Asks the kernel each time, since the name may lead to another folder by now."""
        if self.reports is None or (folder not in self._watches and len(self._watches) >= _MOST_FOLDERS):
            return None
        try:
            watch = self.reports.add_watch(os.path.join(self._root, folder), _WANTED)
        except OSError:
            return None
        self._folders[watch] = folder
        if folder not in self._watches or self._watches[folder][0] != watch:
            self._watches[folder] = watch, _now_us()
        return self._watches[folder][1]


def _now_us() -> int:
    return time.monotonic_ns() // 1000
