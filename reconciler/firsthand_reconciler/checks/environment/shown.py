"""The environment witness's events as units, for `firsthand show` and the report."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from firsthand_proto.events import Event
from firsthand_reconciler.checks.environment.trace import (
    MASK,
    Change,
    Connection,
    FileEvent,
    Program,
    Trace,
    extend,
    read_trace,
)
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import EventRef

_BRIEF = 200


@dataclass(frozen=True)
class EnvironmentUnit:
    kind: str  # exec, exec_failed, file_write, file_rename, file_delete, socket, workspace_change or gap
    text: str
    event: EventRef
    time_us: int
    details: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "text": self.text, **self.details, **self.event.to_json()}


def environment_units(events: Iterable[Event]) -> Iterator[EnvironmentUnit]:
    """In order of time, with the workspace's diff last."""
    trace = read_trace(events)
    units = _actions(trace)
    yield from sorted(units, key=lambda unit: unit.time_us)
    yield from map(_change, trace.changes.values())
    yield from _gaps(trace.gaps, max((unit.time_us for unit in units), default=0))


class EnvironmentFeed:
    """For a run that is still going on. A program is shown as it starts, before its ending is known."""

    def __init__(self) -> None:
        self._trace = Trace()

    def feed(self, event: Event) -> list[EnvironmentUnit]:
        trace, known_gaps = self._trace, len(self._trace.gaps)
        trace.programs, trace.attempts, trace.files, trace.connections, trace.changes = [], [], [], [], {}
        extend(trace, event)
        return [
            *_actions(trace),
            *map(_change, trace.changes.values()),
            *_gaps(trace.gaps[known_gaps:], event.time_us),
        ]


def command_text(program: Program) -> str:
    return shlex.join(map(unmasked, program.argv))


def brief(text: str) -> str:
    """For a sentence."""
    text = " ".join(unmasked(text).split())
    return f"`{text[: _BRIEF - 1]}…`" if len(text) > _BRIEF else f"`{text}`"


def unmasked(text: str) -> str:
    return text.replace(MASK, "[secret]")


def _actions(trace: Trace) -> list[EnvironmentUnit]:
    return [
        *map(_exec, [*trace.programs, *trace.attempts]),
        *map(_file, trace.files),
        *map(_socket, trace.connections),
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
    kind, details = (
        ("exec_failed", details | {"error": program.error}) if program.error else ("exec", details)
    )
    return EnvironmentUnit(kind, command_text(program), program.event, program.time_us, details)


def _file(file: FileEvent) -> EnvironmentUnit:
    details = {"path": file.path, "sha256": file.sha256, "program": file.program.event.seq}
    if file.source:
        return EnvironmentUnit(
            "file_rename",
            f"{file.source} -> {file.path}",
            file.event,
            file.time_us,
            details | {"source": file.source},
        )
    return EnvironmentUnit(f"file_{file.action}", file.path, file.event, file.time_us, details)


def _socket(connection: Connection) -> EnvironmentUnit:
    path = unmasked(connection.path)
    details = {"path": path, "program": connection.program.event.seq}
    return EnvironmentUnit("socket", path, connection.event, connection.time_us, details)


def _change(change: Change) -> EnvironmentUnit:
    details = {name: getattr(change, name) for name in ("path", "change", "before", "after", "diff")}
    return EnvironmentUnit(
        "workspace_change", f"{change.change} {change.path}", change.event, change.time_us, details
    )


def _gaps(gaps: Iterable[Gap], time_us: int) -> Iterator[EnvironmentUnit]:
    return (EnvironmentUnit("gap", gap.message, gap.event, time_us, {}) for gap in gaps if gap.event)
