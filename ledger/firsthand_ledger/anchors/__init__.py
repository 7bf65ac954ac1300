"""Anchors: copies of the log's checkpoints, in places that its operator cannot rewrite."""

import re
from pathlib import Path

from firsthand_ledger.anchors.cosigner import read_published
from firsthand_ledger.anchors.folder import Folder, read_note
from firsthand_ledger.anchors.git import PREFIX, GitRepository
from firsthand_ledger.anchors.memory import Memory
from firsthand_ledger.anchors.target import size_of
from firsthand_ledger.endpoint import Endpoint
from firsthand_proto.errors import UnreachableError
from firsthand_proto.note import NoteKey

_GIT_REMOTE = re.compile(rf"{re.escape(PREFIX)}.*|(ssh|git)://.*|[\w.-]+@[\w.-]+:.*|\w+://.*\.git/?")


def read_anchors(target: str, origin: str) -> list[bytes]:
    """The signed checkpoints of this log that a target holds, smallest first, and not yet verified.

    A target is a checkpoint file, an anchor folder, a git repository, or the URL of a cosigner or of an
    anchor folder. Raises UnreachableError or FormatError if it cannot be read or holds none: a target
    with nothing in it must never pass for one that agrees.
    """
    notes = _read(target, origin)
    if not notes:
        shown = GitRepository(target).name if _GIT_REMOTE.fullmatch(target) else target
        raise UnreachableError(f"{shown} holds no checkpoint of the log {origin}")
    return sorted(dict.fromkeys(notes), key=size_of)


def remembered_targets(home: Path, origin: str) -> list[str]:
    """Where this machine has anchored. A cosigner is represented by the cosignatures that it gave."""
    memory = Memory(home, origin)
    return [
        str(memory.cosignatures(NoteKey.parse(known.cosigner_key))) if known.cosigner_key else known.target
        for known in memory.all()
    ]


def _read(target: str, origin: str) -> list[bytes]:
    if _GIT_REMOTE.fullmatch(target):
        return GitRepository(target).read(origin)
    if target.lower().startswith(("http://", "https://")):
        return read_published(Endpoint(target), origin)
    path = Path(target).expanduser()
    if path.exists() and not path.is_dir():
        return [read_note(path)]
    is_repository = (path / ".git").exists() or (path / "objects").is_dir()
    return Folder(path).read(origin) + (
        GitRepository(str(path.resolve())).read(origin) if is_repository else []
    )
