"""Signals that come while a run is being opened or closed, when there is no harness to pass them to."""

import os
import resource
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import NoReturn, Self

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class HeldSignals:
    """Notes them, so that the run can be closed first. A user who insists with a third Ctrl-C is obeyed."""

    def __init__(self) -> None:
        self._received: list[int] = []

    @property
    def first(self) -> int | None:
        return next(iter(self._received), None)

    def __enter__(self) -> Self:
        heeded = (number for number in _ENDING if signal.getsignal(number) != signal.SIG_IGN)
        self._earlier = {number: signal.signal(number, self._hold) for number in heeded}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self._received.append(number)
        if self._received.count(signal.SIGINT) >= 3:
            raise KeyboardInterrupt


def exit_as(status: int) -> NoReturn:
    """Exits with a code, or dies by minus that signal, so that the caller cannot tell us from the harness.

    It does so at once: an audit that was left behind must neither delay the exit nor change its status.
    """
    with suppress(AttributeError, OSError):  # there may be no terminal any more
        sys.stderr.flush()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would hold the writers' keys
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)
