"""A file's text, from a commit or from the disk."""

import os
from pathlib import Path

from firsthand.git.repository import Repository
from firsthand_proto.errors import FirsthandError
from firsthand_reconciler.lines.alignment import kept
from firsthand_reconciler.lines.fitting import Text

_LARGEST_FILE = 16 << 20
_SNIFFED_BYTES = 8000  # as git tells text from other data
_MOST_RENAMED = 200  # files that are gone, among which a new one's old name is looked for


def read_file(repository: Repository | None, path: str, commit: str | None) -> Text:
    """From a commit, or else from the disk. Without a repository, the path is relative to the root folder."""
    whole = (repository.top if repository else Path("/")) / path
    data = repository.blob(f"{commit}:{path}") if repository and commit else None
    if commit is None and whole.is_file():
        with whole.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    if data is None:
        raise FirsthandError(
            f"commit {commit[:12]} has no file {path}" if commit else f"there is no file {whole}"
        )
    if len(data) > _LARGEST_FILE:
        raise FirsthandError(f"{path} is larger than {_LARGEST_FILE >> 20} MiB, which is the limit for blame")
    return Text(data)


def has_lines(data: bytes | None) -> bool:
    """Whether it is a file's text, and within the limit."""
    return data is not None and len(data) <= _LARGEST_FILE and b"\0" not in data[:_SNIFFED_BYTES]


def path_in(repository: Repository, head: str, path: str, text: Text) -> str | None:
    """The path that a file on the disk has in HEAD. It may have been renamed since."""
    if repository.blob(f"{head}:{path}") is not None:
        return path
    tracked = repository.text("ls-tree", "-r", "-z", "--name-only", head).split("\0")
    gone = [name for name in tracked if not os.path.lexists(repository.top / name)][:_MOST_RENAMED]
    blobs = repository.blobs(f"{head}:{name}" for name in gone)
    shares = {
        name: _share(Text(data), text) for name in gone if has_lines(data := blobs[f"{head}:{name}"] or b"")
    }
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] >= 0.5 else None


def _share(old: Text, new: Text) -> float:
    shared = sum(len(new.lines[at].strip()) for at in kept(old.lines, new.lines))
    return shared / max(1, *(sum(len(line.strip()) for line in text.lines) for text in (old, new)))
