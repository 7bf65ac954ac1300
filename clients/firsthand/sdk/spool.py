"""Signed batches on disk, until the ledger has them.

A spool file is its domain, then records: a four-byte length, a CRC-32 and an `AppendRequest`. Its
process holds a lock on it; a file that nobody holds is an orphan, which the next command delivers.
"""

import fcntl
import os
import secrets
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from firsthand_ledger.files import private_folder, sync_folder, try_lock
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.layout import domain

DEFAULT_LIMIT = 1 << 30

_MAGIC = domain("spool")
_REUSED_BYTES = 4 << 20
_flush_data = getattr(os, "fdatasync", os.fsync)
_RECORD = struct.Struct(">II")


class SpoolFullError(FirsthandError):
    """The ledger is away, and the spool is at its bound or the disk is full."""


def spool_limit() -> int:
    given = os.environ.get("FIRSTHAND_SPOOL_BYTES", "").strip() or str(DEFAULT_LIMIT)
    if not given.isdecimal():
        raise FirsthandError(f"FIRSTHAND_SPOOL_BYTES must be a number of bytes, not {given!r}")
    return int(given)


class Spool:
    """One writer's spool in one process. The file exists only while it holds something.

    A write-ahead spool is used for every flush, so it is emptied instead, until its process leaves it.
    """

    def __init__(self, folder: Path, writer: str) -> None:
        self._path = folder / f"{writer}.{secrets.token_hex(8)}.spool"
        self._limit = spool_limit()
        self._descriptor: int | None = None
        self._size = 0
        self.is_write_ahead = False

    def write(self, records: Sequence[bytes]) -> list[int]:
        """All are flushed on return, or none is kept. Returns where each one starts."""
        parts, offsets, end = [] if self._size else [_MAGIC], [], self._size or len(_MAGIC)
        for record in records:
            parts += [_RECORD.pack(len(record), zlib.crc32(record)), record]
            offsets.append(end + _RECORD.size)
            end += _RECORD.size + len(record)
        if end > self._limit:
            raise SpoolFullError(
                f"the ledger is away and the spool is at its bound of {self._limit} bytes (FIRSTHAND_SPOOL_BYTES)"
            )
        try:
            self._flush(b"".join(parts))
        except OSError as error:
            raise SpoolFullError(f"the ledger is away and the spool cannot be written: {error}") from error
        self._size = end
        return offsets

    def read(self, offset: int, size: int) -> bytes:
        assert self._descriptor is not None
        return os.pread(self._descriptor, size, offset)

    def clear(self) -> None:
        used, self._size = self._size, 0
        if not self.is_write_ahead or self._descriptor is None or used > _REUSED_BYTES:
            self.leave()
            return
        try:
            # Blanked, not truncated: flushing a file whose size has changed takes several times as long.
            os.pwrite(self._descriptor, bytes(used - len(_MAGIC)), len(_MAGIC))
        except OSError:  # a full disk that copies on write
            self.leave()

    def leave(self) -> None:
        """Lets go of the file, so that a later command delivers it."""
        if self._descriptor is not None:
            if not self._size:
                self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
        self._descriptor, self._size = None, 0

    def _flush(self, data: bytes) -> None:
        if self._descriptor is None:
            # Locked before it gets its name, or another command could take it for an orphan.
            draft = private_folder(self._path.parent) / f"{self._path.name}.draft"
            descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            draft.rename(self._path)
            sync_folder(self._path.parent)
            self._descriptor = descriptor
        try:
            written = 0
            while written < len(data):
                written += os.pwrite(self._descriptor, memoryview(data)[written:], self._size + written)
            _flush_data(self._descriptor)
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise


def orphans(folder: Path) -> Iterator[tuple[str, Path, BinaryIO]]:
    """Each file that no process holds, with its writer's name, locked while it is being yielded."""
    for path in sorted(folder.glob("*.spool")):
        try:
            file = path.open("rb")
        except FileNotFoundError:
            continue
        with file:
            if try_lock(file) and path.exists():
                yield path.name.rsplit(".", 2)[0], path, file


def records(file: BinaryIO) -> Iterator[bytes]:
    """A last record that is torn was never reported durable, and is dropped. Other damage is an error."""
    if not _MAGIC.startswith(file.read(len(_MAGIC))):
        raise FormatError("not a version 1 spool")
    while len(header := file.read(_RECORD.size)) == _RECORD.size:
        size, checksum = _RECORD.unpack(header)
        record = file.read(size)
        if size and len(record) == size and zlib.crc32(record) == checksum:
            yield record
        elif file.read().strip(b"\0"):
            raise FormatError("the spool is damaged")


def rewrite(path: Path, kept: Iterable[bytes]) -> None:
    """Replaces an orphan's records, all or none. With none to keep, the file goes."""
    draft = path.with_name(f"{path.name}.draft")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            for record in kept:
                file.write(b"" if file.tell() else _MAGIC)
                file.write(_RECORD.pack(len(record), zlib.crc32(record)) + record)
            file.flush()
            os.fsync(file.fileno())
        if draft.stat().st_size:
            draft.replace(path)
        else:
            path.unlink()
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
