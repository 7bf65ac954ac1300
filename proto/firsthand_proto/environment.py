"""The environment witness's events. Format 1 lacks the fields and kinds that are marked as from format 2.

A *program* is what a process runs between one exec and the next. A path in the workspace is relative to it,
and any other path is absolute. `time_us` is the wall clock, and `clock_us` the machine's monotonic clock.
"""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from msgspec import Struct, convert, field, to_builtins

from firsthand_proto.errors import FormatError
from firsthand_proto.events import END, GAP
from firsthand_proto.payloads import from_json

FORMAT = 2
MASK = "\0"  # stands for a secret. No argument can hold NUL, so a program cannot pass its text off as masked.
UNKNOWN_LINE = "-" * 8  # in the place of the digest of a line that holds a secret

Action = Literal["replace", "append", "update", "delete", "rename", "chmod"]
# "touched" is the same content again. With "written" the old state is unknown.
ChangeKind = Literal["added", "modified", "deleted", "touched", "written"]


class Payload(Struct, kw_only=True, omit_defaults=True):
    """The base of every event's fields."""


class Repository(Payload, kw_only=True):
    """The git repository that the workspace is in, as it was before the run. All are absolute paths."""

    top: str
    stores: list[str]  # its .git folder, and for a linked worktree the main one too
    hooks: str
    commits: list[str] = field(default_factory=list)  # HEAD and its oldest ancestor, which other clones share
    is_shallow: bool = False


class Start(Payload, kw_only=True):
    """What was known before the harness started."""

    workspace: str
    home: str
    proxy_port: int | None
    configured: dict[str, list[str]]  # by harness: the commands that the user's settings tell it to run
    # From format 2:
    servers: list[str] = field(default_factory=list)  # those of the commands that start a server
    settings: list[str] = field(default_factory=list)  # the files that are compared key by key
    variables: dict[str, str] = field(default_factory=dict)  # those that say where state and caches are
    links: dict[str, str] = field(default_factory=dict)  # where such places really are
    state: list[str] = field(default_factory=list)  # the harness's own folders, as worked out for its launch
    declared: list[str] = field(default_factory=list)  # from --state
    outputs: list[str] = field(
        default_factory=list
    )  # the files that the user sent standard output and error to
    repository: Repository | None = None
    on_terminal: bool | None = None  # a user could type
    configured_variables: list[str] = field(default_factory=list)  # the names that the user's settings set


class Timed(Payload, kw_only=True):
    """Something that happened at one moment."""

    time_us: int
    clock_us: int | None = None  # from format 2


class Diverted(Payload, kw_only=True):
    """A program's name used to lead to another file."""

    by: int  # the first program for which it no longer did
    usual: str


class Exec(Timed, kw_only=True):
    """A program started."""

    id: int
    parent: int | None
    process: int
    argv: list[str]
    executable: str
    cwd: str
    sha256: str | None
    interpreter: str = ""  # from a script's #! line
    # From format 2. Of the variables that change what runs, those that differ from its parent's.
    # A digest can be compared only within the run, and None stands for a variable that was removed.
    variables: dict[str, str | None] = field(default_factory=dict)
    diverted: Diverted | None = None
    pid: int = 0  # as the tracer knew the process; `env.output` refers to it


class ExecFailed(Timed, kw_only=True):
    """A process tried to start a program, and ended without ever succeeding."""

    parent: int | None
    process: int
    argv: list[str]
    executable: str
    cwd: str
    error: str


class Deed(Timed, kw_only=True):
    """Something that a program did."""

    program: int


class Exit(Deed, kw_only=True):
    """Its process ended, with a code or by a signal."""

    exit_code: int = -1
    signal: int = 0


class FileDeed(Deed, kw_only=True):
    """It changed a file in the workspace. The content is unknown if the file changed again too soon."""

    path: str
    record: bool = False
    sha256: str | None = None
    size: int | None = None
    changed_us: int = 0
    permissions: int | None = None  # from format 2


class Write(FileDeed, kw_only=True):
    """It opened the file for writing, or made it as a link."""

    mode: Literal["replace", "append", "update"]
    link: str | None = None  # from format 2


class Rename(FileDeed, kw_only=True):
    """One of the two paths may be outside the workspace."""

    source: str


class Delete(FileDeed, kw_only=True):
    """It removed the file."""


class Chmod(FileDeed, kw_only=True):
    """It set the permissions of a file or folder. From format 2."""


class OutsideDeed(Deed, kw_only=True):
    """It changed a file outside the workspace."""

    action: Action
    path: str
    source: str | None = None
    link: str | None = None
    permissions: int | None = None
    existed: bool | None = None  # whether the path was there before the run, if that is known
    record: bool = False


class Outside(Payload, kw_only=True):
    """Many changes in one event, since an installer makes thousands. From format 2."""

    deeds: list[OutsideDeed]


class Proxy(Deed, kw_only=True):
    """It connected to the proxy. Format 1 has only each program's first connection."""


class Record(Deed, kw_only=True):
    """It wrote the record for the first time."""


class Socket(Deed, kw_only=True):
    """From inside the sandbox, it connected to a Unix socket that no traced process had made."""

    path: str


class Connect(Deed, kw_only=True):
    """It connected to an address other than the proxy's for the first time. From format 2."""

    address: str
    port: int


