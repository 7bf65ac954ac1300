"""The listening end of the tap's seccomp filter. See seccomp_unotify(2)."""

import contextlib
import fcntl
import os
import select
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE = _AT_NUMBER = _WAKE_AT_ONCE = 1
_NOTIFICATION = struct.Struct("=QI4xiI56x")
_RESPONSE = struct.Struct("=Q12xI")
_ADDITION = struct.Struct("=QIII4x")
_CREDENTIALS = struct.Struct("=i8x")
# exit_group, by the kernel's name for a calling convention: x86-64, i386, AArch64, ARM and 64-bit RISC-V.
_EXITS = {0xC000003E: 231, 0x40000003: 252, 0xC00000B7: 94, 0x40000028: 248, 0xC00000F3: 94}


class Call(NamedTuple):
    """A system call that waits to be released: a program is starting, or its process is about to end."""

    id: int
    thread: int
    is_exit: bool


class Listener:
    """While it is open, every process of the run depends on its calls being released."""

    def __init__(self, descriptor: int, harness: int) -> None:
        self.descriptor, self.harness = descriptor, harness
        with contextlib.suppress(OSError):  # from Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_AT_ONCE)

    def calls(self) -> Iterator[Call]:
        """Until the run's last process is gone. Older kernels then let it wait for ever."""
        while True:
            notification = bytearray(_NOTIFICATION.size)
            try:
                fcntl.ioctl(self.descriptor, _RECEIVE, notification)
            except (FileNotFoundError, InterruptedError):  # the caller was killed or interrupted meanwhile
                if self.is_unused(0):
                    return
                continue
            identifier, thread, number, convention = _NOTIFICATION.unpack(notification)
            yield Call(identifier, thread, number == _EXITS.get(convention))

    def is_unused(self, milliseconds: int | None = None) -> bool:
        """Waits that long for the last process under the filter to go."""
        return self._comes(select.POLLHUP, milliseconds)

    def has_news(self) -> bool:
        """Whether some call has not been received yet."""
        return self._comes(select.POLLIN, 0)

    def release(self, call: Call) -> None:
        """Lets the call go on as it would have."""
        with contextlib.suppress(OSError):  # the caller was killed
            fcntl.ioctl(self.descriptor, _SEND, bytearray(_RESPONSE.pack(call.id, _CONTINUE)))

    def put(self, call: Call, ours: int, theirs: int) -> None:
        """Puts a copy of one of our descriptors in the place of one of the caller's."""
        addition = _ADDITION.pack(call.id, _AT_NUMBER, ours, theirs)
        fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, bytearray(addition))

    def _comes(self, event: int, milliseconds: int | None) -> bool:
        poller = select.poll()
        poller.register(self.descriptor, event)
        return any(events & event for _, events in poller.poll(milliseconds))


def listener_from(starter: socket.socket) -> Listener:
    """Waits for the starter's message, and raises OSError with its cause if it could not install the filter.

    The message is left in the socket, so that a stand-in can take over from a tap that has died.
    """
    room = socket.CMSG_SPACE(_CREDENTIALS.size) + socket.CMSG_SPACE(4)
    error, ancillary, _, _ = starter.recvmsg(16, room, socket.MSG_PEEK | socket.MSG_CMSG_CLOEXEC)
    parts = {kind: data for _, kind, data in ancillary}
    if socket.SCM_RIGHTS not in parts:
        raise OSError(int(error or 0), os.strerror(int(error or 0)))
    (harness,) = _CREDENTIALS.unpack(parts[socket.SCM_CREDENTIALS])
    return Listener(struct.unpack("=i", parts[socket.SCM_RIGHTS])[0], harness)
