"""Compiles seccomp filters with libseccomp, which knows each processor's numbers.

Both functions raise OSError without that library, and ImportError in a build of Python that has no ctypes.
"""

import os
import platform
from collections.abc import Iterable
from typing import Any

ALLOW, TRACE, NOTIFY = 0x7FFF0000, 0x7FF00000, 0x7FC00000

_LIBRARY = "libseccomp.so.2"
_ON_UNKNOWN_ARCHITECTURE, _MASKED_EQUAL, _UNKNOWN_CALL = 2, 7, -1  # from seccomp.h
_NEWER_THAN_SOME_LIBRARIES = ("fchmodat2",)
_ALSO_RUNS = {"x86_64": b"x86", "aarch64": b"arm"}

# A call's name, and perhaps a condition: an argument's index, a mask, and the value under that mask.
Rule = tuple[str, tuple[int, int, int] | None]


def call_number(name: str) -> int:
    """On this processor."""
    import ctypes

    return int(ctypes.CDLL(_LIBRARY).seccomp_syscall_resolve_name(name.encode()))


def compile_filter(rules: Iterable[Rule], action: int, *, unknown: int) -> bytes:
    """Allows all other calls. `unknown` is the action for a program of an architecture that is not listed."""
    import ctypes

    class Comparison(ctypes.Structure):
        _fields_ = (
            ("argument", ctypes.c_uint),
            ("operator", ctypes.c_int),
            ("mask", ctypes.c_uint64),
            ("value", ctypes.c_uint64),
        )

    library = ctypes.CDLL(_LIBRARY)
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ALLOW))

    def call(function: str, *arguments: Any) -> None:
        if status := getattr(library, function)(context, *arguments):
            raise OSError(-status, function)

    try:
        call("seccomp_attr_set", _ON_UNKNOWN_ARCHITECTURE, unknown)
        if other := _ALSO_RUNS.get(platform.machine()):
            call("seccomp_arch_add", library.seccomp_arch_resolve_name(other))
        for name, condition in rules:
            number = library.seccomp_syscall_resolve_name(name.encode())
            if number == _UNKNOWN_CALL and name in _NEWER_THAN_SOME_LIBRARIES:
                continue
            if number == _UNKNOWN_CALL:
                raise OSError(f"libseccomp does not know {name}")
            wanted = condition and ctypes.byref(Comparison(condition[0], _MASKED_EQUAL, *condition[1:]))
            call("seccomp_rule_add_array", action, number, 1 if condition else 0, wanted)
        reading, writing = os.pipe()
        with open(reading, "rb") as compiled:
            with open(writing, "wb"):
                call("seccomp_export_bpf", writing)
            return compiled.read()
    finally:
        library.seccomp_release(context)
