"""What /proc says of a process. Each function raises OSError if the process has gone."""

import os
from collections.abc import Iterator
from typing import NamedTuple


class Status(NamedTuple):
    """The first fields of /proc/PID/stat."""

    name: bytes
    state: bytes
    parent: int


def status(pid: int) -> Status:
    """`pid` may be any of its threads."""
    name, _, rest = _read(pid, "stat").partition(b"(")[2].rpartition(b")")
    state, parent, _ = rest.split(None, 2)
    return Status(name, state, int(parent))


def ancestors(pid: int) -> Iterator[int]:
    """The nearest first."""
    while pid := status(pid).parent:
        yield pid


def arguments(pid: int) -> list[str]:
    """Of a script, its interpreter comes first."""
    return [os.fsdecode(word) for word in _read(pid, "cmdline").split(b"\0")[:-1]]


def executable(pid: int) -> str:
    """With links resolved."""
    return os.readlink(f"/proc/{pid}/exe")


def has_thread(pid: int, thread: int) -> bool:
    """Also true of its first thread."""
    return pid == thread or os.path.exists(f"/proc/{pid}/task/{thread}")


def id_for_its_tracer(pid: int) -> int:
    """The tracer may be in a process namespace of its own."""
    fields = _fields(pid, "status")
    depth = len(_fields(int(fields[b"TracerPid"][0]), "status")[b"NSpid"])
    return int(fields[b"NSpid"][depth - 1])


def flags_and_position(pid: int, descriptor: int) -> tuple[int, int]:
    """Of an open file."""
    fields = _fields(pid, f"fdinfo/{descriptor}")
    return int(fields[b"flags"][0], 8), int(fields[b"pos"][0])


def _fields(pid: int, name: str) -> dict[bytes, list[bytes]]:
    lines = (line.partition(b":") for line in _read(pid, name).split(b"\n"))
    return {key: value.split() for key, _, value in lines}


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()
