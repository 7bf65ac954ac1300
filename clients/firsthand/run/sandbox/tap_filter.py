"""The seccomp filter that tells the tap when a program starts and when a process is about to end.

The C library calls set_tid_address as it starts, when no signal handler exists that could interrupt the wait.
"""

import functools
import platform

from firsthand.run.sandbox.filters import ALLOW, NOTIFY, call_number, compile_filter

_PROCESSORS = ("x86_64", "aarch64", "riscv64")  # those whose calls the tap can tell apart


@functools.cache
def tap_filter() -> dict[str, object] | None:
    """What the starter needs in order to install it, or None if it cannot be built here."""
    if platform.machine() not in _PROCESSORS:
        return None
    try:
        rules = compile_filter([("set_tid_address", None), ("exit_group", None)], NOTIFY, unknown=ALLOW)
        return {"rules": rules.hex(), "seccomp": call_number("seccomp")}
    except (ImportError, OSError):  # some builds of Python have no ctypes
        return None
