"""A seccomp filter that stops a harness only for calls that the environment witness has a use for.

strace's own filter cannot look at arguments, so it also stops for every file that is only read. This one is
compiled by libseccomp, which knows each processor's numbers.
"""

import functools
import os
import platform
import signal
from collections.abc import Iterator
from typing import Any

from firsthand.run.witness.environment.strace import TRACED

_ALLOW, _TRACE = 0x7FFF0000, 0x7FF00000
_ON_UNKNOWN_ARCHITECTURE, _MASKED_EQUAL, _UNKNOWN_CALL = 2, 7, -1  # from seccomp.h
_AT_REMOVEDIR = 0x200
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}  # openat2's flags are in memory, where no filter can look
# Folders are kept because later calls name files through their descriptors.
_NOTED_FLAGS = ("O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC", "O_DIRECTORY", "O_PATH")
# Runtimes signal their own threads all the time, but not with these.
_STOPPING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)
_NEWER_THAN_SOME_LIBRARIES = ("fchmodat2",)
_ALSO_RUNS = {"x86_64": b"x86", "aarch64": b"arm"}

_Condition = tuple[int, int, int]  # an argument's index, a mask, and the value under that mask


@functools.cache
def trace_filter() -> bytes | None:
    """The compiled filter, or None without a libseccomp that knows all the calls."""
    try:
        return _compile()
    except (ImportError, OSError):  # some builds of Python have no ctypes
        return None


def _rules() -> Iterator[tuple[str, _Condition | None]]:
    for name in TRACED:
        if name in _FLAGS_ARGUMENT:
            flags = [getattr(os, flag) for flag in _NOTED_FLAGS]
            yield from ((name, (_FLAGS_ARGUMENT[name], flag, flag)) for flag in flags)
        elif name == "tgkill":
            yield from ((name, (2, 0xFF, number)) for number in _STOPPING_SIGNALS)
        else:
            yield name, (2, _AT_REMOVEDIR, 0) if name == "unlinkat" else None


def _compile() -> bytes:
    import ctypes

    class Comparison(ctypes.Structure):
        _fields_ = (
            ("argument", ctypes.c_uint),
            ("operator", ctypes.c_int),
            ("mask", ctypes.c_uint64),
            ("value", ctypes.c_uint64),
        )

    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))

    def call(function: str, *arguments: Any) -> None:
        if status := getattr(library, function)(context, *arguments):
            raise OSError(-status, function)

    try:
        # A program of an architecture that is not listed is stopped at every call: slow, but seen.
        call("seccomp_attr_set", _ON_UNKNOWN_ARCHITECTURE, _TRACE)
        if other := _ALSO_RUNS.get(platform.machine()):
            call("seccomp_arch_add", library.seccomp_arch_resolve_name(other))
        for name, condition in _rules():
            number = library.seccomp_syscall_resolve_name(name.encode())
            if number == _UNKNOWN_CALL and name in _NEWER_THAN_SOME_LIBRARIES:
                continue
            if number == _UNKNOWN_CALL:
                raise OSError(f"libseccomp does not know {name}")
            wanted = condition and ctypes.byref(Comparison(condition[0], _MASKED_EQUAL, *condition[1:]))
            call("seccomp_rule_add_array", _TRACE, number, 1 if condition else 0, wanted)
        reading, writing = os.pipe()
        with open(reading, "rb") as compiled:
            with open(writing, "wb"):
                call("seccomp_export_bpf", writing)
            return compiled.read()
    finally:
        library.seccomp_release(context)
