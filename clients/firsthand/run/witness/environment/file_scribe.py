"""Turns changes of files into the witness's events.

The tracer sees a file opened, not closed. So a file is read once it has been left alone for a moment.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from firsthand.run.witness.environment.contents import Content, read_content
from firsthand.run.witness.environment.facts import Bound, Touched
from firsthand.run.witness.environment.opening import Scene
from firsthand.run.witness.environment.outside import is_file_path
from firsthand.run.witness.environment.strace import moment
from firsthand_proto import environment as events

_QUIET_US = 30_000
_LONGEST_WAIT_US = 2_000_000
_DEEDS_AN_EVENT = 500
_PERMISSION_BITS = 0o7777


@dataclass(slots=True)
class _Pending:
    event: events.FileDeed
    touched_us: int
    content: Content | None = None
    read_us: int | None = None


class FileScribe:
    """In the workspace each change is an event, with a digest. Outside it they are batched, with paths only."""

    def __init__(self, emit: Callable[[events.Payload], None], scene: Scene) -> None:
        self._emit, self._workspace, self._settings = emit, scene.workspace, scene.settings
        self._records, self._redactor = scene.records, scene.redactor
        self._pending: dict[str, _Pending] = {}
        self._pending_settings: dict[str, int] = {}  # since when
        self._outside: list[events.OutsideDeed] = []
        self._record_writers: set[int] = set()
        self._surroundings, self._writers = scene.surroundings, scene.writers
        self.traced: dict[str, bool] = {}  # paths in the workspace; True if the first touch removed it
        self.lately: dict[str, None] = {}  # those of them that changed since this was last emptied
        self.written: set[str] = set()  # absolute paths, anywhere
        self.touched: set[str] = set()  # those, and what was removed or moved away

    @property
    def awaits_files(self) -> bool:
        """Whether some file has yet to be read."""
        return bool(self._pending or self._pending_settings)

    def note(self, fact: Touched) -> None:
        """Emits the change now, or once its file has been read."""
        if fact.action not in ("delete", "chmod"):
            self.written.add(fact.path)
        for path in filter(None, (fact.source, fact.path)):
            self.touched.add(path)
            if path in self._settings and fact.action != "chmod":
                self._pending_settings.setdefault(path, fact.clock_us)
        is_record = fact.path in self._records
        if is_record and fact.program not in self._record_writers:
            self._record_writers.add(fact.program)
            self._emit(events.Record(**moment(fact.clock_us), program=fact.program))
        if any(map(self._workspace.relative, filter(None, (fact.source, fact.path)))):
            self._note_inside(fact, is_record)
        elif is_file_path(fact.path):
            self._note_outside(fact, is_record)

    def note_socket(self, fact: Bound) -> None:
        """A socket holds nothing, so it matters only as a file that the run made."""
        if self._workspace.relative(fact.path):
            self._note_inside(Touched(fact.clock_us, fact.program, "replace", fact.path), is_record=False)
        else:
            self._surroundings.made(fact.path)

    def read_settled_files(self, *, everything: bool = False) -> None:
        """Takes the digests of files, and compares the settings, that have been left alone."""
        for path, pending in self._pending.items():
            if everything or _has_settled(path, pending.touched_us):
                pending.content, pending.read_us = read_content(path), _now_us()
        for path, since_us in list(self._pending_settings.items()):
            if everything or _has_settled(path, since_us):
                del self._pending_settings[path]
                self._compare_settings(path, since_us)

    def file_settled_files(self) -> None:
        """Call after catching up with the trace, which may show that a digest is of a later write."""
        for path in [path for path, pending in self._pending.items() if pending.read_us]:
            self._file(path)
        self._file_outside()

    def _spelled(self, path: str) -> str:
        return self._workspace.relative(path) or self._redactor.command(path)

    def _note_inside(self, fact: Touched, is_record: bool) -> None:
        path = self._workspace.relative(fact.path)
        if fact.source and (source := self._workspace.relative(fact.source)):
            self.traced.setdefault(source, not os.path.isdir(fact.path))
        if path:
            self.traced.setdefault(path, fact.action == "delete")
        self.lately |= dict.fromkeys(
            filter(None, (path, fact.source and self._workspace.relative(fact.source)))
        )
        if path and fact.action not in ("delete", "chmod") and not fact.linked:
            self._writers.note_traced(path, fact.clock_us, is_move=fact.action == "rename")
        event = self._event(fact)
        event.record = is_record
        if fact.action != "chmod":
            for earlier in filter(None, (fact.source, fact.path)):
                self._file(earlier, superseded_us=fact.clock_us)
        if path and isinstance(event, events.Write | events.Rename):
            self._pending[fact.path] = _Pending(event, fact.clock_us)
        else:
            self._emit(event)

    def _event(self, fact: Touched) -> events.FileDeed:
        at, program, path = moment(fact.clock_us), fact.program, self._spelled(fact.path)
        match fact.action:
            case "delete":
                return events.Delete(**at, program=program, path=path)
            case "chmod":
                return events.Chmod(**at, program=program, path=path, permissions=_permissions(fact))
            case "rename":
                return events.Rename(
                    **at, program=program, path=path, source=self._spelled(fact.source or "")
                )
            case mode:
                link = fact.linked and self._spelled(fact.linked)
                return events.Write(**at, program=program, path=path, mode=mode, link=link)

    def _note_outside(self, fact: Touched, is_record: bool) -> None:
        deed = events.OutsideDeed(
            **moment(fact.clock_us),
            program=fact.program,
            action=fact.action,
            path=self._spelled(fact.path),
            source=fact.source and self._spelled(fact.source),
            link=fact.linked and self._spelled(fact.linked),
            permissions=_permissions(fact),
            existed=self._surroundings.follow(fact),
            record=is_record,
        )
        self._outside.append(deed)
        if len(self._outside) >= _DEEDS_AN_EVENT:
            self._file_outside()

    def _file_outside(self) -> None:
        if self._outside:
            self._emit(events.Outside(deeds=self._outside))
            self._outside = []

    def _compare_settings(self, path: str, since_us: int) -> None:
        changed = self._settings.changed_keys(path)
        event = events.SettingsChanged(
            **moment(_now_us()), path=self._spelled(path), since_us=since_us, keys=None
        )
        if changed is not None:
            event.keys = [self._redactor.text(key) for key in changed]
            event.lost = [self._redactor.text(key) for key, had_value in changed.items() if had_value]
        self._emit(event)

    def _file(self, path: str, superseded_us: int | None = None) -> None:
        if (pending := self._pending.pop(path, None)) is None:
            return
        event, content = pending.event, pending.content
        if content and (superseded_us is None or (pending.read_us or 0) < superseded_us):
            event.sha256, event.size = content.sha256, content.size
            event.changed_us, event.permissions = content.changed_us, content.permissions
        self._emit(event)


def _permissions(fact: Touched) -> int | None:
    return None if fact.permissions is None else fact.permissions & _PERMISSION_BITS


def _now_us() -> int:
    return time.monotonic_ns() // 1000


def _has_settled(path: str, touched_us: int) -> bool:
    age_us = _now_us() - touched_us
    return age_us > _LONGEST_WAIT_US or (age_us > _QUIET_US and _is_quiet(path))


def _is_quiet(path: str) -> bool:
    try:
        return abs(time.time_ns() - os.lstat(path).st_ctime_ns) // 1000 > _QUIET_US
    except OSError:
        return True
