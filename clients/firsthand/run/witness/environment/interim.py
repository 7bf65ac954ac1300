"""What files held between two looks. It stays in memory, unless it parts a person's edit from the run's."""

import os
import time
from dataclasses import dataclass, field, replace

from firsthand.run.witness.environment.contents import LARGEST_DIFFED, Content, read_content, stamp
from firsthand.run.witness.environment.writers import Writers, Writes

_MOST_FILES = 200
_MOST_STATES = 20  # of one file


@dataclass(frozen=True, slots=True)
class State:
    """A file's content at one moment, and the writes that led to it from the state before."""

    content: Content | None  # None if there is no such file
    read_us: int
    writes: Writes = field(default_factory=Writes)

    @property
    def writers(self) -> tuple[bool, bool]:
        """Whether the run wrote it, and whether somebody else did."""
        return self.writes.traced > 0, self.writes.has_foreign


class Interim:
    """Paths are relative to the workspace."""

    def __init__(self, root: str, writers: Writers) -> None:
        self._root, self._writers = root, writers
        self._read: dict[str, State] = {}
        self._states: dict[str, list[State]] = {}

    def read_written_files(self) -> None:
        """Reads what has just been written."""
        written, self._writers.lately = self._writers.lately, {}
        for path in written:
            if path not in self._states and len(self._states) + len(self._read) >= _MOST_FILES:
                continue
            content = read_content(os.path.join(self._root, path), LARGEST_DIFFED)
            if content and content.data is not None:
                self._read[path] = State(content, time.monotonic_ns() // 1000)

    def keep_written_files(self) -> None:
        """Call after catching up, when it is known who had written them."""
        for path, state in self._read.items():
            if state.content and state.content.stamp == stamp_now(os.path.join(self._root, path)):
                self._add(path, state)
        self._read = {}

    def leading_to(self, path: str, last: State) -> list[State]:
        """The states since this was last asked, each by other writers than the next. `last` ends them."""
        self._add(path, last)
        states = self._states.pop(path)
        _join_the_last_two(states)
        writes = sum((state.writes for state in states), Writes())
        return states if writes.has_foreign else [replace(last, writes=writes)]

    def _add(self, path: str, state: State) -> None:
        """Who wrote the newest state is settled only once there is a newer, since the trace may lag."""
        states = self._states.setdefault(path, [])
        writes = self._writers.take(path)
        if states and (len(states) >= _MOST_STATES or _is_unchanged(states[-1], state)):
            writes += states.pop().writes
        else:
            _join_the_last_two(states)
        states.append(replace(state, writes=writes))


def stamp_now(path: str) -> tuple[int, int, int] | None:
    """None if nothing is there."""
    try:
        return stamp(os.lstat(path))
    except OSError:
        return None


def _is_unchanged(earlier: State, later: State) -> bool:
    return bool(earlier.content and later.content and earlier.content.stamp == later.content.stamp)


def _join_the_last_two(states: list[State]) -> None:
    if len(states) > 1 and states[-2].writers == states[-1].writers:
        states[-2:] = [replace(states[-1], writes=states[-2].writes + states[-1].writes)]
