"""What a record's files held when the run opened. It stays in memory unless this run continues them."""

from collections.abc import Sequence
from contextlib import suppress

from firsthand.run.witness.follower.database import MAGIC, Database
from firsthand.run.witness.follower.files import NotCopiedError, RecordFiles, Stamp
from firsthand.run.witness.follower.place import RecordPlace

# Years of sessions can lie in one folder, and a run must start quickly. The latest are the ones resumed.
_KEPT_BYTES = 96 * 2**20
_KEPT_FILES = 4000
_APPEND_ONLY = (".jsonl", ".md", ".history")


class Opening:
    def __init__(self, files: RecordFiles, place: RecordPlace, argv: Sequence[str]) -> None:
        self.stamps = files.scan()
        self.databases: dict[str, Database] = {}
        self._files = files
        self._contents: dict[str, bytes] = {}
        words = " ".join(argv).replace("-", "")

        def likelihood(path: str) -> tuple[bool, int]:
            is_asked_for = (place.session_of(path) or path).replace("-", "") in words
            return is_asked_for, self.stamps[path].changed_ns

        room = _KEPT_BYTES
        for path in sorted(self.stamps, key=likelihood, reverse=True)[:_KEPT_FILES]:
            with suppress(NotCopiedError, FileNotFoundError):
                room -= self._keep(path, room)

    def content(self, path: str, now: bytes, stamp_now: Stamp) -> bytes | None:
        """None if it was too old to be kept, and cannot be told from the file as it is now."""
        if path in self._contents:
            return self._contents[path]
        stamp = self.stamps[path]
        if path.endswith(_APPEND_ONLY) or stamp_now == stamp:
            return now[: stamp.size]
        return None

    def _keep(self, path: str, room: int) -> int:
        fits = self.stamps[path].size <= room
        if self._files.read(path, len(MAGIC)) == MAGIC:
            database = self.databases[path] = Database(self._files.locate(path), is_new=False)
            if fits and not database.is_shared():
                self._contents[path] = database.whole()
        elif fits:
            self._contents[path] = self._files.read(path)
        return len(self._contents.get(path, b""))
