"""Reading files that a harness controls, from outside its sandbox."""

import hashlib
import os
import stat
from dataclasses import dataclass, replace

LARGEST_HASHED = 512 << 20
LARGEST_DIFFED = 256 << 10
CLOCK_TICK_US = 10_000  # file times may lag the clock by this much


@dataclass(frozen=True, slots=True)
class Content:
    stamp: tuple[int, int, int]  # differs whenever the file has been changed
    permissions: int | None = None  # None for a link
    sha256: str | None = None  # None if the file was too large, or was not read
    data: bytes | None = None  # of a small file

    @property
    def size(self) -> int:
        return self.stamp[1]

    @property
    def changed_us(self) -> int:
        return self.stamp[2] // 1000


def stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns  # unlike mtime, ctime cannot be set back


def unread(status: os.stat_result) -> Content:
    """What is known of a file without opening it."""
    return Content(stamp(status), _permissions(status))


def read_content(path: str, largest: int = LARGEST_HASHED) -> Content | None:
    """None unless `path` is a file or a link. No link is followed, since it may lead to what is hidden."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return _of(status, b"link to " + os.fsencode(os.readlink(path)) + b"\n")
        if not stat.S_ISREG(status.st_mode):
            return None
    except OSError:
        return None
    try:
        return _read_file(path, largest) if status.st_size <= largest else unread(status)
    except OSError:
        return unread(status)


def _read_file(path: str, largest: int) -> Content | None:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if os.readlink(f"/proc/self/fd/{file.fileno()}") != path or not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size <= LARGEST_DIFFED:
            return _of(status, file.read(status.st_size))
        if status.st_size > largest:
            return unread(status)
        return replace(unread(status), sha256=hashlib.file_digest(file, "sha256").hexdigest())


def _of(status: os.stat_result, data: bytes) -> Content:
    return Content(stamp(status), _permissions(status), hashlib.sha256(data).hexdigest(), data)


def _permissions(status: os.stat_result) -> int | None:
    return None if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)
