"""Job control. The harness has a process group of its own, so Firsthand does for it what a shell would."""

import contextlib
import os
import signal
import stat
from collections.abc import Iterator


@contextlib.contextmanager
def disposition(number: int, handler: signal.Handlers) -> Iterator[None]:
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)


class Terminal:
    """The controlling terminal, if there is one."""

    def __init__(self) -> None:
        try:
            self._descriptor: int | None = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
        except OSError:
            self._descriptor = None
        self.lent = False
        # In a pipeline the terminal stays with the pipeline (think of a pager) until the harness asks.
        self.wanted = os.isatty(0) and not _is_pipe(1)

    @property
    def exists(self) -> bool:
        return self._descriptor is not None

    @property
    def is_ours(self) -> bool:
        try:
            return self._descriptor is not None and os.tcgetpgrp(self._descriptor) == os.getpgrp()
        except OSError:
            return False

    def lend(self) -> bool:
        """Whether the harness should be put in the foreground now."""
        now = self.wanted and self.is_ours
        self.lent |= now
        return now

    def take_back(self) -> None:
        if self.lent and self._descriptor is not None:
            with contextlib.suppress(OSError), disposition(signal.SIGTTOU, signal.SIG_IGN):
                os.tcsetpgrp(self._descriptor, os.getpgrp())
        self.lent = False

    def close(self) -> None:
        self.take_back()
        if self._descriptor is not None:
            os.close(self._descriptor)


def _is_pipe(descriptor: int) -> bool:
    try:
        mode = os.fstat(descriptor).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
