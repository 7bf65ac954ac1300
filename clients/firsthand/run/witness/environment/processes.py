"""Follows tasks through forks and execs, to say which program did each thing, and in which folder.

A program is what a process runs between one exec and the next. A fork that never execs, such as a
subshell, still counts as the program that forked it.
"""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from firsthand.run.witness.environment.strace import EXECS, FORKS, OPENS, Call, End, texts

_TRANSLATED = re.compile(rb"\d+ /\* (\d+) in strace's PID NS")
_PORT = re.compile(rb"sin6?_port=htons\((\d+)\)")
_SOCKET_FILE = re.compile(rb'sun_path=("(?:[^"\\]|\\.)+")')  # an abstract name has @ before its quote
_WRITING = re.compile(rb"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC")
_THROUGH_PROC = re.compile(r"/+(?:proc/+(?:self|thread-self|\d+)|dev)/+(exe|cwd|root|fd/+\d+)(?![^/])")


@dataclass(frozen=True, slots=True)
class Started:
    time_us: int
    id: int
    parent: int | None  # the program that forked this process, or that it ran before
    process: int
    argv: list[str]
    executable: str
    cwd: str
    error: str | None = None  # set if the process tried to run it, and ended without ever succeeding


@dataclass(frozen=True, slots=True)
class Exited:
    time_us: int
    program: int
    status: int


@dataclass(frozen=True, slots=True)
class Touched:
    time_us: int
    program: int
    action: str  # replace, append, update, delete or rename
    path: str
    source: str | None = None  # of a rename
    linked: str | None = None  # if this makes a link, what it leads to


@dataclass(frozen=True, slots=True)
class Connected:
    time_us: int
    program: int
    port: int


@dataclass(frozen=True, slots=True)
class Bound:
    path: str  # of a Unix socket


@dataclass(frozen=True, slots=True)
class Reached:
    time_us: int
    program: int
    path: str  # of a Unix socket


@dataclass(frozen=True, slots=True)
class Blinded:
    reason: str


Fact = Started | Exited | Touched | Connected | Bound | Reached | Blinded
_UNREADABLE = Blinded("a process ran a program or changed a file whose path the tracer could not read")


@dataclass(slots=True)
class _Task:
    """A process. Its threads share the object."""

    leader: int
    number: int  # unlike a process id, never used twice
    cwd: str
    program: int | None = None  # None above the harness
    executable: str = ""
    nested: bool = False  # its process ids are not strace's
    has_exec: bool = False
    is_starter: bool = False
    failed_exec: Started | None = None
    opened: dict[str, str] = field(default_factory=dict)  # folders and written files, as "fd/N"

    def path(self, named: str) -> str | None:
        """None if it leads through a descriptor that was not seen being opened."""
        path = os.path.join(self.cwd, named)
        if (link := _THROUGH_PROC.match(path)) is None:
            return path
        known = {"exe": self.executable, "cwd": self.cwd, "root": "/", **self.opened}.get(link[1])
        return known.rstrip("/") + path[link.end() :] if known else None


class Processes:
    def __init__(self, cwd: str, starter: Sequence[str]) -> None:
        """`starter` begins the command line of the harness's parent. What comes before is Firsthand's."""
        self._cwd, self._starter = cwd, list(starter)
        self._tasks: dict[int, _Task] = {}
        self._waiting: dict[int, list[Call | End]] = {}  # a child can speak before its parent's fork returns
        self._programs, self._numbers = itertools.count(1), itertools.count()
        self._first: int | None = None
        self.finished = False  # the outermost process was seen to end, so the trace is whole

    def follow(self, line: Call | End) -> Iterator[Fact]:
        if self._first is None or (self.finished and not self._tasks):  # a start that failed is tried again
            self._first, self.finished = line.task, False
            self._tasks[line.task] = _Task(line.task, next(self._numbers), self._cwd)
        task = self._tasks.get(line.task)
        if task is None:
            self._waiting.setdefault(line.task, []).append(line)
        elif isinstance(line, End):
            yield from self._end(task, line)
        elif line.name in FORKS:
            yield from self._fork(task, line)
        elif line.name in EXECS:
            yield from self._exec(task, line)
        elif line.name in ("chdir", "fchdir"):
            if line.succeeded:
                named = line.texts() or [f"/proc/self/fd/{os.fsdecode(line.arguments)}"]
                task.cwd = os.path.realpath(task.path(named[0]) or "/")
        elif task.program is not None:
            yield from _effects(task.program, task, line)

    def strays(self) -> Iterator[Fact]:
        """Says so if some process acted whose parent was never learnt."""
        lines = itertools.chain.from_iterable(self._waiting.values())
        if any(isinstance(line, Call) and line.name in EXECS and line.succeeded for line in lines):
            yield Blinded("a process ran whose parent the tracer did not report")

    def _fork(self, parent: _Task, call: Call) -> Iterator[Fact]:
        if call.result.startswith((b"-1", b"? E")):
            return
        if translated := _TRANSLATED.match(call.result):
            child: int | None = int(translated[1])
            parent.nested = True
        elif call.succeeded and not parent.nested:
            child = int(call.result.split()[0])
        else:  # the child was gone before strace could look it up, or the parent was killed in the call
            later = [task for task, lines in self._waiting.items() if lines[0].time_us >= call.time_us]
            ended = [task for task in later if isinstance(self._waiting[task][-1], End)]
            child = min(ended or later, default=None)
        if child is None:
            return
        if b"CLONE_THREAD" in call.arguments:
            self._tasks[child] = parent
        else:
            self._tasks[child] = _Task(
                *(child, next(self._numbers), parent.cwd, parent.program, parent.executable),
                nested=parent.nested or b"CLONE_NEWPID" in call.arguments,
                is_starter=parent.is_starter,
                opened=dict(parent.opened),
            )
        for line in self._waiting.pop(child, ()):
            yield from self.follow(line)

    def _exec(self, task: _Task, call: Call) -> Iterator[Fact]:
        if not (named := call.paths()):
            if call.succeeded:
                yield _UNREADABLE
            return
        path, argv = task.path(named[0]), texts(call.arguments[call.arguments.find(b'"') :])[1:]
        if task.program is None and not task.is_starter:
            task.is_starter = call.succeeded and argv[: len(self._starter)] == self._starter
        elif call.succeeded:
            program, executable = next(self._programs), os.path.realpath(path) if path else ""
            yield Started(call.time_us, program, task.program, task.number, argv, executable, task.cwd)
            task.program, task.executable, task.has_exec, task.failed_exec = program, executable, True, None
        elif call.result.startswith(b"-1"):
            error = call.result.split()[1].decode()
            task.failed_exec = Started(
                call.time_us, 0, task.program, task.number, argv, path or "", task.cwd, error
            )

    def _end(self, task: _Task, end: End) -> Iterator[Fact]:
        del self._tasks[end.task]
        self.finished |= end.task == self._first
        if end.task != task.leader:
            return
        if task.failed_exec:
            yield task.failed_exec
        if task.has_exec and task.program is not None:
            yield Exited(end.time_us, task.program, end.status)


