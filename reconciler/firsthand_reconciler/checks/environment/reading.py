"""Reads the environment witness's events into a trace."""

import posixpath
from collections.abc import Iterable
from functools import singledispatchmethod
from itertools import pairwise

from firsthand_proto import environment as events
from firsthand_proto import output
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event, Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.checks.environment.callers import find_makers, read_clock
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import (
    Change,
    Connection,
    Deed,
    Effect,
    SettingsChange,
    Signal,
    Trace,
    Version,
)
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import EventRef

_UNREADABLE = "environment_unreadable"
_UNREADABLE_TEXT = "Some of the environment witness's events are erased, damaged or from a newer Firsthand."
_CLOCK_SET_BACK = Gap(
    "environment_gap", "The clock was set back during the run, and its witnesses recorded no other order."
)
_NOTICEABLE_STEP_US = 100_000
_JITTER_US = 100


def read_environment(evidence: RunEvidence) -> Trace:
    """The run's trace, ordered together with its model calls. It is empty if nothing was traced."""
    if not evidence.writers(Standing.ENVIRONMENT):
        return Trace()
    chain = list(evidence.events(Standing.ENVIRONMENT))
    trace = read_trace(chain, Trace(model=read_clock(evidence.events(Standing.MODEL))))
    find_makers(trace)
    if not trace.model.is_steady and _runs_backwards([event.time_us for event in chain]):
        trace.gaps.append(_CLOCK_SET_BACK)
    return trace


def read_trace(chain: Iterable[Event], trace: Trace) -> Trace:
    """Fills in and returns `trace`."""
    reader = TraceReader(trace)
    for event in chain:
        reader.read(event)
    trace.effects.sort(key=lambda effect: effect.at_us)
    return trace


def _runs_backwards(times_us: list[int]) -> bool:
    return any(earlier - later > _NOTICEABLE_STEP_US for earlier, later in pairwise(times_us))


