"""How strace is started, and its lines as values."""

import codecs
import os
import re
import signal
from dataclasses import dataclass

OPENS = ("open", "openat", "openat2", "creat")
FORKS = ("clone", "clone3", "fork", "vfork")
EXECS = ("execve", "execveat")
# strace stops a new thread at every call until it has made a traced one. glibc, Go and Rust begin with these.
_THREAD_STARTS = ("set_robust_list", "sigaltstack")
TRACED = (
    *OPENS,
    *FORKS,
    *EXECS,
    *_THREAD_STARTS,
    *("chdir", "fchdir", "truncate", "truncate64", "unlink", "unlinkat", "rename", "renameat", "renameat2"),
    *("link", "linkat", "symlink", "symlinkat", "bind", "connect", "seccomp", "io_uring_setup"),
)
_LONGEST_ARGUMENT = 1 << 17  # the kernel's limit for one string; strace applies it to the count too

_LINE = re.compile(rb"(\d+) +(\d+)\.(\d{6}) (.*)")
_CALL = re.compile(rb"(\w+)\((.*)\) += (.*)")
_RESUMED = re.compile(rb"<\.\.\. \w+ resumed>")
_INTERRUPTED = re.compile(rb" <(?:unfinished|pid changed to \d+) \.\.\.>$")
_END = re.compile(rb"\+\+\+ (?:exited with (\d+)|killed by (\w+)|superseded by execve in pid (\d+))")
_READ_ONLY = re.compile(
    rb'", O_RDONLY(?![A-Z_|]*O_(?:CREAT|TRUNC|DIRECTORY|PATH))[A-Z_|]*(?:\) += [^"]*| <unfinished \.\.\.>)$'
)
_THREAD_START = tuple(f"{name}(".encode() for name in _THREAD_STARTS)
_TEXT = re.compile(rb'"([^"\\]*(?:\\.[^"\\]*)*)"|(?<=[\dD])<([^>]*)>')
_PATH = re.compile(
    rb'(?:(?:^|, )(?:AT_FDCWD|(\d+))(?:<([^>]*)>)?(?:\(deleted\))?, )?"([^"\\]*(?:\\.[^"\\]*)*)"'
)


def strace_command(strace: str, output: str) -> list[str]:
    """The arguments up to the traced program's own. Without --verbose, environments are never printed."""
    return [
        *(strace, "-f", "--seccomp-bpf", "--pidns-translation", "-q", "-ttt", "-y", "-I", "never_tstp"),
        *("-s", str(_LONGEST_ARGUMENT), "-o", output),
        *("-e", "trace=" + ",".join(f"?{name}" for name in TRACED)),  # ?: not every processor has each
        *("-e", "signal=!SIGCHLD,SIGURG,SIGWINCH"),
        # io_uring opens files without a system call. Programs that try it fall back on ordinary calls.
        *("-e", "inject=?io_uring_setup:error=ENOSYS", "--"),
    ]


@dataclass(frozen=True, slots=True)
class Call:
    task: int
    time_us: int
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

    def flags(self) -> bytes:
        """The arguments without any text that the traced program chose."""
        return _TEXT.sub(b"", self.arguments)


@dataclass(frozen=True, slots=True)
class End:
    task: int
    time_us: int
    status: int  # an exit code, or minus a signal


def texts(raw: bytes) -> list[str]:
    return [_unescaped(string or path) for string, path in _TEXT.findall(raw)]


def _unescaped(raw: bytes) -> str:
    return os.fsdecode(codecs.decode(raw, "unicode_escape").encode("latin-1") if b"\\" in raw else raw)


class Parser:
    """Joins the halves of calls that strace prints in two, and drops the opening of files for reading."""

    def __init__(self) -> None:
        self._unfinished: dict[int, tuple[int, bytes]] = {}

    def parse(self, line: bytes) -> Call | End | None:
        match = _LINE.match(line)
        if match is None:
            raise ValueError("not a line of strace's")
        rest = match[4]
        if rest.startswith(_THREAD_START) or (rest.startswith(b"open") and _READ_ONLY.search(rest)):
            return None
        task, time_us = int(match[1]), int(match[2] + match[3])
        if end := _END.match(rest):
            return self._ended(task, time_us, end)
        if resumed := _RESUMED.match(rest):
            if task not in self._unfinished:
                return None
            time_us, beginning = self._unfinished.pop(task)
            rest = beginning + rest[resumed.end() :]
        if rest.endswith(b"...>") and (cut := _INTERRUPTED.search(rest)):
            self._unfinished[task] = time_us, rest[: cut.start()]
            return None
        call = _CALL.match(rest)  # anything else is a signal's arrival
        return Call(task, time_us, call[1].decode(), call[2], call[3]) if call else None

    def _ended(self, task: int, time_us: int, end: re.Match[bytes]) -> Call | End | None:
        self._unfinished.pop(task, None)
        if end[3]:  # a thread ran a program, and took over its process's id
            time_us, beginning = self._unfinished.pop(int(end[3]), (time_us, b""))
            name, _, arguments = beginning.partition(b"(")
            return Call(task, time_us, name.decode(), arguments, b"0")
        return End(task, time_us, int(end[1]) if end[1] else -_signal_number(end[2].decode()))


def _signal_number(name: str) -> int:
    if name in signal.Signals.__members__ and name != "SIGRTMIN":
        return signal.Signals[name]
    return 32 + int(name.removeprefix("SIGRT_") if name.startswith("SIGRT_") else 0)
