"""How a run differed from a closed sandbox, as events in the proxy's chain and as lines of a report.

They are in that chain because the harness cannot write to it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import msgspec

from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import from_json, to_json

_MOST_NAMED = 10


class Way(StrEnum):
    """What kind of way leads through the sandbox's wall."""

    HOST = "host"
    PORT = "port"
    SOCKET = "socket"
    PUBLISHED = "published"


class Opener(StrEnum):
    """How the user asked for an opening."""

    OPTION = "option"
    SETTINGS = "settings"
    ALLOW = "allow"
    LOGIN = "login"  # by starting a harness that has none, and waits for the browser


class Opening(msgspec.Struct, frozen=True):
    """One way out of the sandbox, or into it."""

    way: Way
    target: str
    by: Opener = Opener.OPTION
    group: str | None = None  # the word after --allow that it comes from

    def __str__(self) -> str:
        prefix = {Way.PORT: "local port ", Way.SOCKET: "socket ", Way.PUBLISHED: "published port "}
        return prefix.get(self.way, "") + self.target


class Use(msgspec.Struct, frozen=True):
    """How often a port was connected to. The proxy records each tunnel to a host by itself."""

    way: Way
    target: str
    connections: int


class Adjustment(msgspec.Struct, frozen=True):
    """A variable that was changed so that programs work under the witnesses."""

    variable: str
    added: str
    reason: str


class LeftRunning(msgspec.Struct, frozen=True):
    """The programs that were still running when the harness ended."""

    programs: tuple[str, ...]
    ended: bool


class ProjectFile(msgspec.Struct, frozen=True):
    """The approved settings file that was in force."""

    path: str
    sha256: str


Note = Opening | Use | Adjustment | LeftRunning | ProjectFile

_KINDS: dict[type[Note], str] = {
    Opening: "model.opening",
    Use: "model.opening_used",
    Adjustment: "model.adjustment",
    LeftRunning: "model.left_running",
    ProjectFile: "model.project_file",
}
_SHAPES = {kind: shape for shape, kind in _KINDS.items()}
_OPENERS = {
    Opener.OPTION: "by an option",
    Opener.SETTINGS: "by the project's settings",
    Opener.ALLOW: "in mid-run with `firsthand allow`",
    Opener.LOGIN: "for a first login",
}


def as_event(note: Note) -> tuple[str, bytes]:
    """The kind and payload that record a note."""
    return _KINDS[type(note)], to_json({"v": 1, **msgspec.structs.asdict(note)})


@dataclass
class Openings:
    """All such notes of one run."""

    opened: list[Opening] = field(default_factory=list)
    connections: dict[tuple[Way, str], int] = field(default_factory=dict)
    adjustments: list[Adjustment] = field(default_factory=list)
    left_running: LeftRunning | None = None
    project_file: ProjectFile | None = None
    unread: int = 0

    @classmethod
    def read(cls, events: Iterable[Event]) -> Self:
        """From the events of the model's standing."""
        found = cls()
        for event in events:
            if event.kind not in _SHAPES or event.payload is None:
                continue
            try:
                found._add(msgspec.convert(from_json(event.payload), _SHAPES[event.kind]))
            except (FormatError, ValueError):
                found.unread += 1
        return found

    def sentences(self) -> Iterator[str]:
        """What a report says of them."""
        if self.project_file:
            path, digest = self.project_file.path, self.project_file.sha256
            yield f"The approved settings in {path} were in force (SHA-256 {digest[:12]})."
        for by, group in dict.fromkeys((each.by, each.group) for each in self.opened):
            alike = [self._named(each) for each in self.opened if (each.by, each.group) == (by, group)]
            purpose = f" for {group}" if group else ""
            yield f"Opened{purpose} {_OPENERS[by]}: {_some(alike)}. What passed there is unchecked."
        for reason in dict.fromkeys(each.reason for each in self.adjustments):
            changes = [f"{each.variable}={each.added}" for each in self.adjustments if each.reason == reason]
            yield f"The harness was given {_some(changes)}, because {reason}."
        if self.left_running:
            fate = (
                "Ended with the run"
                if self.left_running.ended
                else "Left running, and unchecked from then on"
            )
            yield f"{fate}: {_some(list(self.left_running.programs))}."
        if self.unread:
            yield f"{self.unread} of the notes on the sandbox's openings could not be read."

    def to_json(self) -> dict[str, Any]:
        """The `sandbox` part of a report."""
        opened = [
            {
                **msgspec.to_builtins(each),
                "connections": self.connections.get((each.way, each.target)),
                "status": "unchecked",
            }
            for each in self.opened
        ]
        return {
            "openings": opened,
            "adjustments": msgspec.to_builtins(self.adjustments),
            "left_running": msgspec.to_builtins(self.left_running),
            "project_file": msgspec.to_builtins(self.project_file),
            "unread": self.unread,
        }

    def _add(self, note: Note) -> None:
        match note:
            case Opening():
                self.opened.append(note)
            case Use():
                self.connections[note.way, note.target] = note.connections
            case Adjustment():
                self.adjustments.append(note)
            case LeftRunning():
                self.left_running = note
            case ProjectFile():
                self.project_file = note

    def _named(self, opening: Opening) -> str:
        count = self.connections.get((opening.way, opening.target))
        if count is None:
            return str(opening)
        return f"{opening} ({count} connection{'' if count == 1 else 's'})"


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
