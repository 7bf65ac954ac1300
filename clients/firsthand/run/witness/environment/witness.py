"""Reads strace's output while the harness runs, and writes the environment's chain."""

import contextlib
import fcntl
import itertools
import json
import os
import select
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from firsthand.run.witness.environment.configured import configured_commands
from firsthand.run.witness.environment.processes import Blinded, Processes
from firsthand.run.witness.environment.scribe import Scribe
from firsthand.run.witness.environment.secrets import MASK, Secrets
from firsthand.run.witness.environment.sockets import Sockets
from firsthand.run.witness.environment.strace import Parser
from firsthand.run.witness.environment.workspace import Workspace
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import GAP

FORMAT = 1
_NOT_FILES = ("/proc", "/sys", "/dev")
_PIPE_BYTES = 1 << 20
_POLL_SECONDS = 0.02  # waking for every line would cost more than the tracing does
_CHANGES_AN_EVENT = 100


class Chain(Protocol):
    def append(self, kind: str, payload: bytes, /) -> int: ...

    def end(self, payload: bytes, /) -> object: ...


class EnvironmentWitness:
    """`firsthand.run.sandbox.supervise` starts it, points strace at `descriptor`, and finishes it."""

    def __init__(
        self,
        chain: Chain,
        *,
        workspace: Path,
        proxy_port: int | None = None,
        record_paths: Sequence[Path | str] = (),
        private_paths: Sequence[Path] = (),
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        self._chain, self._environ, self._proxy_port = chain, environ, proxy_port
        self._root = os.path.realpath(workspace)
        self._secrets = Secrets(environ)
        self._workspace = Workspace(
            self._root, [*map(os.path.realpath, private_paths), *_NOT_FILES], self._secrets
        )
        # A record "somewhere in the workspace" must not excuse every change there.
        records = [
            path for path in map(os.path.realpath, record_paths) if not Path(self._root).is_relative_to(path)
        ]
        self._scribe = Scribe(self._emit, self._workspace, self._secrets, records, proxy_port)
        self._parser = Parser()
        self._partial = b""
        self._lost = 0  # events that the chain would not take
        self._over = threading.Event()
        self._reader: threading.Thread | None = None
        self._trace, self.descriptor = os.pipe()
        self._woken, self._wake = os.pipe()

    def wrote(self, path: Path | str) -> bool:
        """Whether the harness has written this file, in the workspace or not. It lags by a moment."""
        return os.path.realpath(path) in self._scribe.written

    def start(self, starter: Sequence[str], sandbox_sockets: Sequence[Path] | None = None) -> None:
        """`sandbox_sockets` are the Unix sockets that are meant for a sandboxed harness."""
        if sandbox_sockets is not None:
            self._scribe.sockets = Sockets(map(os.path.realpath, sandbox_sockets))
        self._processes = Processes(self._root, starter)
        os.set_blocking(self._trace, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._trace, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        configured = configured_commands(Path(self._root), self._environ)
        opening = {
            "workspace": self._root,
            "proxy_port": self._proxy_port,
            "home": os.path.realpath(self._environ.get("HOME") or "/nonexistent"),
            "configured": {
                name: [self._secrets.mask(c, MASK) for c in found] for name, found in configured.items()
            },
        }
        self._emit("env.start", opening)
        self._workspace.open()
        self._reader = threading.Thread(target=self._follow, name="firsthand-environment", daemon=True)
        self._reader.start()

    def finish(self) -> None:
        """Call once strace has ended. Files the workspace's diff and ends the chain."""
        self._over.set()
        os.write(self._wake, b"!")
        try:
            if self._reader is None:
                return
            self._reader.join()
        finally:
            for descriptor in (self._trace, self.descriptor, self._woken, self._wake):
                os.close(descriptor)
        if not self._processes.finished:
            self._scribe.note(Blinded("the tracer died before the harness ended"))
        changes = self._workspace.changes(self._scribe.traced)
        while batch := list(itertools.islice(changes, _CHANGES_AN_EVENT)):
            self._emit("env.changes", {"changes": batch})
        if self._lost:
            self._chain.append(GAP, _encode({"reason": f"{self._lost} events could not be stored"}))
        self._chain.end(
            _encode({"scanned_whole": self._workspace.scanned_whole, "links": self._workspace.links})
        )

    def _follow(self) -> None:
        news = select.poll()
        for descriptor in (self._trace, self._woken):
            news.register(descriptor, select.POLLIN)
        over = False
        while not over:
            if not self._scribe.awaits_files:  # an idle harness should cost nothing
                news.poll()
            over = self._over.wait(_POLL_SECONDS)
            try:
                self._catch_up()
                self._scribe.read_settled_files(everything=over)
                self._catch_up()
                self._scribe.file_settled_files()
            except Exception as error:  # the pipe must go on being emptied, or the harness would hang
                self._scribe.note(Blinded(f"the witness failed with {type(error).__name__}"))
        for fact in self._processes.strays():
            self._scribe.note(fact)

    def _catch_up(self) -> None:
        try:
            data = os.read(self._trace, _PIPE_BYTES)
        except BlockingIOError:
            return
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            try:
                parsed = self._parser.parse(line)
            except ValueError:
                self._scribe.note(Blinded("the tracer wrote a line that could not be read"))
                continue
            for fact in self._processes.follow(parsed) if parsed else ():
                self._scribe.note(fact)

    def _emit(self, kind: str, event: dict[str, Any]) -> None:
        try:
            self._chain.append(kind, _encode(event))
        except FirsthandError:
            self._lost += 1


def _encode(event: dict[str, Any]) -> bytes:
    return json.dumps({"v": FORMAT, **event}, separators=(",", ":")).encode()
