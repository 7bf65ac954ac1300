"""Anchors in a folder: `ORIGIN-HASH/SIZE.checkpoint` for each, and `ORIGIN-HASH/checkpoint` for the last."""

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firsthand_ledger.anchors.target import Log, origin_hash, size_of, tidy_note
from firsthand_ledger.files import sync_folder
from firsthand_proto.errors import UnreachableError
from firsthand_proto.note import MAX_NOTE_BYTES

_NUMBERED = "[0-9]*.checkpoint"


@dataclass(frozen=True)
class Folder:
    path: Path
    # A remembered folder that is gone may be a disk that is not mounted; a new one there anchors nothing.
    may_create: bool = True

    @property
    def name(self) -> str:
        return str(self.path)

    def read(self, origin: str) -> list[bytes]:
        try:
            return [read_note(file) for file in self._files(origin)]
        except OSError as error:
            raise UnreachableError(f"{error.filename} cannot be read: {error.strerror}") from None

    def publish(self, log: Log) -> bytes:
        try:
            if self.may_create:
                self.path.mkdir(parents=True, exist_ok=True)
            # The last two are the newest, and the largest numbered one.
            note = log.latest_extending(map(read_note, self._files(log.origin)[-2:]))
            if not self.store(log.origin, note):
                log.latest_extending([read_note(self._file(log.origin, note))])
        except OSError as error:
            raise UnreachableError(f"{self.path} cannot be written: {error.strerror}") from None
        return note

    def store(self, origin: str, note: bytes) -> bool:
        """False if a checkpoint of this size is there already."""
        file = self._file(origin, note)
        if file.exists():
            return False
        file.parent.mkdir(exist_ok=True)
        _write(file, note)
        with suppress(PermissionError):  # Write-once storage keeps only the numbered files up to date.
            _write(file.with_name("checkpoint"), note)
        sync_folder(file.parent)
        return True

    def _file(self, origin: str, note: bytes) -> Path:
        return self.path / origin_hash(origin) / f"{size_of(note):019}.checkpoint"

    def _files(self, origin: str) -> list[Path]:
        names = os.listdir(self.path)
        folder = self.path / origin_hash(origin) if origin_hash(origin) in names else self.path
        if folder.name != origin_hash(origin):
            return []
        # Unlike glob, listdir does not take a folder that it may not read for an empty one.
        files = sorted(folder / name for name in os.listdir(folder))
        return [file for file in files if file.match(_NUMBERED) or file.name == "checkpoint"]


def read_note(file: Path) -> bytes:
    with file.open("rb") as stream:
        return tidy_note(stream.read(MAX_NOTE_BYTES + 1), file)


def _write(file: Path, note: bytes) -> None:
    """Whole or not at all, and as readable to others as the umask allows."""
    draft = file.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            stream.write(note)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
