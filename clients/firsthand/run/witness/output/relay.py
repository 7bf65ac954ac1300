"""Stands between a command and the pipe or socket that it prints to, and passes everything on.

It never blocks, and it leaves the flags of the harness's own descriptor alone, which others may share.
"""

import contextlib
import fcntl
import os
import select
import socket
import struct
import termios

from firsthand.run.witness.output import procfs
from firsthand.run.witness.output.kept import Keeper, Kept

_PIPE_BYTES = 1 << 18  # more than usual, so that neither pipe is full only because of the relay
_PIDFD_GETFD = 438  # on every processor


class Relay:
    """The command is to be given `inlet`. What comes from `source` goes to `sink`."""

    def __init__(self, descriptors: list[int], inlet: int, source: int, sink: int) -> None:
        self.descriptors, self.inlet, self.source, self.sink = descriptors, inlet, source, sink
        self.at_exit: int | None = None
        self.is_open = True
        self._keeper = Keeper()
        self._unsent = memoryview(b"")
        self._is_waiting = False
        os.set_blocking(source, False)

    @property
    def owes(self) -> bool:
        """Whether something that was printed before the exit has not been passed on yet."""
        return self.is_open and self._keeper.size - len(self._unsent) < (self.at_exit or 0)

    def note_exit(self) -> None:
        """What jobs in the background print from now on holds nothing up."""
        unread = fcntl.ioctl(self.source, termios.FIONREAD, bytes(4)) if self.is_open else bytes(4)
        self.at_exit = self._keeper.size + struct.unpack("=i", unread)[0]

    def kept(self) -> Kept:
        """So far."""
        return self._keeper.kept()

    def watch_with(self, poller: select.epoll) -> None:
        """The sink is watched for its reader going away."""
        poller.register(self.source, select.EPOLLIN)
        poller.register(self.sink, 0)

    def step(self, descriptor: int, events: int, poller: select.epoll) -> None:
        """Closing tells each side what it would have learnt directly: the end of the output, or a broken pipe."""
        has_lost_reader = descriptor == self.sink and events & (select.EPOLLERR | select.EPOLLHUP)
        try:
            goes_on = not has_lost_reader and self._move()
        except OSError:
            goes_on = False
        if not goes_on:
            poller.unregister(self.sink)  # closing is not enough for a socket that another process shares
            self.close()
        elif self._unsent and not self._is_waiting:
            poller.modify(self.sink, select.EPOLLOUT)
            poller.unregister(self.source)
        elif self._is_waiting and not self._unsent:
            poller.modify(self.sink, 0)
            poller.register(self.source, select.EPOLLIN)
        self._is_waiting = bool(self._unsent)

    def close(self) -> None:
        """Closes our two ends."""
        if self.is_open:
            self.is_open = False
            os.close(self.source)
            self._close_sink()

    def _move(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            if not self._unsent:
                data = os.read(self.source, _PIPE_BYTES)
                if not data:
                    return False
                self._unsent = memoryview(data)
                self._keeper.add(data)
            self._unsent = self._unsent[self._send(self._unsent) :]
        return True

    def _send(self, data: memoryview) -> int:
        return os.write(self.sink, data)

    def _close_sink(self) -> None:
        os.close(self.sink)


class _SocketRelay(Relay):
    def __init__(self, descriptors: list[int], sink: socket.socket) -> None:
        inlet, source = socket.socketpair()
        super().__init__(descriptors, inlet.detach(), source.detach(), sink.fileno())
        self._socket = sink

    def _send(self, data: memoryview) -> int:
        return self._socket.send(data, socket.MSG_DONTWAIT)

    def _close_sink(self) -> None:
        self._socket.close()


def pipe_relay(pid: int, descriptors: list[int]) -> Relay:
    """Opens the pipe anew, which needs fewer rights than to copy the descriptor."""
    flags, _ = procfs.flags_and_position(pid, descriptors[0])
    if flags & os.O_ACCMODE == os.O_RDONLY:
        raise OSError("it is not open for writing")
    sink = os.open(f"/proc/{pid}/fd/{descriptors[0]}", os.O_WRONLY | os.O_NONBLOCK)
    try:
        source, inlet = os.pipe()
    except OSError:
        os.close(sink)
        raise
    with contextlib.suppress(OSError):
        size = max(_PIPE_BYTES, fcntl.fcntl(sink, fcntl.F_GETPIPE_SZ))
        for pipe in (inlet, sink):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, size)
    os.set_blocking(inlet, not flags & os.O_NONBLOCK)
    return Relay(descriptors, inlet, source, sink)


def socket_relay(pid: int, pidfd: int, descriptors: list[int]) -> Relay:
    """For the pairs of sockets that Node and Bun give their children."""
    import ctypes  # slow to import, and few harnesses need it

    flags, _ = procfs.flags_and_position(pid, descriptors[0])
    copy = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_GETFD, pidfd, descriptors[0], 0)
    if copy < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    sink = socket.socket(fileno=copy)
    if (sink.family, sink.type) != (socket.AF_UNIX, socket.SOCK_STREAM):
        sink.close()
        raise OSError("it is a socket of another kind than a local stream")
    relay = _SocketRelay(descriptors, sink)
    os.set_blocking(relay.inlet, not flags & os.O_NONBLOCK)
    return relay
