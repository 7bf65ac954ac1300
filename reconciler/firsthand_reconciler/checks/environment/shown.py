"""The environment witness's events as units, for `firsthand show` and the report."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from firsthand_proto.events import Event
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.reading import TraceReader, read_trace
from firsthand_reconciler.checks.environment.trace import Change, Connection, Deed, Effect, Signal, Trace
from firsthand_reconciler.checks.environment.wording import command_text, gist, unmasked
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import EventRef

_FILE_KINDS = {"rename": "file_rename", "delete": "file_delete", "chmod": "file_chmod"}


@dataclass(frozen=True)
class EnvironmentUnit:
    """One thing that the witness saw."""

    kind: str
    text: str
    event: EventRef
    time_us: int
    details: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        """For `show --json`."""
        return {"kind": self.kind, "text": self.text, **self.details, **self.event.to_json()}


def environment_units(events: Iterable[Event]) -> Iterator[EnvironmentUnit]:
    """In order of time, with the workspace's diff last."""
    trace = read_trace(events, Trace())
    units = _actions(trace)
    yield from sorted(units, key=lambda unit: unit.time_us)
    yield from map(_change, trace.changes.values())
    yield from _gaps(trace.gaps, max((unit.time_us for unit in units), default=0))


class EnvironmentFeed:
    """For a run that is still going on. A program is shown as it starts, before its ending is known."""

    def __init__(self) -> None:
        self._trace = Trace()
        self._reader = TraceReader(self._trace)

    def feed(self, event: Event) -> list[EnvironmentUnit]:
        """The units of one more event."""
        trace, known_gaps = self._trace, len(self._trace.gaps)
        for shown in (
            trace.programs,
            trace.attempts,
            trace.effects,
            trace.connections,
            trace.signals,
            trace.changes,
        ):
            shown.clear()
        self._reader.read(event)
        changes = map(_change, trace.changes.values())
        return [*_actions(trace), *changes, *_gaps(trace.gaps[known_gaps:], event.time_us)]


def _actions(trace: Trace) -> list[EnvironmentUnit]:
    return [
        *map(_exec, [*trace.programs, *trace.attempts]),
        *(_file(effect, trace) for effect in trace.effects),
        *map(_connection, trace.connections),
        *map(_signal, trace.signals),
    ]


def _exec(program: Program) -> EnvironmentUnit:
    status = program.status
    details = {
        "argv": list(map(unmasked, program.argv)),
        "executable": unmasked(program.executable),
        "sha256": program.sha256,
        "cwd": program.cwd,
        "parent": program.parent.event.seq if program.parent else None,
        "exit_code": status if status is not None and status >= 0 else None,
        "signal": -status if status is not None and status < 0 else None,
    }
    if program.error:
        details["error"] = program.error
    kind = "exec_failed" if program.error else "exec"
    return EnvironmentUnit(kind, command_text(program), program.event, program.time_us, details)


def _file(effect: Effect, trace: Trace) -> EnvironmentUnit:
    paths = [unmasked(trace.shown(path)) for path in effect.paths]
    details: dict[str, Any] = {"path": paths[-1], "sha256": effect.sha256}
    if effect.source:
        details["source"] = paths[0]
    if effect.action == "chmod":
        details["permissions"] = f"{effect.permissions or 0:o}"
    kind = _FILE_KINDS.get(effect.action, "file_write")
    # Kinds of their own, since a reader of the others expects a path in the workspace.
    is_outside = not any(map(trace.is_inside, effect.paths))
    return _unit(f"outside_{kind}" if is_outside else kind, " -> ".join(paths), effect, details)


def _connection(connection: Connection) -> EnvironmentUnit:
    address = unmasked(connection.address)
    if connection.is_unix:
        return _unit("socket", address, connection, {"path": address})
    return _unit("connection", address, connection, {})


def _signal(signal: Signal) -> EnvironmentUnit:
    return _unit(
        "signal", f"{signal.name} to {gist(signal.target)}", signal, {"target": signal.target.event.seq}
    )


def _unit(kind: str, text: str, deed: Deed, details: dict[str, Any]) -> EnvironmentUnit:
    return EnvironmentUnit(
        kind, text, deed.event, deed.time_us, details | {"program": deed.program.event.seq}
    )


def _change(change: Change) -> EnvironmentUnit:
    details = {name: getattr(change.of, name) for name in ("path", "change", "before", "after", "diff")}
    text = f"{change.of.change} {change.of.path}"
    return EnvironmentUnit("workspace_change", text, change.event, change.time_us, details)


def _gaps(gaps: Iterable[Gap], time_us: int) -> Iterator[EnvironmentUnit]:
    return (EnvironmentUnit("gap", gap.message, gap.event, time_us, {}) for gap in gaps if gap.event)
