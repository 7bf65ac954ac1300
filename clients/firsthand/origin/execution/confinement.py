"""The walls around a candidate: bubblewrap's arguments and a system-call filter."""

import json
import platform
import shutil
import site
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from firsthand_proto.errors import FirsthandError

SCRATCH = "/scratch"
NO_SANDBOX_ADVICE = "Install bubblewrap, or pass --no-sandbox if you trust every program in the archives."

_SCRATCH_BYTES = 64 << 20
# Not all of /usr: projects are kept in /usr/src and /usr/local too.
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo")
_ASK = "import json, site, sys; print(json.dumps([sys.executable, sys.base_prefix, site.getsitepackages()]))"


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    home: Path
    packages: tuple[str, ...]

    @classmethod
    def find(cls, python: Path | None) -> "Interpreter":
        """This process's interpreter, or the one at `python` with the packages of its environment."""
        executable, home, packages = sys.executable, sys.base_prefix, site.getsitepackages()
        if python is not None:
            try:
                told = subprocess.run([python.absolute(), "-I", "-c", _ASK], capture_output=True, timeout=30)
                executable, home, packages = json.loads(told.stdout)
            except (OSError, ValueError, subprocess.TimeoutExpired):
                raise FirsthandError(f"{python} is not a Python interpreter that runs.") from None
        return cls(Path(executable).resolve(), Path(home).resolve(), tuple(packages))


def bubblewrap(interpreter: Interpreter, shown: tuple[Path, ...]) -> list[str]:
    """A root that holds only the interpreter, its libraries, `shown` and an empty scratch folder."""
    program = shutil.which("bwrap")
    if program is None:
        raise FirsthandError(f"Candidate code is untrusted, and there is no sandbox. {NO_SANDBOX_ADVICE}")
    argv = [program, "--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]
    argv += ["--dev", "/dev", "--size", str(_SCRATCH_BYTES), "--tmpfs", SCRATCH]
    libraries = [interpreter.home / "lib", interpreter.home / "lib64", *interpreter.packages]
    for path in map(str, (*_SYSTEM, "/etc/ld.so.cache", interpreter.executable, *libraries, *shown)):
        argv += ["--ro-bind-try", path, path]
    if not any(argument.startswith("/tmp/") for argument in argv[1:]):
        argv += ["--symlink", SCRATCH, "/tmp"]
    return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", SCRATCH]


@dataclass(frozen=True)
class _Calls:
    architecture: int
    clone: int
    prlimit: int
    # fork and vfork; unshare; memfd_create, shmget, semget, msgget and mq_open; add_key and keyctl;
    # setpriority, sched_setscheduler and sched_setattr.
    refused: tuple[int, ...]


_CALLS = {
    "x86_64": _Calls(0xC000003E, 56, 302, (57, 58, 272, 319, 29, 64, 68, 240, 248, 250, 141, 144, 314)),
    "aarch64": _Calls(0xC00000B7, 220, 261, (97, 279, 194, 190, 186, 180, 217, 219, 140, 119, 274)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _EPERM, _ENOSYS = 0x7FFF0000, 0x50001, 0x50026
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_CLONE_THREAD = 0x10000
_IO_URING_SETUP, _CLONE3, _MEMFD_SECRET, _X32 = 425, 435, 447, 0x40000000


def call_filter() -> bytes:
    """A seccomp program that allows threads but no new process, and no memory outside the limit.

    A process limit would not do: the kernel exempts root, also inside a user namespace.
    """
    calls = _CALLS.get(platform.machine())
    if calls is None:
        return b""

    def returning(test: int, value: int, verdict: int) -> list[tuple[int, int, int, int]]:
        return [(test, 0, 1, value), (_RETURN, 0, 0, verdict)]

    def only_if(number: int, test: int, value: int) -> list[tuple[int, int, int, int]]:
        argument = [(_LOAD, 0, 0, _FIRST_ARGUMENT), *returning(test, value, _ALLOW)]
        return [(_IF_EQUAL, 0, 4, number), *argument, (_RETURN, 0, 0, _EPERM)]

    rules = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, calls.architecture), (_RETURN, 0, 0, _EPERM)]
    rules += [(_LOAD, 0, 0, _NUMBER), *returning(_IF_AT_LEAST, _X32, _ENOSYS)]
    # The C library falls back from clone3, whose flags a filter cannot read, to clone.
    for number in (_CLONE3, _IO_URING_SETUP, _MEMFD_SECRET):
        rules += returning(_IF_EQUAL, number, _ENOSYS)
    for number in calls.refused:
        rules += returning(_IF_EQUAL, number, _EPERM)
    rules += only_if(calls.clone, _IF_ANY_BIT, _CLONE_THREAD) + only_if(calls.prlimit, _IF_EQUAL, 0)
    rules.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("=HBBI", *rule) for rule in rules)
