"""Makes the terminal seal on every way out that a process can notice."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_open_runs: dict[Callable[[], None], threading.Thread] = {}
_closing: set[threading.Thread] = set()
_signals: list[int] = []


class _Terminated(BaseException):
    """Passes through a harness's `except Exception`."""


def watch_exits() -> None:
    """Leaves alone any signal that the harness handles itself."""
    atexit.register(_close_open_runs)
    os.register_at_fork(after_in_child=_open_runs.clear)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _stop)


@contextmanager
def sealing(close: Callable[[], None]) -> Iterator[None]:
    """Calls `close` once, however the block or the process ends."""
    _open_runs[close] = threading.current_thread()
    try:
        yield
    finally:
        _closing.add(threading.current_thread())
        try:
            if _open_runs.pop(close, None):
                close()
        finally:
            _closing.discard(threading.current_thread())
            if _signals and threading.current_thread() is threading.main_thread():
                _die()


def _stop(number: int, _: FrameType | None) -> None:
    _signals.append(number)
    if len(_signals) > 1 or threading.main_thread() in _closing:
        return
    if threading.main_thread() in _open_runs.values():
        raise _Terminated  # The run unwinds first, and files what it was doing.
    _die()


def _die() -> None:
    _close_open_runs()
    signal.signal(_signals[0], signal.SIG_DFL)
    signal.raise_signal(_signals[0])


def _close_open_runs() -> None:
    """Runs on other threads cannot be stopped, so they are sealed where they stand."""
    while _open_runs:
        with suppress(Exception):
            _open_runs.popitem()[0]()
