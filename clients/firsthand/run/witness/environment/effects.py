"""What one system call did to files and sockets."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from firsthand.run.witness.environment.facts import (
    UNREADABLE,
    Blinded,
    Bound,
    Connected,
    Fact,
    Reached,
    Touched,
)
from firsthand.run.witness.environment.strace import CHMODS, OPENS, Call, texts
from firsthand_proto.environment import Action

_PORT = re.compile(rb"sin6?_port=htons\((\d+)\)")
_ADDRESS = re.compile(rb'(?:inet_addr\(|AF_INET6, )"([^"]*)"')
_SOCKET_FILE = re.compile(rb'sun_path=("(?:[^"\\]|\\.)+")')  # an abstract name has @ before its quote
_WRITING = re.compile(rb"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC")
_PERMISSIONS = re.compile(rb", (0[0-7]*)(?:,|$)")
_THROUGH_PROC = re.compile(r"/+(?:proc/+(?:self|thread-self|\d+)|dev)/+(exe|cwd|root|fd/+\d+)(?![^/])")
_LISTENER = Blinded("a process took over system calls with a seccomp listener, which outranks the tracer")


@dataclass(slots=True)
class View:
    """What the paths in one process's calls are relative to."""

    cwd: str
    executable: str = ""
    opened: dict[str, str] = field(default_factory=dict)  # folders and written files, as "fd/N"

    def path(self, named: str) -> str | None:
        """None if it leads through a descriptor that was not seen being opened."""
        path = os.path.join(self.cwd, named)
        if (link := _THROUGH_PROC.match(path)) is None:
            return path
        known = {"exe": self.executable, "cwd": self.cwd, "root": "/", **self.opened}.get(link[1])
        return known.rstrip("/") + path[link.end() :] if known else None


def effects(program: int, view: View, call: Call) -> Iterator[Fact]:
    """For any call but those that start, end, move or signal a process."""
    if call.name in ("bind", "connect"):
        yield from _addressed(program, view, call)
    elif not call.succeeded:
        return
    elif call.name == "seccomp":
        if b"NEW_LISTENER" in call.arguments:
            yield _LISTENER
    elif call.name in OPENS:
        yield from _opened(program, view, call)
    elif call.name in CHMODS:
        yield from _permitted(program, view, call)
    elif b"AT_REMOVEDIR" not in call.flags():
        yield from _named(program, view, call)


def _addressed(program: int, view: View, call: Call) -> Iterator[Fact]:
    if named := _SOCKET_FILE.search(call.arguments):
        if call.succeeded:
            name = texts(named[1])[0]
            path = view.path(name) or name
            at = call.clock_us
            yield Bound(at, program, _entry(path)) if call.name == "bind" else Reached(at, program, path)
        return
    port, address = _PORT.search(call.flags()), _ADDRESS.search(call.arguments)
    # A connection that does not block, or that a signal interrupted, goes on being made.
    has_begun = call.succeeded or call.result.startswith((b"-1 EINPROGRESS", b"-1 EINTR", b"?"))
    if call.name == "connect" and port and address and has_begun:
        yield Connected(call.clock_us, program, address[1].decode(), int(port[1]))


def _opened(program: int, view: View, call: Call) -> Iterator[Fact]:
    flags = b"O_CREAT|O_TRUNC" if call.name == "creat" else call.flags()
    # The kernel's own name for the file is best, but a process can keep its descriptors private.
    named = (os.path.realpath(path) for path in map(view.path, call.paths()) if path)
    path = next(itertools.chain(texts(call.result), named), "").removesuffix(" (deleted)")
    view.opened[f"fd/{call.result.partition(b'<')[0].decode()}"] = path
    if not _WRITING.search(flags) or b"O_TMPFILE" in flags:
        return
    is_new = b"O_EXCL" in flags and b"O_CREAT" in flags
    action: Action = "append" if b"O_APPEND" in flags else "update"
    if is_new or b"O_TRUNC" in flags:
        action = "replace"
    yield Touched(call.clock_us, program, action, path, is_new=is_new) if path else UNREADABLE


def _permitted(program: int, view: View, call: Call) -> Iterator[Fact]:
    if call.name != "fchmod":
        named = call.paths()
    elif b"(deleted)" in call.arguments:
        return
    else:
        named = call.texts() or [f"/proc/self/fd/{call.arguments.partition(b',')[0].decode()}"]
    if named and not named[0].startswith("/") and call.name == "fchmod":
        return  # a socket or a pipe
    path, permissions = view.path(named[0]) if named else None, _PERMISSIONS.search(call.flags())
    if path and permissions:
        yield Touched(
            call.clock_us, program, "chmod", os.path.realpath(path), permissions=int(permissions[1], 8)
        )
    else:
        yield UNREADABLE


def _named(program: int, view: View, call: Call) -> Iterator[Fact]:
    """The calls that rename, remove, shorten or link a file."""
    named = call.paths()[1:] if call.name.startswith("symlink") else call.paths()
    paths = [_entry(path) for path in map(view.path, named) if path]
    at = call.clock_us
    if not paths or len(paths) < len(named):
        yield UNREADABLE
    elif call.name.startswith("rename"):
        yield Touched(at, program, "rename", paths[-1], paths[0])
    elif call.name.startswith("unlink"):
        yield Touched(at, program, "delete", paths[0])
    elif call.name.startswith("truncate"):
        yield Touched(at, program, "update", os.path.realpath(paths[0]))
    elif call.name.startswith("link"):  # the file can now be written under its other name
        yield Touched(at, program, "replace", paths[-1], linked=paths[0], is_new=True)
        yield Touched(at, program, "update", paths[0])
    else:
        target = os.path.normpath(os.path.join(os.path.dirname(paths[-1]), call.texts()[0]))
        yield Touched(at, program, "replace", paths[-1], linked=target, is_new=True)


def _entry(path: str) -> str:
    """Resolves links in the folders of a path. A link at its end is itself what is renamed or removed."""
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.join(os.path.realpath(folder), name)
