"""A stranger's zip, opened within limits. Nothing is extracted, and nothing inside is opened as a zip."""

import errno
import io
import stat
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import BinaryIO

from firsthand_proto.bundle.members import MAX_MEMBERS, MAX_SMALL_MEMBER_BYTES, check_name
from firsthand_proto.errors import FormatError

MAX_EXPANSION = 200  # times the zip's own size
EXPANSION_ALLOWANCE = 64 << 20

_MAX_DIRECTORY_BYTES = 8 << 20
_BLOCK_BYTES = 1 << 20
_ENCRYPTED = 0x41


class MemberStream:
    """Hashes what passes through."""

    def __init__(self, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        with _zip_errors():
            self._file = archive.open(info)
        self._hash = sha256()

    def read(self, size: int) -> bytes:
        with _zip_errors():
            data = self._file.read(size)
        self._hash.update(data)
        return data

    def digest(self) -> bytes:
        """Of the whole member, however much of it was read so far."""
        while self.read(_BLOCK_BYTES):
            pass
        return self._hash.digest()


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        size = file.seek(0, io.SEEK_END)
        guarded = _Guarded(file)
        try:
            with _zip_errors():
                self._zip = zipfile.ZipFile(guarded)
        except FormatError as error:
            raise FormatError(f"not a bundle, or one that was cut short: {error}") from error
        guarded.opened = True
        infos = self._zip.infolist()
        _check_limits(infos, size)
        files = [info for info in infos if not (info.orig_filename.endswith("/") and info.file_size == 0)]
        self._infos = {_name(info): info for info in files}
        self.duplicates = [name for name, count in Counter(map(_name, files)).items() if count > 1]
        for info in files:
            # SHA-256 does the CRC's job, and zipfile skips the CRC of a member that states none.
            del info.CRC
            # zipfile would silently drop what lies past the stated size, where other tools unpack it.
            info.file_size += 1

    @property
    def names(self) -> set[str]:
        return set(self._infos)

    def open(self, name: str) -> MemberStream:
        return MemberStream(self._zip, self._infos[name])

    def check_small(self, name: str) -> None:
        if self._infos[name].file_size > MAX_SMALL_MEMBER_BYTES:
            raise FormatError(f"its member {name} is past the limit of {MAX_SMALL_MEMBER_BYTES} bytes")

    def read(self, name: str) -> bytes:
        return self.open(name).read(MAX_SMALL_MEMBER_BYTES)


class _Guarded:
    """zipfile reads the whole directory in one call, however large the file says that it is."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.opened = False

    def read(self, size: int = -1, /) -> bytes:
        if size > _MAX_DIRECTORY_BYTES and not self.opened:
            raise FormatError(f"its directory is past the limit of {_MAX_DIRECTORY_BYTES} bytes")
        return self._file.read(size)

    def seek(self, offset: int, whence: int = 0, /) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def seekable(self) -> bool:
        return True


def _name(info: zipfile.ZipInfo) -> str:
    """Tools that pack a bundle again often write UTF-8 without saying so."""
    if info.flag_bits & 0x800:
        return info.orig_filename
    return info.orig_filename.encode("cp437").decode(errors="replace")


def _check_limits(infos: list[zipfile.ZipInfo], size: int) -> None:
    if len(infos) > MAX_MEMBERS:
        raise FormatError(f"it has more than {MAX_MEMBERS} members")
    for info in infos:
        for name in (_name(info), info.filename):
            check_name(name.removesuffix("/"))
        if stat.S_ISLNK(info.external_attr >> 16):
            raise FormatError(f"its member {info.filename} is a link, which could lead out of its folder")
        if info.flag_bits & _ENCRYPTED or info.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise FormatError(f"its member {info.filename} is encrypted, or neither stored nor deflated")
    if sum(info.compress_size for info in infos) > size:
        raise FormatError("its members overlap, or are larger than the file")
    if (unpacked := sum(info.file_size for info in infos)) > EXPANSION_ALLOWANCE + MAX_EXPANSION * size:
        raise FormatError(
            f"it would unpack to {unpacked:,} bytes, past the limit of {MAX_EXPANSION} times its size"
        )


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError) as error:
        raise FormatError(str(error) or "the zip ends too early") from error
    except NotImplementedError as error:
        raise FormatError(f"the zip uses {error}") from error
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        raise FormatError("the zip points outside itself") from error
