"""The environment witness's events, as a tree of programs and what they did to files."""

import json
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from firsthand_proto.events import END, GAP, Event
from firsthand_reconciler.result import Gap
from firsthand_reconciler.units import EventRef

FORMAT = 1
MASK = "\0"  # stands where the witness removed a secret
FOREVER = 1 << 62

_UNREADABLE = "environment_unreadable"
_SHELL = re.compile(r"(ba|da|z|k|a|mk)?sh")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def program_name(path: str) -> str:
    """The name by which two spellings of one program compare equal."""
    name = posixpath.basename(path).lstrip("-")  # a login shell's name starts with a dash
    return "python" if _PYTHON.fullmatch(name) else name


@dataclass(eq=False)
class Program:
    """What a process ran between one exec and the next. Built up while the chain is read."""

    event: EventRef
    time_us: int
    parent: "Program | None"
    process: int
    argv: tuple[str, ...]
    executable: str
    cwd: str
    sha256: str | None = None
    interpreter: str = ""  # from a script's #! line
    error: str | None = None  # why it could not be started
    status: int | None = None  # its process's exit code, or minus a signal
    ended_us: int = FOREVER
    connected_us: int | None = None  # to the proxy
    called_model: bool = False  # see `Trace.mark_callers`
    wrote_record: bool = False
    children: list["Program"] = field(default_factory=list, repr=False)

    @cached_property
    def name(self) -> str:
        return program_name(self.argv[0] if self.argv else self.executable)

    @cached_property
    def is_shell(self) -> bool:
        return bool(_SHELL.fullmatch(program_name(self.interpreter or self.executable))) or (
            program_name(self.executable) == "busybox" and bool(_SHELL.fullmatch(self.name))
        )

    @cached_property
    def _operand(self) -> tuple[bool, str | None]:
        """Whether a shell was given -c, and its first argument that is no option."""
        inline, words = False, iter(self.argv[1:])
        for word in words:
            if not word.startswith(("-", "+")) or (inline and re.search(r"\s", word)):
                return inline, word
            if word in ("--rcfile", "--init-file") or re.fullmatch(r"[-+][a-z]*[oO]", word):
                next(words, None)
            inline |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
        return inline, None

    @property
    def inline_script(self) -> str | None:
        """The text that a shell was given with -c."""
        return self._operand[1] if self.is_shell and not self.interpreter and self._operand[0] else None

    @property
    def script_file(self) -> str | None:
        if self.interpreter:
            return self.executable
        return self._operand[1] if self.is_shell and not self._operand[0] else None

    @property
    def replaces_parent(self) -> bool:
        return self.parent is not None and self.parent.process == self.process

    @property
    def ending(self) -> str:
        if self.status is None:
            return "was not seen to end"
        return f"exited with {self.status}" if self.status >= 0 else f"was killed by signal {-self.status}"

    def ancestors(self) -> Iterator["Program"]:
        program = self.parent
        while program:
            yield program
            program = program.parent

    def family(self) -> Iterator["Program"]:
        """Itself and all that it started."""
        pending = [self]
        while pending:
            program = pending.pop()
            yield program
            pending += reversed(program.children)


def with_ancestors(programs: Iterable[Program]) -> set[Program]:
    found: set[Program] = set()
    for program in programs:
        if program not in found:
            found |= {program, *program.ancestors()}
    return found


@dataclass(frozen=True, eq=False)
class FileEvent:
    event: EventRef
    time_us: int
    program: Program
    action: str  # write, rename or delete
    path: str  # relative to the workspace; absolute for the end of a rename that lies outside
    source: str | None = None
    mode: str | None = None
    sha256: str | None = None
    changed_us: int = 0
    is_record: bool = False


@dataclass(frozen=True)
class Connection:
    """From inside the sandbox, to a Unix socket that no traced process had made."""

    event: EventRef
    time_us: int
    program: Program
    path: str


@dataclass(frozen=True)
class Change:
    """How a file differs between the start of the run and its end."""

    event: EventRef
    time_us: int
    path: str
    change: str  # added, modified, deleted, touched (the same content again) or written (the old is unknown)
    before: str | None
    after: str | None
    diff: str | None
    record: bool


@dataclass
class Trace:
    workspace: str = ""
    home: str = ""
    proxy_port: int = 0
    configured: dict[str, list[str]] = field(default_factory=dict)
    programs: list[Program] = field(default_factory=list)  # parents before children
    by_id: dict[int, Program] = field(default_factory=dict)
    attempts: list[Program] = field(default_factory=list)  # those that could not be started
    files: list[FileEvent] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    changes: dict[str, Change] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    ended: bool = False
    scanned_whole: bool = False

    @property
    def is_whole(self) -> bool:
        """Only then does it follow, from something's absence, that it did not happen."""
        return self.ended and not self.gaps

    def mark_callers(self, requests_us: Sequence[int]) -> None:
        """Connecting to the proxy is not enough, since every download in a sandbox goes through it too."""
        for program in self.programs:
            if program.connected_us is None or program.name.startswith("git"):
                continue
            at = bisect_left(requests_us, program.connected_us)
            asked = at < len(requests_us) and requests_us[at] <= program.ended_us
            program.called_model = asked or any(f":{self.proxy_port}/" in word for word in program.argv)

    def relative(self, path: str, cwd: str | None = None) -> str:
        """A path as file events spell it."""
        whole = posixpath.normpath(posixpath.join(cwd or self.workspace, path))
        path = whole.removeprefix(posixpath.join(self.workspace, ""))
        for link, target in self.links.items():
            if path == link or path.startswith(link + "/"):
                return target + path[len(link) :]
        return path


