"""Private, durable files, and locks between processes."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO, TYPE_CHECKING

from firsthand_proto.errors import FirsthandError, FormatError

# Commands import this before they launch the embedded server, so what is slow to load is imported on use.
if TYPE_CHECKING:
    from firsthand_proto.keys import SigningKey

_LONGEST_SOCKET_FOLDER = 75  # a socket's whole path has to fit in about 104 bytes


def private_folder(path: Path) -> Path:
    """Makes the folder if need be, so that it outlasts a power cut, as the files flushed into it must."""
    if path.is_dir():
        return path
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    with suppress(OSError):  # a parent that cannot be listed cannot be flushed, nor can every file system
        sync_folder(path.parent)
    return path


def socket_folder(state: Path) -> Path:
    """Where the sockets for the state in this folder go: inside it, if a socket's address can say so."""
    inside = state / "sockets"
    name = os.fsencode(inside)
    if len(name) <= _LONGEST_SOCKET_FOLDER and name.translate(None, b"/._-").isalnum():
        return inside
    return Path("/tmp", f"firsthand-{os.geteuid()}-{sha256(name).hexdigest()[:16]}")


def own_folder(path: Path) -> Path:
    """A private folder in a place where another user might have made it first."""
    status = private_folder(path).lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise FirsthandError(f"{path} must belong to you and be closed to others; remove it and try again")
    return path


def write_private(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, also after a crash, and other users see neither."""
    descriptor, draft = tempfile.mkstemp(dir=private_folder(path.parent), prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
    sync_folder(path.parent)


def read_pem(path: Path) -> bytes:
    """Also one that an editor saved with a byte-order mark."""
    from firsthand_proto.text import decode_text

    return decode_text(path.read_bytes()).encode()


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def try_lock(file: IO[bytes] | int) -> bool:
    """Locks an open file or folder for as long as it stays open, unless someone else has a lock on it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class KeyFolder:
    """The keys of one role, past and present, each in a PEM file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> "SigningKey":
        from firsthand_proto.keys import SigningKey

        key = SigningKey.generate()
        write_private(self.path / f"{key.public.hex()[:16]}.pem", key.to_pem())
        return key

    def keys(self) -> "Iterator[SigningKey]":
        from firsthand_proto.keys import SigningKey

        for file in sorted(self.path.glob("*.pem")):
            try:
                yield SigningKey.from_pem(read_pem(file))
            except FormatError as error:
                raise FormatError(f"{file}: {error}") from error

    def find(self, public: bytes) -> "SigningKey":
        for key in self.keys():
            if key.public == public:
                return key
        raise FirsthandError(
            f"this ledger's key {public.hex()[:16]} is not in {self.path}; "
            "copy it there from the machine that made it"
        )
