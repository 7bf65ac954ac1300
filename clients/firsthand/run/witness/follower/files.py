"""Lists and reads a record's files. The harness controls them, and the follower can read more than it can."""

import errno
import fnmatch
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_FILE_BYTES = 256 * 2**20
_MAX_DEPTH = 32
_EVERYTHING = ("**", "*")
# Only a wildcard passes these over: a file that is named outright is copied.
_NO_RECORD = (".git", "node_modules", ".venv", "__pycache__", "*-wal", "*-shm", "*-journal", "*.lock")
_CREDENTIALS = (".env", ".env.*", "auth.json", ".credentials.json", "oauth_creds.json", "providers.json")
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class NotCopiedError(Exception):
    """The message is the reason."""


@dataclass(frozen=True)
class Stamp:
    """Differs whenever the file does. A harness can set a file's modification time, but not its change time."""

    size: int
    changed_ns: int
    inode: int
    journal: tuple[int, int] | None  # SQLite's write-ahead log, which changes while the database does not

    @property
    def name(self) -> str:
        """Tells this state of this file from any other, and says nothing of its content."""
        return f"{self.inode}@{self.changed_ns}"


class RecordFiles:
    def __init__(self, root: Path, patterns: Sequence[str], hidden: Sequence[Path]) -> None:
        # Links that are there at the opening are the user's. Any that appear later are the harness's.
        self.root = Path(os.path.realpath(root))
        self._patterns = [tuple(pattern.split("/")) for pattern in patterns]
        self._hidden = {os.path.realpath(path) for path in (*hidden, Path("/proc"), Path("/sys"))}
        self._links: dict[str, str] = {}  # to folders, by path under the root: where each led at the opening
        self._is_opening = True

    def scan(self) -> dict[str, Stamp]:
        """The record's files, by path under the root. The first scan is the opening."""
        found = (item for parts in self._patterns for item in self._matches(str(self.root), "", parts))
        stamps = dict(sorted(found, key=lambda item: item[0]))
        self._is_opening = False
        return stamps

    def behind_links(self, path: str) -> Path:
        """The path with the user's own links to folders resolved, and no others."""
        folder = self._folder_of(path)
        return Path(self._links[folder], path.removeprefix(folder)) if folder else self.root / path

    def locate(self, path: str) -> Path:
        """Where the file really is. A link is followed only if it stays inside the record's folder."""
        real = Path(os.path.realpath(self.behind_links(path)))
        if not real.is_relative_to(self._links.get(self._folder_of(path), self.root)):
            raise NotCopiedError("it is a link that leads out of the record's folder")
        if self._is_hidden(real):
            raise NotCopiedError("it is a file that the harness may not read")
        return real

    def read(self, path: str, first: int | None = None) -> bytes:
        """The file, or only its first bytes. Raises FileNotFoundError if it has gone."""
        try:
            descriptor = _open_without_links(self.locate(path))
        except FileNotFoundError:
            raise
        except OSError as error:
            raise NotCopiedError("it is a link" if error.errno == errno.ELOOP else error.strerror) from error
        try:
            return _read_regular(descriptor, first)
        finally:
            os.close(descriptor)

    def _matches(self, folder: str, prefix: str, parts: tuple[str, ...]) -> Iterator[tuple[str, Stamp]]:
        if folder in self._hidden or prefix.count("/") > _MAX_DEPTH:
            return
        part, rest = parts[0], parts[1:]
        if part == "**":
            yield from self._matches(folder, prefix, rest)
        entries = _entries(folder)
        for name, entry in entries.items():
            if not _is_wanted(name, part):
                continue
            if rest and (inner := self._folder_at(entry, f"{prefix}{name}/", parts)):
                yield from self._matches(inner, f"{prefix}{name}/", parts if part == "**" else rest)
            elif not rest and (stamp := _stamp(entry, entries.get(f"{name}-wal"))):
                yield prefix + name, stamp

    def _folder_at(self, entry: os.DirEntry[str], path: str, parts: tuple[str, ...]) -> str | None:
        if not entry.is_symlink():
            self._links.pop(path, None)
            return entry.path if entry.is_dir(follow_symlinks=False) else None
        real = os.path.realpath(entry.path)
        leads_back = Path(entry.path).is_relative_to(real) or real in self._links.values()
        # A folder that is copied whole may be a workspace, whose links lead anywhere.
        is_on_the_way = self._is_opening and parts != _EVERYTHING and os.path.isdir(real)
        if is_on_the_way and not leads_back and not self._is_hidden(Path(real)):
            self._links[path] = real
        return real if self._links.get(path) == real else None

    def _folder_of(self, path: str) -> str:
        return max((folder for folder in self._links if path.startswith(folder)), key=len, default="")

    def _is_hidden(self, real: Path) -> bool:
        return any(str(part) in self._hidden for part in (real, *real.parents))


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:
        return {}


def _is_wanted(name: str, part: str) -> bool:
    if part in ("*", "**"):
        return not any(fnmatch.fnmatchcase(name, pattern) for pattern in _NO_RECORD + _CREDENTIALS)
    return fnmatch.fnmatchcase(name, part)


def _stamp(entry: os.DirEntry[str], journal: os.DirEntry[str] | None) -> Stamp | None:
    status, log = _status(entry), journal and _status(journal)
    if status is None or entry.is_dir(follow_symlinks=False):
        return None
    written = (log.st_size, log.st_mtime_ns) if log and log.st_size else None
    return Stamp(status.st_size, status.st_ctime_ns, status.st_ino, written)


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    for follow in (True, False):
        try:
            return entry.stat(follow_symlinks=follow)
        except OSError:
            continue
    return None


def _open_without_links(path: Path) -> int:
    """Walks down one folder at a time, so that a link swapped in after `locate` is refused too."""
    folder = os.open("/", _FOLDER)
    try:
        for name in path.parts[1:-1]:
            inner = os.open(name, _FOLDER, dir_fd=folder)
            os.close(folder)
            folder = inner
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        return os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    finally:
        os.close(folder)


def _read_regular(descriptor: int, first: int | None) -> bytes:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise NotCopiedError("it is not a regular file")
    if first is None and status.st_size > MAX_FILE_BYTES:
        raise NotCopiedError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
    with open(descriptor, "rb", closefd=False) as file:
        return file.read(status.st_size if first is None else first)
