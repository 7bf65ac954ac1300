"""Turns what processes did into the witness's events."""

import os
import re
from collections.abc import Callable

from firsthand.run.witness.environment import facts
from firsthand.run.witness.environment.contents import Content, read_content, stamp
from firsthand.run.witness.environment.file_scribe import FileScribe
from firsthand.run.witness.environment.sockets import Sockets
from firsthand.run.witness.environment.strace import moment
from firsthand.run.witness.environment.variables import Variables
from firsthand_proto import environment as events
from firsthand_reconciler.secrets import Redactor

# A resolver asks its name server, and tries addresses without sending anything to put them in order.
_RESOLVING_PORTS = (0, 53, 65535)


class Scribe:
    """Says each thing about programs, connections and signals. What happens to files goes to `files`."""

    def __init__(
        self,
        emit: Callable[[events.Payload], None],
        files: FileScribe,
        redactor: Redactor,
        proxy_port: int | None,
        sockets: Sockets | None,
    ) -> None:
        """Without a sandbox every Unix socket is open, and `sockets` is None."""
        self._emit, self._files, self._redactor = emit, files, redactor
        self._proxy_port, self._sockets = proxy_port, sockets
        self._executables: dict[str, Content | None] = {}
        self._variables = Variables()
        self._said: set[object] = set()

    def note(self, fact: facts.Fact) -> None:
        """Emits the fact's event, if it has one."""
        match fact:
            case facts.Started():
                self._emit(self._failed(fact) if fact.error else self._started(fact))
            case facts.Exited(at, program, status):
                code, signal = (status, 0) if status >= 0 else (-1, -status)
                self._emit(events.Exit(**moment(at), program=program, exit_code=code, signal=signal))
            case facts.Touched():
                self._touched(fact)
            case facts.Connected():
                self._connected(fact)
            case facts.Bound():
                self._bound(fact)
            case facts.Reached():
                self._reached(fact)
            case facts.Signalled(at, program, target, name):
                self._emit(events.Signal(**moment(at), program=program, target=target, signal=name))
            case facts.Blinded(reason):
                self._once(reason, events.Gap(reason=reason))

    def _once(self, key: object, event: events.Payload) -> None:
        if key not in self._said:
            self._said.add(key)
            self._emit(event)

    def _started(self, fact: facts.Started) -> events.Exec:
        content = self._executable(fact)
        script = re.match(rb"#![ \t]*(\S{1,256})", content.data or b"") if content else None
        return events.Exec(
            **moment(fact.clock_us),
            id=fact.id,
            pid=fact.pid,
            parent=fact.parent,
            process=fact.process,
            argv=self._redactor.arguments(fact.argv),
            executable=self._redactor.command(fact.executable),
            cwd=fact.cwd,
            sha256=content.sha256 if content else None,
            interpreter=os.fsdecode(script[1]) if script else "",
            variables=self._variables.changed(fact),
            diverted=self._variables.diverted(fact),
        )

    def _failed(self, fact: facts.Started) -> events.ExecFailed:
        return events.ExecFailed(
            **moment(fact.clock_us),
            parent=fact.parent,
            process=fact.process,
            argv=self._redactor.arguments(fact.argv),
            executable=self._redactor.command(fact.executable),
            cwd=fact.cwd,
            error=fact.error or "",
        )

    def _executable(self, fact: facts.Started) -> Content | None:
        """None if it has gone or changed since it was run."""
        known = self._executables.get(fact.executable)
        try:
            if known is None or known.stamp != stamp(os.stat(fact.executable)):
                known = self._executables[fact.executable] = read_content(fact.executable)
        except OSError:
            return None
        return known if known and known.changed_us <= moment(fact.clock_us)["time_us"] else None

    def _touched(self, fact: facts.Touched) -> None:
        if self._sockets:
            self._sockets.follow(fact)
        self._files.note(fact)

    def _bound(self, fact: facts.Bound) -> None:
        if self._sockets:
            self._sockets.bound(fact.path)
        self._files.note_socket(fact)

    def _connected(self, fact: facts.Connected) -> None:
        at, program, address, port = moment(fact.clock_us), fact.program, fact.address, fact.port
        if port == self._proxy_port:
            self._emit(events.Proxy(**at, program=program))
        elif port not in _RESOLVING_PORTS:
            self._once(
                (program, address, port), events.Connect(**at, program=program, address=address, port=port)
            )

    def _reached(self, fact: facts.Reached) -> None:
        if self._sockets and (real := self._sockets.foreign(fact.path)):
            path = self._redactor.command(real)
            self._once(
                (fact.program, real), events.Socket(**moment(fact.clock_us), program=fact.program, path=path)
            )
