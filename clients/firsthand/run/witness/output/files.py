"""Reads the file that a command prints to. The command keeps it, since programs treat a pipe differently."""

import hashlib
import os

from firsthand.run.witness.output import procfs
from firsthand.run.witness.output.kept import END_BYTES, Kept

_LARGEST_DIGESTED = 1 << 30
_PIECE_BYTES = 1 << 18


class PrintedFile:
    """What is added to a file between a command's start and its end."""

    def __init__(self, pid: int, descriptors: list[int]) -> None:
        self.descriptors = descriptors
        self.at_exit: int | None = None
        flags, position = procfs.flags_and_position(pid, descriptors[0])
        self._file = os.open(f"/proc/{pid}/fd/{descriptors[0]}", os.O_RDONLY)
        status = os.fstat(self._file)
        self.identity = status.st_dev, status.st_ino
        self._start = status.st_size if flags & os.O_APPEND else position
        self._ends: Kept | None = None

    def note_exit(self) -> None:
        """Called while the command is held, so before its harness would touch the file."""
        self._ends = self._read_ends()
        self.at_exit = self._ends.size

    def kept(self) -> Kept:
        """The digest is taken only now, so that no command waits for it."""
        ends = self._ends or self._read_ends()
        if not ends.tail:
            return ends._replace(sha256=hashlib.sha256(ends.head).hexdigest())
        if ends.size > _LARGEST_DIGESTED:
            return ends
        digest = hashlib.sha256()
        for at in range(0, ends.size, _PIECE_BYTES):
            digest.update(self._read(at, min(_PIECE_BYTES, ends.size - at)))
        has_stayed = self._read(ends.size - END_BYTES, END_BYTES) == ends.tail
        return ends._replace(sha256=digest.hexdigest() if has_stayed else None)

    def close(self) -> None:
        """Frees the file, which its harness may have removed."""
        os.close(self._file)

    def _read_ends(self) -> Kept:
        size = max(os.fstat(self._file).st_size - self._start, 0)
        if size <= 2 * END_BYTES:
            whole = self._read(0, size)
            return Kept(len(whole), None, whole, b"")
        return Kept(size, None, self._read(0, END_BYTES), self._read(size - END_BYTES, END_BYTES))

    def _read(self, at: int, count: int) -> bytes:
        return os.pread(self._file, count, self._start + at)