class TraceReader:
    """Adds one event after another to a trace."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._programs: dict[int, Program] = {}
        self._event, self._event_time_us = EventRef("", 0), 0

    def read(self, event: Event) -> None:
        """An event that cannot be read leaves a gap. Outputs are read by their own check."""
        if event.kind in output.KINDS:
            return
        self._event, self._event_time_us = EventRef(event.writer, event.seq), event.time_us
        try:
            version, payload = events.decode(event.kind, event.payload or b"")
            self._trace.sees_outside &= version > 1
            self._add(payload)
        except (FormatError, LookupError):
            if not any(gap.kind == _UNREADABLE for gap in self._trace.gaps):
                self._trace.gaps.append(Gap(_UNREADABLE, _UNREADABLE_TEXT, self._event))

    @singledispatchmethod
    def _add(self, payload: events.Payload) -> None:
        raise LookupError(type(payload))

    @_add.register
    def _start(self, start: events.Start) -> None:
        self._trace.start = start
        self._trace.settings = {self._whole(path): [] for path in start.settings}
        self._trace.links |= start.links

    @_add.register
    def _exec(self, started: events.Exec) -> None:
        program = self._programs[started.id] = self._program(started)
        program.sha256, program.interpreter = started.sha256, started.interpreter
        program.variables, program.pid = started.variables, started.pid
        if started.diverted:
            program.diverted = self._programs[started.diverted.by], started.diverted.usual
        self._trace.programs.append(program)
        if program.parent:
            program.parent.children.append(program)

    @_add.register
    def _exec_failed(self, failed: events.ExecFailed) -> None:
        program = self._program(failed)
        program.error = failed.error
        self._trace.attempts.append(program)

    @_add.register
    def _exit(self, ending: events.Exit) -> None:
        program = self._programs[ending.program]
        for earlier in (program, *program.ancestors()):
            if earlier.process != program.process:
                break
            earlier.status = -ending.signal if ending.signal else ending.exit_code
            earlier.ended_us = self._at(ending)

    @_add.register
    def _file(self, deed: events.FileDeed) -> None:
        effect = Effect(*self._deed(deed), _action(deed), self._whole(deed.path), is_record=deed.record)
        effect.source = self._whole(deed.source) if isinstance(deed, events.Rename) else None
        effect.link = self._whole(deed.link) if isinstance(deed, events.Write) and deed.link else None
        effect.sha256, effect.permissions = deed.sha256, deed.permissions
        effect.settled_us = deed.changed_us - deed.time_us
        self._trace.effects.append(effect)

    @_add.register
    def _outside(self, batch: events.Outside) -> None:
        for deed in batch.deeds:
            effect = Effect(*self._deed(deed), deed.action, deed.path, deed.source, is_record=deed.record)
            effect.permissions, effect.existed, effect.link = deed.permissions, deed.existed, deed.link
            self._trace.effects.append(effect)

    @_add.register
    def _proxy(self, deed: events.Proxy) -> None:
        self._trace.proxy_connections.append(Deed(*self._deed(deed)))

    @_add.register
    def _record(self, deed: events.Record) -> None:
        self._programs[deed.program].wrote_record = True

    @_add.register
    def _socket(self, deed: events.Socket) -> None:
        self._trace.connections.append(Connection(*self._deed(deed), deed.path))

    @_add.register
    def _connect(self, deed: events.Connect) -> None:
        host = f"[{deed.address}]" if ":" in deed.address else deed.address
        self._trace.connections.append(Connection(*self._deed(deed), f"{host}:{deed.port}"))

    @_add.register
    def _signal(self, deed: events.Signal) -> None:
        self._trace.signals.append(Signal(*self._deed(deed), self._programs[deed.target], deed.signal))

    @_add.register
    def _settings(self, changed: events.SettingsChanged) -> None:
        until_us = self._at(changed)
        # The wall clock's lead is measured anew for each event, so it may differ by a little.
        since_us = until_us - ((changed.clock_us or 0) - changed.since_us) - _JITTER_US
        keys = None if changed.keys is None else tuple(changed.keys)
        self._trace.settings[self._whole(changed.path)].append(
            SettingsChange(since_us, until_us, keys, tuple(changed.lost))
        )

    @_add.register
    def _version(self, version: events.Version) -> None:
        self._trace.versions.setdefault(self._whole(version.path), []).append(Version(self._event, version))
        if version.text is not None:
            self._trace.texts[version.sha256] = version.text

    @_add.register
    def _changes(self, batch: events.Changes) -> None:
        for change in batch.changes:
            self._trace.changes[self._whole(change.path)] = Change(self._event, self._event_time_us, change)

    @_add.register
    def _git(self, git: events.Git) -> None:
        self._trace.tracked.update(map(self._whole, git.tracked))
        self._trace.ignored.update(map(self._whole, git.ignored))

    @_add.register
    def _tree(self, tree: events.Tree) -> None:
        self._trace.tree = tree

    @_add.register
    def _gap(self, gap: events.Gap) -> None:
        message = f"The environment witness missed something: {gap.reason}."
        self._trace.gaps.append(Gap("environment_gap", message, self._event))

    @_add.register
    def _end(self, end: events.End) -> None:
        trace = self._trace
        trace.ended, trace.scanned_whole, trace.unchanged = True, end.scanned_whole, set(end.unchanged)
        trace.vanished = set(end.vanished)
        trace.links |= {self._whole(link): self._whole(target) for link, target in end.links.items()}

    def _whole(self, path: str) -> str:
        return posixpath.join(self._trace.workspace, path)

    def _at(self, timed: events.Timed) -> int:
        return timed.clock_us if self._trace.model.is_steady and timed.clock_us else timed.time_us

    def _deed(self, deed: events.Deed) -> tuple[EventRef, int, int, Program]:
        return self._event, self._at(deed), deed.time_us, self._programs[deed.program]

    def _program(self, started: events.Exec | events.ExecFailed) -> Program:
        return Program(
            event=self._event,
            at_us=self._at(started),
            time_us=started.time_us,
            parent=None if started.parent is None else self._programs[started.parent],
            process=started.process,
            argv=tuple(started.argv),
            executable=started.executable,
            cwd=started.cwd,
        )


def _action(deed: events.FileDeed) -> events.Action:
    if isinstance(deed, events.Write):
        return deed.mode
    if isinstance(deed, events.Rename):
        return "rename"
    return "chmod" if isinstance(deed, events.Chmod) else "delete"
