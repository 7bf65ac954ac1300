"""Keeps the end of a background job from crashing its shell.

A signal can interrupt an exit that the tap has not received yet. If its handler does not restart calls, as dash's
for SIGCHLD does not, the exit fails, and glibc 2.39 then crashes. So dash's children end one at a time, each
while dash sleeps or once its own exit has been received.
"""

import contextlib
import os
import threading
import time

from firsthand.run.witness.output import procfs
from firsthand.run.witness.output.listener import Call, Listener

_SHELLS = (b"sh", b"dash")
_BUSY = (b"R", b"t")  # running, or stopped for the tracer
_PAUSE_SECONDS = 0.0005
_LONGEST_WAIT_SECONDS = 0.2  # a shell may compute for long, or leave a child unreaped
_MOST_SHELLS = 1024


class Jobs:
    """The exits of processes that are not tapped commands."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._last_released: dict[int, int] = {}  # by parent
        self._lock = threading.Lock()

    def release(self, exit_call: Call) -> None:
        """Returns at once."""
        if not self._tried(exit_call):
            threading.Thread(target=self._keep_trying, args=(exit_call,)).start()

    def _keep_trying(self, exit_call: Call) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
            if self._tried(exit_call):
                return
        self._listener.release(exit_call)

    def _tried(self, exit_call: Call) -> bool:
        with self._lock:
            with contextlib.suppress(OSError):
                parent = procfs.status(exit_call.thread).parent
                if procfs.status(parent).name in _SHELLS:
                    if self._may_be_exiting(parent):
                        return False
                    self._remember(parent, exit_call.thread)
            self._listener.release(exit_call)
            return True

    def _may_be_exiting(self, shell: int) -> bool:
        """In this order, since a shell that reaps a child runs, and then exits."""
        will_wake = os.path.exists(f"/proc/{self._last_released.get(shell, 0)}")
        return will_wake or procfs.status(shell).state in _BUSY or self._listener.has_news()

    def _remember(self, shell: int, child: int) -> None:
        self._last_released.pop(shell, None)
        self._last_released[shell] = child
        if len(self._last_released) > _MOST_SHELLS:
            del self._last_released[next(iter(self._last_released))]
