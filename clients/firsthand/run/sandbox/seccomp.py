"""A seccomp filter against typing into the user's terminal, which the harness shares.

Without it, TIOCSTI would let the harness leave a command for the user's shell to run outside the sandbox.
bubblewrap's own cure, a new session, would take job control and /dev/tty away.
"""

import errno
import platform
import struct

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _SECOND_ARGUMENT = 0, 4, 24  # offsets in seccomp_data; the kernel reads 32 bits too
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
# (audit architecture, number of ioctl) for every calling convention that a machine accepts
_IOCTL = {
    "x86_64": ((0xC000003E, 16), (0xC000003E, 0x40000000 | 514), (0x40000003, 54)),
    "aarch64": ((0xC00000B7, 29), (0x40000028, 54)),
}


def terminal_filter() -> bytes | None:
    """The compiled filter, or None on a processor whose numbers are not listed here."""
    conventions = _IOCTL.get(platform.machine())
    if conventions is None:
        return None
    program = []
    for architecture, number in conventions:
        program += [
            (_LOAD, 0, 0, _ARCHITECTURE),
            (_JUMP_IF_EQUAL, 0, 6, architecture),
            (_LOAD, 0, 0, _NUMBER),
            (_JUMP_IF_EQUAL, 0, 4, number),
            (_LOAD, 0, 0, _SECOND_ARGUMENT),
            (_JUMP_IF_EQUAL, 1, 0, _TIOCSTI),
            (_JUMP_IF_EQUAL, 0, 1, _TIOCLINUX),
            (_RETURN, 0, 0, _REFUSE),
        ]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
