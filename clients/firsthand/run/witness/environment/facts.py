"""What the tracer's lines mean. Times are by the monotonic clock."""

from dataclasses import dataclass

from firsthand_proto.environment import Action


@dataclass(frozen=True, slots=True)
class Started:
    """A program started, or could not be started."""

    clock_us: int
    id: int
    parent: int | None  # the program that forked this process, or that it ran before
    process: int
    argv: list[str]
    executable: str
    cwd: str
    variables: dict[str, str]  # those that change what runs
    error: str | None = None  # set if the process tried to run it, and ended without ever succeeding
    pid: int = 0


@dataclass(frozen=True, slots=True)
class Exited:
    """A program's process ended."""

    clock_us: int
    program: int
    status: int  # an exit code, or minus a signal


@dataclass(frozen=True, slots=True)
class Touched:
    """A program changed a file, or opened it so that it could."""

    clock_us: int
    program: int
    action: Action
    path: str
    source: str | None = None  # of a rename
    linked: str | None = None  # if this makes a link, what it leads to
    permissions: int | None = None  # of a chmod
    is_new: bool = False  # the call would have failed if the file had been there


@dataclass(frozen=True, slots=True)
class Connected:
    """A program connected to an internet address, or began to."""

    clock_us: int
    program: int
    address: str
    port: int


@dataclass(frozen=True, slots=True)
class Bound:
    """A Unix socket was made."""

    clock_us: int
    program: int
    path: str


@dataclass(frozen=True, slots=True)
class Reached:
    """A program connected to a Unix socket."""

    clock_us: int
    program: int
    path: str


@dataclass(frozen=True, slots=True)
class Signalled:
    """A program sent a signal to another."""

    clock_us: int
    program: int
    target: int
    signal: str


@dataclass(frozen=True, slots=True)
class Blinded:
    """Something happened that the tracer could not follow."""

    reason: str


Fact = Started | Exited | Touched | Connected | Bound | Reached | Signalled | Blinded
UNREADABLE = Blinded("a process ran a program or changed a file whose path the tracer could not read")
