"""One tapped command, from its start until nothing more can come of it."""

import os
import select
import stat
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from firsthand.run.witness.output import procfs
from firsthand.run.witness.output.files import PrintedFile
from firsthand.run.witness.output.listener import Call, Listener
from firsthand.run.witness.output.relay import Relay, pipe_relay, socket_relay

# A harness may read only after the exit. If it takes nothing for this long, the exit is held no longer.
_PATIENCE_SECONDS = 2.0
_NULL_DEVICE = os.makedev(1, 3)
_SHARED = "it printed to a file that others printed to as well"

Report = Callable[[dict[str, Any], bytes], None]


class LeftAloneError(Exception):
    """Says why a command's output cannot be witnessed."""


class Command:
    """`tap` and `follow` are called by a thread of its own, and the other methods by any."""

    def __init__(self, listener: Listener, start: Call, report: Report) -> None:
        self.pid = start.thread
        self.is_alive = True
        self._listener, self._start, self._report = listener, start, report
        self._header: dict[str, Any] = {
            "pid": procfs.id_for_its_tracer(self.pid),
            "clock_us": time.monotonic_ns() // 1000,
            "time_us": time.time_ns() // 1000,
        }
        self._relays: list[Relay] = []
        self._files: list[PrintedFile] = []
        self._exits: list[Call] = []
        self._is_reported = False
        self._lock = threading.Lock()
        self._pidfd = os.pidfd_open(self.pid)
        self._woken = os.eventfd(0)
        self._poller = select.epoll()

    def tap(self) -> None:
        """While the command waits to start. Whatever fails, its output still goes where it went."""
        try:
            for descriptors, status in _outlets(self.pid):
                self._open(descriptors, status)
            for relay in self._relays:
                for descriptor in relay.descriptors:
                    self._listener.put(self._start, relay.inlet, descriptor)
        except LeftAloneError as reason:
            self._header["problem"] = str(reason)
        except OSError as error:
            self._header["problem"] = f"its output could not be reached: {error.strerror or error}"
        for relay in self._relays:
            os.close(relay.inlet)
            relay.watch_with(self._poller)
        self._poller.register(self._pidfd, select.EPOLLIN)
        self._poller.register(self._woken, select.EPOLLIN)

    def follow(self) -> None:
        """Returns once its process has ended and all that it started have closed their output."""
        try:
            while self.is_alive or any(relay.is_open for relay in self._relays):
                ready = self._poller.poll(_PATIENCE_SECONDS if self._exits else None)
                with self._lock:
                    for descriptor, events in ready:
                        self._attend(descriptor, events)
                    if not ready or not any(relay.owes for relay in self._relays):
                        self._release_exits()
            self.report()
        finally:
            self._close()

    def hold(self, exit_call: Call) -> None:
        """Delays the exit until what was printed has been passed on, or a harness could read too little."""
        with self._lock:
            if not self.is_alive:
                self._listener.release(exit_call)
                return
            self._exits.append(exit_call)
            os.eventfd_write(self._woken, 1)
            for stream in self._streams():
                stream.note_exit()

    def note_sharing(self, other: "Command") -> None:
        """Nothing says which of two commands added what to one file."""
        if {file.identity for file in self._files} & {file.identity for file in other._files}:
            self._header["problem"] = other._header["problem"] = _SHARED

    def report(self) -> None:
        """Hands over what was printed so far. Only the first call counts."""
        with self._lock:
            if self._is_reported:
                return
            self._is_reported = True
            streams, body = [], b""
            for stream in () if "problem" in self._header else self._streams():
                kept = stream.kept()
                body += kept.head + kept.tail
                lengths = {"head": len(kept.head), "tail": len(kept.tail), "at_exit": stream.at_exit}
                outlet = {"descriptors": stream.descriptors, "is_file": isinstance(stream, PrintedFile)}
                streams.append(kept._asdict() | lengths | outlet)
            self._report(self._header | {"streams": streams}, body)

    def _streams(self) -> list[Relay | PrintedFile]:
        return sorted([*self._relays, *self._files], key=lambda stream: stream.descriptors)

    def _open(self, descriptors: list[int], status: os.stat_result) -> None:
        is_inherited = _is_outlet_of(self._listener.harness, status)
        if is_inherited and descriptors == [2]:
            return  # these errors go to the user, and the harness never reads them
        if stat.S_ISFIFO(status.st_mode):
            self._relays.append(pipe_relay(self.pid, descriptors))
        elif stat.S_ISSOCK(status.st_mode):
            self._relays.append(socket_relay(self.pid, self._pidfd, descriptors))
        elif not stat.S_ISREG(status.st_mode):
            raise LeftAloneError("it printed to a terminal")
        elif is_inherited:
            raise LeftAloneError(_SHARED)
        else:
            self._files.append(PrintedFile(self.pid, descriptors))

    def _attend(self, descriptor: int, events: int) -> None:
        if descriptor == self._woken:
            os.eventfd_read(self._woken)
        elif descriptor == self._pidfd:
            self.is_alive = False
            self._poller.unregister(self._pidfd)
        for relay in self._relays:
            if relay.is_open and descriptor in (relay.source, relay.sink):
                relay.step(descriptor, events, self._poller)

    def _release_exits(self) -> None:
        while self._exits:
            self._listener.release(self._exits.pop())

    def _close(self) -> None:
        with self._lock:
            self.is_alive, self._is_reported = False, True
            self._release_exits()
            for stream in self._streams():
                stream.close()
            self._poller.close()
            os.close(self._pidfd)
            os.close(self._woken)


def _is_outlet_of(pid: int, status: os.stat_result) -> bool:
    try:
        return any(os.path.samestat(status, own) for _, own in _outlets(pid))
    except PermissionError:  # a harness may keep its descriptors private
        return False


def _outlets(pid: int) -> Iterator[tuple[list[int], os.stat_result]]:
    """Where standard output and error lead, unless that is nowhere."""
    found: dict[tuple[int, int], tuple[list[int], os.stat_result]] = {}
    for descriptor in (1, 2):
        try:
            status = os.stat(f"/proc/{pid}/fd/{descriptor}")
        except FileNotFoundError:
            continue
        if not (stat.S_ISCHR(status.st_mode) and status.st_rdev == _NULL_DEVICE):
            found.setdefault((status.st_dev, status.st_ino), ([], status))[0].append(descriptor)
    return iter(found.values())
