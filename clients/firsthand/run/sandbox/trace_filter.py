"""A seccomp filter that stops a harness only for calls that the environment witness has a use for.

strace's own filter cannot look at arguments, so it also stops for every file that is only read.
"""

import functools
import os
import signal
from collections.abc import Iterator

from firsthand.run.sandbox.filters import TRACE, Rule, compile_filter
from firsthand.run.witness.environment.strace import TRACED

_AT_REMOVEDIR = 0x200
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}  # openat2's flags are in memory, where no filter can look
# Folders are kept because later calls name files through their descriptors.
_NOTED_FLAGS = ("O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC", "O_DIRECTORY", "O_PATH")
# Runtimes signal their own threads all the time, but not with these.
_STOPPING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)


@functools.cache
def trace_filter() -> bytes | None:
    """The compiled filter, or None without a libseccomp that knows all the calls."""
    try:
        # A program of an architecture that is not listed is stopped at every call: slow, but seen.
        return compile_filter(_rules(), TRACE, unknown=TRACE)
    except (ImportError, OSError):  # some builds of Python have no ctypes
        return None


def _rules() -> Iterator[Rule]:
    for name in TRACED:
        if name in _FLAGS_ARGUMENT:
            flags = [getattr(os, flag) for flag in _NOTED_FLAGS]
            yield from ((name, (_FLAGS_ARGUMENT[name], flag, flag)) for flag in flags)
        elif name == "tgkill":
            yield from ((name, (2, 0xFF, number)) for number in _STOPPING_SIGNALS)
        else:
            yield name, (2, _AT_REMOVEDIR, 0) if name == "unlinkat" else None
