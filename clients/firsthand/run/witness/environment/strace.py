"""How strace is started, and its lines as values."""

import codecs
import os
import re
import signal
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypedDict

OPENS = ("open", "openat", "openat2", "creat")
FORKS = ("clone", "clone3", "fork", "vfork")
EXECS = ("execve", "execveat")
CHMODS = ("chmod", "fchmod", "fchmodat", "fchmodat2")
KILLS = ("kill", "tgkill")
# strace stops a new thread at every call until it has made a traced one. glibc, Go and Rust begin with these.
_THREAD_STARTS = ("set_robust_list", "sigaltstack")
TRACED = (
    *OPENS,
    *FORKS,
    *EXECS,
    *CHMODS,
    *KILLS,
    *_THREAD_STARTS,
    *("chdir", "fchdir", "truncate", "truncate64", "unlink", "unlinkat", "rename", "renameat", "renameat2"),
    *("link", "linkat", "symlink", "symlinkat", "bind", "connect", "seccomp", "io_uring_setup"),
)
_LONGEST_ARGUMENT = 1 << 17  # the kernel's limit for one string; strace applies it to the count too
_ANCHORING_LINES = 16  # all come before the harness starts

_LINE = re.compile(rb"(\d+) +(\d+)\.(\d{6}) \(\+ *(\d+)\.(\d{9})\) (.*)")
_CALL = re.compile(rb"(\w+)\((.*)\) += (.*)")
_RESUMED = re.compile(rb"<\.\.\. \w+ resumed>")
_INTERRUPTED = re.compile(rb" <(?:unfinished|pid changed to \d+) \.\.\.>$")
_END = re.compile(rb"\+\+\+ (?:exited with (\d+)|killed by (\w+)|superseded by execve in pid (\d+))")
_READ_ONLY = re.compile(
    rb'", O_RDONLY(?![A-Z_|]*O_(?:CREAT|TRUNC|DIRECTORY|PATH))[A-Z_|]*(?:\) += [^"]*| <unfinished \.\.\.>)$'
)
_THREAD_START = tuple(f"{name}(".encode() for name in _THREAD_STARTS)
_TEXT = re.compile(rb'"([^"\\]*(?:\\.[^"\\]*)*)"|(?<=[\dD])<([^>]*)>')
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_END_OF_ARGV = re.compile(rb"\]|NULL")
_PATH = re.compile(
    rb'(?:(?:^|, )(?:AT_FDCWD|(\d+))(?:<([^>]*)>)?(?:\(deleted\))?, )?"([^"\\]*(?:\\.[^"\\]*)*)"'
)


def strace_command(strace: str, output: str) -> list[str]:
    """The arguments up to the traced program's own."""
    return [
        *(strace, "-f", "--seccomp-bpf", "--pidns-translation", "-q", "-y", "-I", "never_tstp"),
        *("-ttt", "--relative-timestamps=ns"),
        *("-s", str(_LONGEST_ARGUMENT), "-o", output),
        *("-e", "trace=" + ",".join(f"?{name}" for name in TRACED)),  # ?: not every processor has each
        *("-e", "abbrev=!?execve,?execveat"),  # prints environments, which never leave the witness's memory
        *("-e", "signal=!SIGCHLD,SIGURG,SIGWINCH"),
        # io_uring opens files without a system call. Programs that try it fall back on ordinary calls.
        *("-e", "inject=?io_uring_setup:error=ENOSYS", "--"),
    ]


@dataclass(frozen=True, slots=True)
class Call:
    task: int
    clock_us: int
    name: str
    arguments: bytes
    result: bytes

    @property
    def succeeded(self) -> bool:
        return self.result[:1].isdigit()

    def texts(self) -> list[str]:
        """The strings among the arguments, and the paths of descriptors, in order."""
        return texts(self.arguments)

    def paths(self) -> list[str]:
        """The strings among the arguments, each joined to the descriptor of a folder that precedes it."""
        paths = []
        for descriptor, folder, name in _PATH.findall(self.arguments):
            base = _unescaped(folder) or (f"/proc/self/fd/{descriptor.decode()}" if descriptor else "")
            paths.append(os.path.join(base, _unescaped(name)) if name else base)
        return paths

    def without_environment(self) -> "tuple[Call, list[bytes]]":
        """For an exec: the call up to the end of its argv, and its variables as strace spells them."""
        strings = list(_STRING.finditer(self.arguments))
        for index, (one, other) in enumerate(pairwise(strings), 1):
            if _END_OF_ARGV.search(self.arguments, one.end(), other.start()):
                return replace(self, arguments=self.arguments[: one.end()]), [
                    each[0] for each in strings[index:]
                ]
        return self, []

    def flags(self) -> bytes:
        """The arguments without any text that the traced program chose."""
        return _TEXT.sub(b"", self.arguments)


