"""The successive contents of the files that steps name or change, each with the time for which it held.

What is stored depends on what happened to the file:
- If it changed, each change has a diff.
- If a call named it, each line has a digest. The call may have been refused, so there is no content.
- If both, its text is kept, so that the edit can be replayed.
"""

import itertools
import os
import re
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from firsthand.run.witness.environment.contents import Content, read_content
from firsthand.run.witness.environment.diffs import is_record, may_repeat_a_run
from firsthand.run.witness.environment.interim import Interim, State, stamp_now
from firsthand.run.witness.environment.opening import Scene
from firsthand.run.witness.environment.strace import moment
from firsthand.run.witness.environment.workspace import is_generated
from firsthand_proto import environment as events

_LARGEST_HASHED = 16 << 20
_TEXT_BYTES = 32 << 20
_MOST_POLLED = 200
_MOST_AT_A_TIME = 200  # of the files that no call named
_MOST_KNOWN = 5000
_LARGEST_SCANNED_WORKSPACE = 1000
_OTHER_LINE_END = re.compile("\r(?!\n)|[\v\f\x1c-\x1e\x85\u2028\u2029]")  # tools differ in what these mean
_QUIET_US = 30_000


@dataclass(slots=True)
class _Version:
    content: Content | None  # None if there is no such file
    since_us: int
    until_us: int
    diff: str | None = None
    is_change: bool = False
    before: str | None = None
    foreign: bool | None = None


class Versions:
    """Paths are relative to the workspace. A version is emitted when the next is seen, or at the end."""

    def __init__(self, emit: Callable[[events.Payload], None], scene: Scene) -> None:
        self._emit, self._scene, self._workspace = emit, scene, scene.workspace
        self._known: dict[str, _Version] = {}
        self._named: dict[str, None] = {}  # the latest last
        self._stored: set[str | None] = set()  # digests whose text has been emitted
        self._budget = _TEXT_BYTES
        self.interim = Interim(scene.root, scene.writers)

    @property
    def has_named_files(self) -> bool:
        """Whether there is anything to poll."""
        return bool(self._named)

    def look(self, named: Iterable[str], touched: Iterable[str]) -> None:
        """At a moment when the harness waits. `named` are absolute, and may lead anywhere."""
        for path in filter(None, map(self._relative, named)):
            self._named.pop(path, None)
            self._named[path] = None
        has_room = len(self._known) < _MOST_KNOWN
        others = (path for path in touched if not is_generated(path) and (has_room or path in self._known))
        small = self._workspace.files_if_at_most(_LARGEST_SCANNED_WORKSPACE)
        for path in {*self._polled(), *itertools.islice(others, _MOST_AT_A_TIME), *small}:
            self._look_at(path)

    def poll(self) -> None:
        """Notices the user's own edits to files that calls have named."""
        for path in self._polled():
            self._look_at(path, only_if_quiet=True)

    def finish(self, touched: Iterable[str]) -> None:
        """Emits the last version of each file."""
        self.look((), touched)
        for path in self._named:
            self._look_at(path)
        for path, version in self._known.items():
            self._retire(path, version, is_last=True)

    def _relative(self, named: str) -> str | None:
        try:
            return None if os.path.isdir(named) else self._workspace.relative(os.path.realpath(named))
        except ValueError:  # the model wrote what no file can be called
            return None

    def _polled(self) -> list[str]:
        return list(itertools.islice(reversed(self._named), _MOST_POLLED))

    def _look_at(self, path: str, *, only_if_quiet: bool = False) -> None:
        whole, looked_us = os.path.join(self._scene.root, path), _now_us()
        last = self._known.get(path) or self._from_baseline(path)
        if last and _stamp_of(last) == stamp_now(whole):
            last.until_us = looked_us
            return
        content = read_content(whole, _LARGEST_HASHED)
        if content is None and os.path.lexists(whole):
            return  # a folder, a pipe or the like
        now = State(content, _now_us())
        if only_if_quiet and content and now.read_us - _since_us(now) < _QUIET_US:
            return
        is_watched = self._scene.writers.is_watched(path, last.until_us if last else 0)
        for state in self.interim.leading_to(path, now):
            self._advance(path, state, is_watched)

    def _advance(self, path: str, state: State, is_watched: bool) -> None:
        last, content = self._known.get(path), state.content
        if last and _is_same(last.content, content):
            last.content, last.until_us = content, max(last.until_us, state.read_us)
            return
        version = self._known[path] = _Version(content, min(_since_us(state), state.read_us), state.read_us)
        if last:
            version.since_us = max(version.since_us, last.until_us)
            version.is_change, version.diff = True, self._diff(path, last.content, content)
            version.before = last.content.sha256 if last.content else ""
            version.foreign = state.writes.has_foreign if is_watched else None
            self._retire(path, last, is_last=False)

    def _from_baseline(self, path: str) -> _Version | None:
        content = self._workspace.at_start(path)
        if content is None and not self._workspace.is_new(path):
            return None
        version = self._known[path] = _Version(content, 0, self._workspace.opened_us)
        return version

    def _diff(self, path: str, old: Content | None, new: Content | None) -> str | None:
        if new is None and path not in self._named and path not in self._scene.git.tracked:
            return None  # a file that is only thrown away may be an earlier run's report or log
        before, after = (each.data if each else b"" for each in (old, new))
        if before is None or after is None or is_record(before) or is_record(after):
            return None
        return self._scene.step_differ.diff(path, before, after)

    def _retire(self, path: str, version: _Version, *, is_last: bool) -> None:
        is_named, content = path in self._named, version.content
        if not is_named and not version.is_change:
            return
        event = events.Version(
            path=path, since_us=version.since_us, until_us=version.until_us, diff=version.diff
        )
        event.exists, event.sha256 = content is not None, content.sha256 if content else None
        event.before, event.foreign = version.before, version.foreign
        text = self._text(path, content) if is_named else None
        if text is not None and not _OTHER_LINE_END.search(text):
            event.seed = secrets.token_hex(8)
            event.lines = events.line_digests(text, event.seed)
        has_changed = version.is_change or not is_last
        if text is not None and has_changed and not may_repeat_a_run(path, text.encode()):
            self._keep(event, text)
        self._emit(event)

    def _keep(self, event: events.Version, text: str) -> None:
        if event.sha256 not in self._stored and len(text) < self._budget:
            event.text, self._budget = text, self._budget - len(text)
            self._stored.add(event.sha256)

    def _text(self, path: str, content: Content | None) -> str | None:
        data = content.data if content and content.permissions is not None else None  # not a link's
        if data is None or b"\0" in data or self._scene.step_differ.withholds(path) or is_record(data):
            return None
        try:
            return self._scene.redactor.text(data.decode())
        except UnicodeDecodeError:
            return None


def _stamp_of(version: _Version) -> tuple[int, int, int] | None:
    return version.content.stamp if version.content else None


def _since_us(state: State) -> int:
    """When the file last changed, by the monotonic clock."""
    if state.content is None:
        return state.read_us
    return state.content.changed_us - moment(state.read_us)["time_us"] + state.read_us


def _is_same(one: Content | None, other: Content | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.sha256 is not None and one.sha256 == other.sha256


def _now_us() -> int:
    return time.monotonic_ns() // 1000