def read_trace(events: Iterable[Event]) -> Trace:
    trace = Trace()
    for event in events:
        extend(trace, event)
    trace.files.sort(key=lambda file: file.time_us)
    return trace


def extend(trace: Trace, event: Event) -> None:
    try:
        _read_event(trace, trace.by_id, event)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        if not any(gap.kind == _UNREADABLE for gap in trace.gaps):
            message = (
                "Some of the environment witness's events are erased, damaged or from a newer Firsthand."
            )
            trace.gaps.append(Gap(_UNREADABLE, message, EventRef(event.writer, event.seq)))


def _read_event(trace: Trace, programs: dict[int, Program], event: Event) -> None:
    fields, at = json.loads(event.payload or b""), EventRef(event.writer, event.seq)
    if fields.get("v", FORMAT) not in (1, 2):
        raise ValueError("a newer format")
    match event.kind:
        case "env.start":
            trace.workspace, trace.home = _text(fields["workspace"]), _text(fields["home"])
            trace.configured = {name: list(map(_text, found)) for name, found in fields["configured"].items()}
            trace.proxy_port = int(fields["proxy_port"] or 0)
        case "env.exec":
            program = programs[fields["id"]] = _program(at, fields, programs)
            trace.programs.append(program)
            if program.parent:
                program.parent.children.append(program)
        case "env.exec_failed":
            trace.attempts.append(_program(at, fields, programs))
        case "env.exit":
            _end(programs[fields["program"]], fields)
        case "env.proxy":
            programs[fields["program"]].connected_us = programs[fields["program"]].connected_us or int(
                fields["time_us"]
            )
        case "env.socket":
            program = programs[fields["program"]]
            trace.connections.append(Connection(at, int(fields["time_us"]), program, _text(fields["path"])))
        case "env.record":
            programs[fields["program"]].wrote_record = True
        case "env.write" | "env.rename" | "env.delete":
            trace.files.append(_file(at, event.kind, fields, programs[fields["program"]]))
        case "env.changes":
            trace.changes |= {entry["path"]: _change(at, event.time_us, entry) for entry in fields["changes"]}
        case "env.chmod" | "env.outside" | "env.connect" | "env.signal" | "env.settings" | "env.git":
            pass
        case kind if kind == GAP:
            message = f"The environment witness missed something: {fields.get('reason')}."
            trace.gaps.append(Gap("environment_gap", message, at))
        case kind if kind == END:
            trace.ended, trace.scanned_whole = True, bool(fields.get("scanned_whole"))
            trace.links = {link: _text(target) for link, target in fields.get("links", {}).items()}
        case _:
            raise ValueError("an unknown kind")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not text")
    return value


def _optional(value: object) -> str | None:
    return None if value is None else _text(value)


def _program(at: EventRef, fields: dict[str, Any], programs: dict[int, Program]) -> Program:
    return Program(
        at,
        int(fields["time_us"]),
        None if fields["parent"] is None else programs[fields["parent"]],
        int(fields["process"]),
        tuple(map(_text, fields["argv"])),
        _text(fields["executable"]),
        _text(fields["cwd"]),
        _optional(fields.get("sha256")),
        _text(fields.get("interpreter", "")),
        _optional(fields.get("error")),
    )


def _end(program: Program, fields: dict[str, Any]) -> None:
    status = -int(fields["signal"]) if "signal" in fields else int(fields["exit_code"])
    for earlier in (program, *program.ancestors()):
        if earlier.process != program.process:
            break
        earlier.status, earlier.ended_us = status, int(fields["time_us"])


def _file(at: EventRef, kind: str, fields: dict[str, Any], program: Program) -> FileEvent:
    return FileEvent(
        at,
        int(fields["time_us"]),
        program,
        kind.removeprefix("env."),
        _text(fields["path"]),
        _optional(fields.get("source")),
        _optional(fields.get("mode")),
        _optional(fields.get("sha256")),
        changed_us=int(fields.get("changed_us", 0)),
        is_record=bool(fields.get("record")),
    )


def _change(at: EventRef, time_us: int, entry: dict[str, Any]) -> Change:
    before, after, diff = (_optional(entry.get(name)) for name in ("before", "after", "diff"))
    return Change(
        at,
        time_us,
        _text(entry["path"]),
        _text(entry["change"]),
        before,
        after,
        diff,
        bool(entry.get("record")),
    )
