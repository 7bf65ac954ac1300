"""Puts a command under strace with Firsthand's seccomp filter in place of strace's own.

    attacher.py FILTER-IN-HEX STRACE OPTION… -- COMMAND…

strace filters only a command that it starts itself, but it heeds the filter of a process that it attaches to.
So this process becomes strace, and attaches to its own child, which installs the filter and runs the command.
If strace is not listening, the filter makes that exec fail: the command never runs unseen.

It runs as a script under `python -I -S`, so it imports only the standard library.
"""

import ctypes
import os
import sys
import time

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_INSTRUCTION_BYTES = 8
# strace drops --seccomp-bpf unless it also has a command to start. This one runs once strace has attached.
_HERALD = ("/bin/sh", "-c", "echo $$")


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def wait_for_herald(announcement: int, tracer: int) -> None:
    """Returns once strace has seen it end, so that its lines and the command's do not mix."""
    herald = os.read(announcement, 32)
    while herald and os.getppid() == tracer:
        try:
            os.kill(int(herald), 0)
        except ProcessLookupError:
            return
        time.sleep(0.001)
    sys.exit(1)  # strace has ended, and said why


def install(instructions: bytes) -> None:
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)
    program = _Program(len(instructions) // _INSTRUCTION_BYTES, instructions)
    request = (_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0)
    # As strace does: setuid programs are given up only where the kernel insists.
    if prctl(*request) and (prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(*request)):
        sys.exit(f"cannot install the tracer's filter: {os.strerror(ctypes.get_errno())}")


def main() -> None:
    split = sys.argv.index("--")
    strace, command = sys.argv[2:split], sys.argv[split + 1 :]
    tracer = os.getpid()
    announcement, announce = os.pipe()
    if child := os.fork():
        os.dup2(announce, 1)
        os.execv(strace[0], [*strace, "-p", str(child), "--", *_HERALD])
    os.close(announce)
    wait_for_herald(announcement, tracer)
    install(bytes.fromhex(sys.argv[1]))
    os.execv(command[0], command)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"cannot start the tracer or its command: {error}")