@dataclass(frozen=True, slots=True)
class End:
    task: int
    clock_us: int
    status: int  # an exit code, or minus a signal


def texts(raw: bytes) -> list[str]:
    return [_unescaped(string or path) for string, path in _TEXT.findall(raw)]


def _unescaped(raw: bytes) -> str:
    return os.fsdecode(codecs.decode(raw, "unicode_escape").encode("latin-1") if b"\\" in raw else raw)


def _wall_offset_us() -> int:
    """How far the wall clock is ahead of the monotonic one just now."""
    return (time.clock_gettime_ns(time.CLOCK_REALTIME) - time.monotonic_ns()) // 1000


class Moment(TypedDict):
    """The two times that an event has."""

    time_us: int
    clock_us: int


def moment(clock_us: int) -> Moment:
    """For a monotonic time that has only just passed."""
    return {"time_us": clock_us + _wall_offset_us(), "clock_us": clock_us}


class _Clock:
    """The monotonic time of each line. strace prints only its steps, so the wall clock says where they begin."""

    def __init__(self) -> None:
        self._lines = self._elapsed_ns = self._began_us = 0

    def read(self, wall_us: int, step_ns: int) -> int:
        if step_ns == 0:  # the first line of a tracer
            self._lines = self._elapsed_ns = self._began_us = 0
        self._lines += 1
        self._elapsed_ns += step_ns
        elapsed_us = self._elapsed_ns // 1000
        if self._lines <= _ANCHORING_LINES:
            # strace reads the wall clock first, so each line gives a bound from below.
            self._began_us = max(self._began_us, wall_us - _wall_offset_us() - elapsed_us)
        return self._began_us + elapsed_us


class Parser:
    """Joins the halves of calls that strace prints in two, and drops the opening of files for reading."""

    def __init__(self) -> None:
        self._unfinished: dict[int, tuple[int, bytes]] = {}
        self._clock = _Clock()

    def parse(self, line: bytes) -> Call | End | None:
        match = _LINE.match(line)
        if match is None:
            raise ValueError("not a line of strace's")
        task, rest = int(match[1]), match[6]
        clock_us = self._clock.read(int(match[2] + match[3]), int(match[4] + match[5]))
        if rest.startswith(_THREAD_START) or (rest.startswith(b"open") and _READ_ONLY.search(rest)):
            return None
        if end := _END.match(rest):
            return self._ended(task, clock_us, end)
        if resumed := _RESUMED.match(rest):
            if task not in self._unfinished:
                return None
            clock_us, beginning = self._unfinished.pop(task)
            rest = beginning + rest[resumed.end() :]
        if rest.endswith(b"...>") and (cut := _INTERRUPTED.search(rest)):
            self._unfinished[task] = clock_us, rest[: cut.start()]
            return None
        call = _CALL.match(rest)  # anything else is a signal's arrival
        return Call(task, clock_us, call[1].decode(), call[2], call[3]) if call else None

    def _ended(self, task: int, clock_us: int, end: re.Match[bytes]) -> Call | End | None:
        self._unfinished.pop(task, None)
        if end[3]:  # a thread ran a program, and took over its process's id
            clock_us, beginning = self._unfinished.pop(int(end[3]), (clock_us, b""))
            name, _, arguments = beginning.partition(b"(")
            return Call(task, clock_us, name.decode(), arguments, b"0")
        return End(task, clock_us, int(end[1]) if end[1] else -_signal_number(end[2].decode()))


def _signal_number(name: str) -> int:
    if name in signal.Signals.__members__ and name != "SIGRTMIN":
        return signal.Signals[name]
    return 32 + int(name.removeprefix("SIGRT_") if name.startswith("SIGRT_") else 0)