def _effects(program: int, task: _Task, call: Call) -> Iterator[Fact]:
    if call.name in ("bind", "connect"):
        yield from _addressed(program, task, call)
    elif not call.succeeded:
        return
    elif call.name == "seccomp":
        if b"NEW_LISTENER" in call.arguments:
            yield Blinded(
                "a process took over system calls with a seccomp listener, which outranks the tracer"
            )
    elif call.name in OPENS:
        yield from _opened(program, task, call)
    else:
        yield from _renamed_or_removed(program, task, call)


def _addressed(program: int, task: _Task, call: Call) -> Iterator[Fact]:
    if named := _SOCKET_FILE.search(call.arguments):
        if call.succeeded:
            name = texts(named[1])[0]
            path = task.path(name) or name
            yield Bound(_entry(path)) if call.name == "bind" else Reached(call.time_us, program, path)
    elif call.name == "connect" and (port := _PORT.search(call.flags())):
        yield Connected(call.time_us, program, int(port[1]))  # without blocking, it never succeeds at once


def _opened(program: int, task: _Task, call: Call) -> Iterator[Fact]:
    flags = b"O_CREAT|O_TRUNC" if call.name == "creat" else call.flags()
    # The kernel's own name for the file is best, but a process can keep its descriptors private.
    named = (os.path.realpath(path) for path in map(task.path, call.paths()) if path)
    path = next(itertools.chain(texts(call.result), named), "").removesuffix(" (deleted)")
    task.opened[f"fd/{call.result.partition(b'<')[0].decode()}"] = path
    if _WRITING.search(flags) and b"O_TMPFILE" not in flags:
        fresh = b"O_TRUNC" in flags or b"O_EXCL" in flags
        action = "replace" if fresh else "append" if b"O_APPEND" in flags else "update"
        yield Touched(call.time_us, program, action, path) if path else _UNREADABLE


def _renamed_or_removed(program: int, task: _Task, call: Call) -> Iterator[Fact]:
    named = call.paths()[1:] if call.name.startswith("symlink") else call.paths()
    paths = [_entry(path) for path in map(task.path, named) if path]
    if b"AT_REMOVEDIR" in call.flags():
        return
    if not paths or len(paths) < len(named):
        yield _UNREADABLE
        return
    if call.name.startswith("rename"):
        yield Touched(call.time_us, program, "rename", paths[-1], paths[0])
    elif call.name.startswith("unlink"):
        yield Touched(call.time_us, program, "delete", paths[0])
    elif call.name.startswith("truncate"):
        yield Touched(call.time_us, program, "update", os.path.realpath(paths[0]))
    elif call.name.startswith("link"):  # the file can now be written under its other name
        yield Touched(call.time_us, program, "replace", paths[-1], linked=paths[0])
        yield Touched(call.time_us, program, "update", paths[0])
    else:
        target = os.path.normpath(os.path.join(os.path.dirname(paths[-1]), call.texts()[0]))
        yield Touched(call.time_us, program, "replace", paths[-1], linked=target)


def _entry(path: str) -> str:
    """Resolves links in the folders of a path. A link at its end is itself what is renamed or removed."""
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.join(os.path.realpath(folder), name)
