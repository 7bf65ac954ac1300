"""Finds the process whose connection was refused, and writes a line on its standard error.

Most programs show nothing of a proxy's refusal but its number. What a command prints, though, its harness
shows to the user and to the model.
"""

import fcntl
import os
import select
import signal
import stat
import termios
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from firsthand.run.witness.output import procfs

_PIDFD_GETFD = 438  # on every processor; Python has no name for it
_LOCAL_MODES = 3


def process_connected(from_port: int, to_port: int) -> int | None:
    """The descendant of this process that has this connection in a network other than ours."""
    ours = os.readlink("/proc/self/ns/net")
    sockets_by_network: dict[str, set[str]] = {ours: set()}
    for pid in _descendants():
        with suppress(OSError):
            network = os.readlink(f"/proc/{pid}/ns/net")
            if network not in sockets_by_network:
                sockets_by_network[network] = set(_sockets(pid, from_port, to_port))
            if sockets_by_network[network].intersection(_open_files(pid)):
                return pid
    return None


def write_to_stderr(pid: int, line: str) -> None:
    """Does nothing where that could do harm, or would have to wait. Call it off the main thread."""
    import ctypes

    with suppress(OSError), ExitStack() as stack:
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        stderr = ctypes.CDLL(None).syscall(_PIDFD_GETFD, process, 2, 0)
        if stderr < 0:
            return
        stack.callback(os.close, stderr)
        # A terminal can be set to stop whoever writes from the background, as Firsthand is now.
        earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, earlier)
        if _takes_a_line(stderr):
            os.write(stderr, f"{line}\n".encode())


def _takes_a_line(descriptor: int) -> bool:
    has_room = select.poll()
    has_room.register(descriptor, select.POLLOUT)
    if [events for _, events in has_room.poll(0)] != [select.POLLOUT]:
        return False
    if os.isatty(descriptor):  # not while a program draws on it
        return bool(termios.tcgetattr(descriptor)[_LOCAL_MODES] & termios.ICANON)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        # A daemon may have closed its standard error, and opened its database in that place.
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        is_at_end = os.lseek(descriptor, 0, os.SEEK_CUR) == os.fstat(descriptor).st_size
        return bool(flags & os.O_APPEND) or is_at_end
    return True


def _descendants() -> Iterator[int]:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, StopIteration):
            children[next(procfs.ancestors(int(pid)))].append(int(pid))
    waiting = children.pop(os.getpid(), [])
    while waiting:
        yield waiting[-1]
        waiting += children.pop(waiting.pop(), [])


def _sockets(pid: int, from_port: int, to_port: int) -> Iterator[str]:
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError):
            for row in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
                _, local, remote, *_, inode = row.split()[:10]
                if local.endswith(f":{from_port:04X}") and remote.endswith(f":{to_port:04X}"):
                    yield f"socket:[{inode}]"


def _open_files(pid: int) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
