"""What the environment witness saw, as values. Every path is absolute.

`at_us` orders the run, across both witnesses. It is by the monotonic clock, unless they did not record one.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from firsthand_proto import environment as events
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import EventRef


@dataclass(eq=False, slots=True)
class Deed:
    """Something that a program did."""

    event: EventRef
    at_us: int
    time_us: int
    program: Program


@dataclass(eq=False, slots=True)
class Effect(Deed):
    """A change to a file, or an opening that allowed one."""

    action: events.Action
    path: str
    source: str | None = None  # of a rename
    link: str | None = None  # if it makes a link, what that leads to
    sha256: str | None = None
    settled_us: int = 0  # how long after it the file last changed before its digest was taken
    permissions: int | None = None
    existed: bool | None = None  # before the run; only for a file outside the workspace
    is_record: bool = False

    @property
    def writes(self) -> bool:
        """Whether it leaves content at `path`."""
        return self.action not in ("delete", "chmod")

    @property
    def paths(self) -> tuple[str, ...]:
        """Both ends of a rename, or else the one path."""
        return (self.source, self.path) if self.source else (self.path,)

    def removes(self, path: str) -> bool:
        """Whether nothing is at one of its paths afterwards."""
        return self.action == "delete" or path != self.path


@dataclass(eq=False, slots=True)
class Connection(Deed):
    """To an address and port, or from inside the sandbox to a Unix socket that no traced process had made."""

    address: str

    @property
    def is_unix(self) -> bool:
        """Whether the address is a path."""
        return self.address.startswith("/")


@dataclass(eq=False, slots=True)
class Signal(Deed):
    """Sent to another program, or to the group that it leads."""

    target: Program
    name: str


@dataclass(frozen=True)
class SettingsChange:
    """The keys of a settings file that the writes between two times changed."""

    since_us: int
    until_us: int
    keys: tuple[str, ...] | None  # None if the file could not be read
    lost: tuple[str, ...]  # those that had a value before


@dataclass(frozen=True)
class Change:
    """How a file in the workspace differs between the start of the run and its end."""

    event: EventRef
    time_us: int
    of: events.Change

    def lines(self, sign: str) -> list[str]:
        """The lines that its diff adds (+) or removes (-)."""
        return [line[1:] for line in (self.of.diff or "").split("\n")[2:] if line.startswith(sign)]


@dataclass(frozen=True)
class Version:
    """What a file held for a time. Its times are monotonic."""

    event: EventRef
    of: events.Version


@dataclass(eq=False)
class Request:
    """A request to the model."""

    seq: int
    at_us: int
    connected_us: int | None  # when the proxy accepted its connection
    makers: tuple[Program, ...] = ()  # more than one if several connected at once


@dataclass
class ModelClock:
    """When the model witness saw what."""

    times: dict[int, int] = field(default_factory=dict)  # by the event's sequence number
    sent: set[int] = field(default_factory=set)  # the events that came from the harness
    requests: list[Request] = field(default_factory=list)
    frames: dict[int, int] = field(default_factory=dict)  # the request that opened each one's WebSocket
    is_steady: bool = False  # the times are monotonic

    def request_of(self, seq: int) -> int:
        """For an event that began an exchange."""
        return self.frames.get(seq, seq)

    @property
    def first_us(self) -> int | None:
        """The time of the first request."""
        return self.requests[0].at_us if self.requests else None

    @property
    def last_sent_us(self) -> int:
        """The last time that the harness said anything to the model."""
        return self.times[max(self.sent)] if self.sent else 0


def _unknown_start() -> events.Start:
    return events.Start(workspace="/nonexistent", home="/nonexistent", proxy_port=None, configured={})


@dataclass
class Trace:
    """One run."""

    start: events.Start = field(default_factory=_unknown_start)
    model: ModelClock = field(default_factory=ModelClock)
    sees_outside: bool = True  # false for format 1, which also lacks permissions, signals and settings
    programs: list[Program] = field(default_factory=list)  # parents before children
    attempts: list[Program] = field(default_factory=list)  # those that could not be started
    effects: list[Effect] = field(default_factory=list)
    proxy_connections: list[Deed] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    settings: dict[str, list[SettingsChange]] = field(default_factory=dict)  # for each file that was watched
    changes: dict[str, Change] = field(default_factory=dict)
    versions: dict[str, list[Version]] = field(default_factory=dict)  # the earliest first
    texts: dict[str | None, str] = field(default_factory=dict)  # by digest
    tracked: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)
    tree: events.Tree | None = None
    unchanged: set[str] = field(default_factory=set)  # outside the workspace, and only opened for writing
    vanished: set[str] = field(default_factory=set)  # folders outside it that were moved, and then removed
    links: dict[str, str] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    ended: bool = False
    scanned_whole: bool = False

    @property
    def is_whole(self) -> bool:
        """Only then does it follow, from something's absence, that it did not happen."""
        return self.ended and not self.gaps

    @property
    def workspace(self) -> str:
        """The folder in which the run started."""
        return self.start.workspace

    def is_inside(self, path: str) -> bool:
        """Whether a path is in the workspace."""
        return is_under(path, self.workspace)

    def shown(self, path: str) -> str:
        """Relative, if it is in the workspace."""
        return path.removeprefix(posixpath.join(self.workspace, ""))

    def resolved(self, path: str, cwd: str | None = None) -> str:
        """A path that a call or a command names, as the trace spells it."""
        if path == "~" or path.startswith("~/"):
            path = self.start.home + path[1:]
        path = posixpath.normpath(posixpath.join(cwd or self.workspace, path))
        link = next((folder for folder in (path, *folders_above(path)) if folder in self.links), None)
        return self.links[link] + path[len(link) :] if link else path


def is_under(path: str, folder: str) -> bool:
    """Whether a path is somewhere in a folder."""
    return path.startswith(folder.rstrip("/") + "/")


def folders_above(path: str) -> Iterator[str]:
    """The nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path
