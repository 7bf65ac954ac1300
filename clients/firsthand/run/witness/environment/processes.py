"""Follows tasks through forks and execs, to say which program did each thing, and in which folder.

A program is what a process runs between one exec and the next. A fork that never execs, such as a
subshell, still counts as the program that forked it.
"""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from firsthand.run.witness.environment.effects import View, effects
from firsthand.run.witness.environment.facts import UNREADABLE, Blinded, Exited, Fact, Signalled, Started
from firsthand.run.witness.environment.strace import EXECS, FORKS, KILLS, Call, End, texts
from firsthand.run.witness.environment.variables import STEERING

_TRANSLATED = re.compile(rb"\d+ /\* (\d+) in strace's PID NS")
_STEERING = re.compile(f'"({STEERING.pattern})='.encode())
_KILL = re.compile(rb"-?(\d+)(?: /\* (\d+) in strace's PID NS \*/)?,.* (SIG(?!URG|WINCH|CONT|CHLD)\w+)$")


@dataclass(slots=True)
class _Task:
    """A process. Its threads share the object."""

    leader: int
    number: int  # unlike a process id, never used twice
    view: View
    program: int | None = None  # None above the harness
    nested: bool = False  # its process ids are not strace's
    has_exec: bool = False
    is_starter: bool = False
    failed_exec: Started | None = None


class Processes:
    """The tree of processes, built from the tracer's lines in their order."""

    def __init__(self, cwd: str, starter: Sequence[str]) -> None:
        """`starter` begins the command line of the harness's parent. What comes before is Firsthand's."""
        self._cwd, self._starter = cwd, list(starter)
        self._tasks: dict[int, _Task] = {}
        self._waiting: dict[int, list[Call | End]] = {}  # a child can speak before its parent's fork returns
        self._programs, self._numbers = itertools.count(1), itertools.count()
        self._last_programs: dict[
            int, int | None
        ] = {}  # by process id; a target may end before its signal's line
        self._first: int | None = None
        self.finished = False  # the outermost process was seen to end, so the trace is whole

    def follow(self, line: Call | End) -> Iterator[Fact]:
        """What a line says, and what earlier lines say that had to wait for it."""
        if self._first is None or (self.finished and not self._tasks):  # a start that failed is tried again
            self._first, self.finished = line.task, False
            self._tasks[line.task] = _Task(line.task, next(self._numbers), View(self._cwd))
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
            _change_folder(task.view, line)
        elif task.program is not None and line.name in KILLS:
            yield from self._kill(task.program, task, line)
        elif task.program is not None:
            yield from effects(task.program, task.view, line)

    def folders(self) -> set[str]:
        """Those that the run's living processes are in."""
        return {self._cwd, *(task.view.cwd for task in self._tasks.values() if task.program is not None)}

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
            later = [task for task, lines in self._waiting.items() if lines[0].clock_us >= call.clock_us]
            ended = [task for task in later if isinstance(self._waiting[task][-1], End)]
            child = min(ended or later, default=None)
        if child is None:
            return
        self._last_programs[child] = parent.program
        if b"CLONE_THREAD" in call.arguments:
            self._tasks[child] = parent
        else:
            view = replace(parent.view, opened=dict(parent.view.opened))
            nested = parent.nested or b"CLONE_NEWPID" in call.arguments
            self._tasks[child] = _Task(
                child, next(self._numbers), view, parent.program, nested, is_starter=parent.is_starter
            )
        for line in self._waiting.pop(child, ()):
            yield from self.follow(line)

    def _exec(self, task: _Task, call: Call) -> Iterator[Fact]:
        call, environment = call.without_environment()
        if not (named := call.paths()):
            if call.succeeded:
                yield UNREADABLE
            return
        view = task.view
        path, argv = view.path(named[0]), texts(call.arguments[call.arguments.find(b'"') :])[1:]
        if task.program is None and not task.is_starter:
            task.is_starter = call.succeeded and argv[: len(self._starter)] == self._starter
        elif call.succeeded:
            program, view.executable = next(self._programs), os.path.realpath(path) if path else ""
            variables = _steering(environment)
            yield Started(
                call.clock_us,
                program,
                task.program,
                task.number,
                argv,
                view.executable,
                view.cwd,
                variables,
                pid=task.leader,
            )
            task.program, task.has_exec, task.failed_exec = program, True, None
            self._last_programs[task.leader] = program
        elif call.result.startswith(b"-1"):
            error = call.result.split()[1].decode()
            task.failed_exec = Started(
                call.clock_us, 0, task.program, task.number, argv, path or "", view.cwd, {}, error
            )

    def _kill(self, program: int, task: _Task, call: Call) -> Iterator[Fact]:
        sent = _KILL.match(call.arguments)
        if sent is None or not call.succeeded or (task.nested and not sent[2]):
            return
        target = self._last_programs.get(int(sent[2] or sent[1]))
        if target is not None and target != program:
            yield Signalled(call.clock_us, program, target, sent[3].decode())

    def _end(self, task: _Task, end: End) -> Iterator[Fact]:
        del self._tasks[end.task]
        self.finished |= end.task == self._first
        if end.task != task.leader:
            return
        if task.failed_exec:
            yield task.failed_exec
        if task.has_exec and task.program is not None:
            yield Exited(end.clock_us, task.program, end.status)


def _steering(environment: list[bytes]) -> dict[str, str]:
    settings = (texts(each)[0].partition("=") for each in environment if _STEERING.match(each))
    return {name: value for name, _, value in settings}


def _change_folder(view: View, call: Call) -> None:
    if call.succeeded:
        named = call.texts() or [f"/proc/self/fd/{os.fsdecode(call.arguments)}"]
        view.cwd = os.path.realpath(view.path(named[0]) or "/")
