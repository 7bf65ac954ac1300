"""Reading files that a harness controls, from outside its sandbox."""

import hashlib
import os
import stat
from dataclasses import dataclass

LARGEST_HASHED = 512 << 20
LARGEST_DIFFED = 256 << 10


@dataclass(frozen=True, slots=True)
class Content:
    stamp: tuple[int, int, int]  # differs whenever the file has been changed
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
        return _read_file(path, largest) if status.st_size <= largest else Content(stamp(status))
    except OSError:
        return Content(stamp(status))


def _read_file(path: str, largest: int) -> Content | None:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if os.readlink(f"/proc/self/fd/{file.fileno()}") != path or not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size <= LARGEST_DIFFED:
            return _of(status, file.read(status.st_size))
        if status.st_size > largest:
            return Content(stamp(status))
        return Content(stamp(status), hashlib.file_digest(file, "sha256").hexdigest())


def _of(status: os.stat_result, data: bytes) -> Content:
    return Content(stamp(status), hashlib.sha256(data).hexdigest(), data)