class Signal(Deed, kw_only=True):
    """It sent a signal to another program's process, or to the group that it leads. From format 2."""

    target: int
    signal: str


class SettingsChanged(Timed, kw_only=True):
    """How a settings file differs after the writes since `since_us`, by the monotonic clock. From format 2."""

    path: str
    since_us: int
    keys: list[str] | None  # None if the file could not be read, before or after
    lost: list[str] = field(default_factory=list)  # those of the keys that had a value before


class Version(Payload, kw_only=True):
    """What a file in the workspace held, at least between two monotonic times. From format 2."""

    path: str
    since_us: int
    until_us: int
    exists: bool = True
    sha256: str | None = None
    diff: str | None = None  # from the version before
    lines: str | None = None  # see `line_digests`
    seed: str = ""
    text: str | None = None  # given once for each digest, with secrets masked
    before: str | None = None  # the digest of the version before; empty if there was no file
    foreign: bool | None = None  # a process outside the run wrote it since then; None if that was not watched


class Change(Payload, kw_only=True):
    """How a file differs between the start of the run and its end."""

    path: str
    change: ChangeKind
    before: str | None
    after: str | None
    diff: str | None = None
    # From format 2:
    permissions_before: int | None = None
    permissions_after: int | None = None
    record: bool = False  # its content is that of a harness's record
    foreign: bool | None = None  # as for a version, over the whole run


class Changes(Payload, kw_only=True):
    """A part of the workspace's diff."""

    changes: list[Change]


class Git(Payload, kw_only=True):
    """Of the paths that were touched, those that git tracked before the run or ignores. From format 2."""

    tracked: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


class Sighting(Payload, kw_only=True):
    """What a path held at each look between two monotonic times. With no `mode`, no file was there."""

    since_us: int  # by the file's own time of change
    seen_us: int  # the first look, or 0 for what was so before the run
    until_us: int  # the last look
    mode: str | None = None  # as git writes it
    blob: str | None = None  # git's id for the content of a small file
    sha256: str | None = None


class TreeFile(Payload, kw_only=True):
    """A file that was not, for the whole run, as the starting commit has it."""

    sightings: list[Sighting]
    own: bool = False  # an untracked record, log or cache


class Tree(Payload, kw_only=True):
    """The repository's files that git does not ignore. Paths are relative to its top. From format 2."""

    started_on: str  # the id of HEAD's tree before the run, or empty if there was no commit
    rest: str  # the `listing_digest` of all that are not in `files`; empty if there were too many to read
    files: dict[str, TreeFile] = field(default_factory=dict)


class Gap(Payload, kw_only=True):
    """The witness missed something."""

    reason: str


class End(Payload, kw_only=True):
    """The trace is over."""

    scanned_whole: bool = False
    links: dict[str, str] = field(default_factory=dict)
    # From format 2, both outside the workspace:
    unchanged: list[str] = field(default_factory=list)  # opened for writing, and left as they were
    vanished: list[str] = field(default_factory=list)  # where something was moved, and nothing is now


KINDS: Mapping[str, type[Payload]] = {
    "env.start": Start,
    "env.exec": Exec,
    "env.exec_failed": ExecFailed,
    "env.exit": Exit,
    "env.write": Write,
    "env.rename": Rename,
    "env.delete": Delete,
    "env.chmod": Chmod,
    "env.outside": Outside,
    "env.proxy": Proxy,
    "env.record": Record,
    "env.socket": Socket,
    "env.connect": Connect,
    "env.signal": Signal,
    "env.settings": SettingsChanged,
    "env.version": Version,
    "env.changes": Changes,
    "env.git": Git,
    "env.tree": Tree,
    GAP: Gap,
    END: End,
}
_KIND_OF = {shape: kind for kind, shape in KINDS.items()}


def line_digest(line: str, seed: str) -> str:
    """White space at the end of a line does not count, and a tab counts as the spaces that it stands for."""
    if MASK in line:
        return UNKNOWN_LINE
    plain = line.removeprefix("\ufeff").rstrip().expandtabs()
    return sha256(f"{seed}{plain}".encode(errors="replace")).hexdigest()[: len(UNKNOWN_LINE)]


def line_digests(text: str, seed: str) -> str:
    """One for each line, with nothing between them."""
    return "".join(line_digest(line, seed) for line in text.removesuffix("\n").split("\n")) if text else ""


def listing_digest(files: Mapping[str, tuple[str, str]]) -> str:
    """One digest for many files, each with git's mode and id."""
    lines = (f"{mode} {blob} {path}\0" for path, (mode, blob) in sorted(files.items()))
    return sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def encode(payload: Payload) -> tuple[str, bytes]:
    """The event's kind, and its payload in ASCII, so that a file name that is not UTF-8 survives."""
    fields = {"v": FORMAT, **to_builtins(payload)}
    return _KIND_OF[type(payload)], json.dumps(fields, separators=(",", ":")).encode()


def decode(kind: str, data: bytes) -> tuple[int, Payload]:
    """The event's format and its fields."""
    fields = from_json(data)
    version = fields.get("v", FORMAT)
    if kind not in KINDS or version not in range(1, FORMAT + 1):
        raise FormatError(f"the event {kind[:80]!r} is from a newer Firsthand")
    try:
        return version, convert(fields, KINDS[kind])
    except ValueError as error:
        raise FormatError(f"the event {kind} is damaged: {error}") from error
