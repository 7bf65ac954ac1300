"""Turns what processes did into the witness's events."""

import fnmatch
import glob
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from firsthand.run.witness.environment.contents import Content, read_content, stamp
from firsthand.run.witness.environment.processes import (
    Blinded,
    Bound,
    Connected,
    Exited,
    Fact,
    Reached,
    Started,
    Touched,
)
from firsthand.run.witness.environment.secrets import MASK, Secrets
from firsthand.run.witness.environment.sockets import Sockets
from firsthand.run.witness.environment.workspace import Workspace
from firsthand_proto.events import GAP

Emit = Callable[[str, dict[str, Any]], None]

# The tracer sees a file opened, not closed. Its digest is taken once it has been left alone for a moment.
_QUIET_US = 30_000
_LONGEST_WAIT_US = 2_000_000


@dataclass(slots=True)
class _Pending:
    kind: str
    event: dict[str, Any]
    content: Content | None = None
    read_us: int | None = None


class Scribe:
    def __init__(
        self,
        emit: Emit,
        workspace: Workspace,
        secrets: Secrets,
        record_paths: Sequence[str],
        proxy_port: int | None,
    ) -> None:
        self._emit, self._workspace, self._secrets = emit, workspace, secrets
        self._record_paths, self._proxy_port = record_paths, proxy_port
        self._pending: dict[str, _Pending] = {}
        self._executables: dict[str, Content | None] = {}
        self._said: set[tuple[str, object]] = set()
        self.traced: dict[str, bool] = {}  # paths in the workspace; True if the first touch removed it
        self.written: set[str] = set()  # absolute paths, anywhere
        self.sockets: Sockets | None = None  # without a sandbox every socket is open, and none is noted

    def note(self, fact: Fact) -> None:
        match fact:
            case Started():
                self._started(fact)
            case Exited(time_us, program, status):
                ending = {"exit_code": status} if status >= 0 else {"signal": -status}
                self._emit("env.exit", {"time_us": time_us, "program": program, **ending})
            case Touched():
                self._touched(fact)
            case Connected(time_us, program, port) if port == self._proxy_port:
                self._once("env.proxy", program, {"time_us": time_us, "program": program})
            case Bound(path) if self.sockets:
                self.sockets.bound(path)
            case Reached(time_us, program, path) if self.sockets and (real := self.sockets.foreign(path)):
                event = {"time_us": time_us, "program": program, "path": self._secrets.mask(real, MASK)}
                self._once("env.socket", (program, real), event)
            case Blinded(reason):
                self._once(GAP, reason, {"reason": reason})

    @property
    def awaits_files(self) -> bool:
        return bool(self._pending)

    def read_settled_files(self, *, everything: bool = False) -> None:
        now_us = time.time_ns() // 1000
        for path, pending in self._pending.items():
            age_us = now_us - pending.event["time_us"]
            if everything or age_us > _LONGEST_WAIT_US or (age_us > _QUIET_US and _is_quiet(path, now_us)):
                pending.content, pending.read_us = read_content(path), time.time_ns() // 1000

    def file_settled_files(self) -> None:
        """Call after catching up with the trace, which may show that a digest is of a later write."""
        for path in [path for path, pending in self._pending.items() if pending.read_us]:
            self._file(path)

    def _once(self, kind: str, key: object, event: dict[str, Any]) -> None:
        if (kind, key) not in self._said:
            self._said.add((kind, key))
            self._emit(kind, event)

    def _started(self, fact: Started) -> None:
        event = {
            "time_us": fact.time_us,
            "parent": fact.parent,
            "process": fact.process,
            "argv": self._secrets.mask_arguments(fact.argv),
            "executable": self._secrets.mask(fact.executable, MASK),
            "cwd": fact.cwd,
        }
        if fact.error:
            self._emit("env.exec_failed", {**event, "error": fact.error})
        else:
            self._emit("env.exec", {"id": fact.id, **event, **self._identity(fact)})

    def _identity(self, fact: Started) -> dict[str, str | None]:
        """The executable's digest, unless it has gone or changed since it was run, and a script's #! line."""
        known = self._executables.get(fact.executable)
        try:
            if known is None or known.stamp != stamp(os.stat(fact.executable)):
                known = self._executables[fact.executable] = read_content(fact.executable)
        except OSError:
            known = None
        if known is None or known.changed_us > fact.time_us:
            return {"sha256": None}
        script = re.match(rb"#![ \t]*(\S{1,256})", known.data or b"")
        return {"sha256": known.sha256} | ({"interpreter": os.fsdecode(script[1])} if script else {})

    def _touched(self, fact: Touched) -> None:
        if self.sockets:
            self.sockets.follow(fact)
        if fact.action != "delete":
            self.written.add(fact.path)
        path = self._workspace.relative(fact.path)
        source = self._workspace.relative(fact.source) if fact.source else None
        event: dict[str, Any] = {"time_us": fact.time_us, "program": fact.program, "path": path or fact.path}
        if self._is_record(fact.path):
            event["record"] = True
            self._once("env.record", fact.program, {"time_us": fact.time_us, "program": fact.program})
        if not (path or source):
            return
        for earlier in filter(None, (fact.source, fact.path)):
            self._file(earlier, superseded_us=fact.time_us)
        if source:
            self.traced.setdefault(source, not os.path.isdir(fact.path))
        if path:
            self.traced.setdefault(path, fact.action == "delete")
        if fact.action == "delete":
            self._emit("env.delete", event)
        elif fact.action != "rename":
            self._pending[fact.path] = _Pending("env.write", {**event, "mode": fact.action})
        elif path:
            self._pending[fact.path] = _Pending("env.rename", {**event, "source": source or fact.source})
        else:
            self._emit("env.rename", {**event, "source": source})

    def _file(self, path: str, superseded_us: int | None = None) -> None:
        if (pending := self._pending.pop(path, None)) is None:
            return
        content = pending.content
        if content and (superseded_us is None or (pending.read_us or 0) < superseded_us):
            pending.event |= {
                "sha256": content.sha256,
                "size": content.size,
                "changed_us": content.changed_us,
            }
        self._emit(pending.kind, pending.event)

    def _is_record(self, path: str) -> bool:
        return any(
            path == record
            or path.startswith(record + "/")
            or (glob.has_magic(record) and _matches(path, record))
            for record in self._record_paths
        )


def _matches(path: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(path, pattern.replace("**/", "*"))


def _is_quiet(path: str, now_us: int) -> bool:
    try:
        return now_us - os.lstat(path).st_ctime_ns // 1000 > _QUIET_US
    except OSError:
        return True
