"""Reads strace's output while the harness runs, and writes the environment's chain."""

import contextlib
import fcntl
import itertools
import os
import queue
import select
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from firsthand.run.witness.environment.facts import Blinded
from firsthand.run.witness.environment.file_scribe import FileScribe
from firsthand.run.witness.environment.opening import Scene, Subject
from firsthand.run.witness.environment.processes import Processes
from firsthand.run.witness.environment.scribe import Scribe
from firsthand.run.witness.environment.sockets import Sockets
from firsthand.run.witness.environment.strace import Parser
from firsthand.run.witness.environment.versions import Versions
from firsthand_proto import environment as events
from firsthand_proto.errors import FirsthandError

_PIPE_BYTES = 1 << 20
_POLL_SECONDS = 0.02  # waking for every line would cost more than the tracing does
_LOOKING_SECONDS = 0.1  # between looks at the files that calls have named
_ATTENTION_SECONDS = 600  # for which it goes on looking after a turn
_LONGEST_PAUSE_SECONDS = 0.5
_CHANGES_AN_EVENT = 100
_PATHS_AN_EVENT = 50_000


class Chain(Protocol):
    """The environment's chain."""

    def append(self, kind: str, payload: bytes, /) -> int: ...

    def end(self, payload: bytes, /) -> object: ...


class EnvironmentWitness:
    """`firsthand.run.sandbox.supervise` starts it, points strace at `descriptor`, and finishes it."""

    def __init__(self, chain: Chain, subject: Subject) -> None:
        self._chain, self._subject = chain, subject
        self._files: FileScribe | None = None
        self._parser = Parser()
        self._partial = b""
        self._lost = 0  # events that the chain would not take
        self._over, self._urgent = threading.Event(), threading.Event()
        self._pauses: queue.SimpleQueue[tuple[Sequence[str], threading.Event]] = queue.SimpleQueue()
        self._last_turn = self._last_look = 0.0
        self._reader: threading.Thread | None = None
        self._trace, self.descriptor = os.pipe()
        self._woken, self._wake = os.pipe()

    @property
    def saw_end(self) -> bool:
        """Whether the trace has come to the end of the outermost process."""
        return self._processes.finished

    @property
    def touched(self) -> set[str]:
        """Every file or link that the harness has made, changed, moved or removed. Whole after `finish`."""
        return self._files.touched if self._files else set()

    def wrote(self, path: Path | str) -> bool:
        """Whether the harness has written this file, in the workspace or not. It lags by a moment."""
        return self._files is not None and os.path.realpath(path) in self._files.written

    def pause(self, named: Sequence[str]) -> None:
        """Looks at the files while the harness waits for the model. `named` are those that a reply's calls name."""
        if self._reader is None or self._over.is_set():
            return
        done = threading.Event()
        self._pauses.put((named, done))
        self._wake_up()
        done.wait(_LONGEST_PAUSE_SECONDS)

    def start(self, starter: Sequence[str], sandbox_sockets: Sequence[Path] | None = None) -> None:
        """`sandbox_sockets` are the Unix sockets that are meant for a sandboxed harness."""
        scene = self._scene = Scene(self._subject)
        sockets = None if sandbox_sockets is None else Sockets(map(os.path.realpath, sandbox_sockets))
        files = self._files = FileScribe(self._emit, scene)
        self._scribe = Scribe(self._emit, files, scene.redactor, self._subject.proxy_port, sockets)
        self._versions = Versions(self._emit, scene)
        self._processes = Processes(scene.root, starter)
        os.set_blocking(self._trace, False)
        os.set_blocking(self._woken, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._trace, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._emit(scene.start_event())
        if scene.tree:
            scene.tree.open()
        scene.workspace.open()
        self._reader = threading.Thread(
            target=self._follow, args=(files,), name="firsthand-environment", daemon=True
        )
        self._reader.start()

    def finish(self) -> None:
        """Call once strace has ended. Files the workspace's diff and ends the chain."""
        self._over.set()
        self._wake_up()
        try:
            if self._reader is None or self._files is None:
                return
            self._reader.join()
        finally:
            for descriptor in (self._trace, self.descriptor, self._woken, self._wake):
                os.close(descriptor)
        if not self._processes.finished:
            self._scribe.note(Blinded("the tracer died before the harness ended"))
        self._versions.finish(self._files.lately)
        if self._scene.tree:
            self._emit(self._scene.tree.finish(self._files.touched))
        self._end(self._scene, self._files.traced)
        self._scene.writers.close()

    def _wake_up(self) -> None:
        self._urgent.set()
        os.write(self._wake, b"!")

    def _end(self, scene: Scene, traced: dict[str, bool]) -> None:
        changes = scene.workspace.changes(traced, scene.git.tracked)
        while batch := list(itertools.islice(changes, _CHANGES_AN_EVENT)):
            self._emit(events.Changes(changes=batch))
        paths = iter(traced if scene.git.repository else ())
        while some := list(itertools.islice(paths, _PATHS_AN_EVENT)):
            self._emit(scene.git.sort(some))
        if self._lost:
            self._chain.append(*events.encode(events.Gap(reason=f"{self._lost} events could not be stored")))
        end = events.End(
            scanned_whole=scene.workspace.scanned_whole,
            links=scene.workspace.links,
            unchanged=list(map(scene.redactor.command, scene.surroundings.unchanged())),
            vanished=list(map(scene.redactor.command, scene.surroundings.vanished())),
        )
        self._chain.end(events.encode(end)[1])

    def _follow(self, files: FileScribe) -> None:
        news = select.poll()
        for descriptor in filter(None, (self._trace, self._woken, self._scene.writers.reports)):
            news.register(descriptor, select.POLLIN)
        over = False
        while not over:
            self._wait(news, files)
            over = self._over.is_set()
            try:
                self._catch_up()
                self._look(files)
                self._versions.interim.read_written_files()
                files.read_settled_files(everything=over)
                self._catch_up()
                self._versions.interim.keep_written_files()
                files.file_settled_files()
            except Exception as error:  # the pipe must go on being emptied, or the harness would hang
                self._scribe.note(Blinded(f"the witness failed with {type(error).__name__}"))
        for fact in self._processes.strays():
            self._scribe.note(fact)

    def _wait(self, news: "select.poll", files: FileScribe) -> None:
        if not files.awaits_files and not self._scene.writers.lately:  # an idle harness should cost nothing
            news.poll(_LOOKING_SECONDS * 1000 if self._is_attentive() else None)
        self._urgent.wait(_POLL_SECONDS)
        self._urgent.clear()
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, _PIPE_BYTES)

    def _is_attentive(self) -> bool:
        return self._versions.has_named_files and time.monotonic() - self._last_turn < _ATTENTION_SECONDS

    def _look(self, files: FileScribe) -> None:
        while not self._pauses.empty():
            named, done = self._pauses.get()
            self._catch_up()
            touched, files.lately = files.lately, {}
            paths = [os.path.join(folder, path) for folder in self._processes.folders() for path in named]
            self._versions.look(paths, touched)
            if self._scene.tree:
                self._scene.tree.look(paths, (os.path.join(self._scene.root, path) for path in touched))
            self._last_turn = self._last_look = time.monotonic()
            done.set()
        if self._is_attentive() and time.monotonic() - self._last_look > _LOOKING_SECONDS:
            self._versions.poll()
            self._last_look = time.monotonic()

    def _catch_up(self) -> None:
        self._scene.writers.read_reports()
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

    def _emit(self, event: events.Payload) -> None:
        try:
            self._chain.append(*events.encode(event))
        except FirsthandError:
            self._lost += 1
