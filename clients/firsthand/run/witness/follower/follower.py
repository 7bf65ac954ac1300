import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from firsthand.run.witness.follower.database import MAGIC, Database
from firsthand.run.witness.follower.files import NotCopiedError, RecordFiles, Stamp
from firsthand.run.witness.follower.inheritance import Inheritance
from firsthand.run.witness.follower.opening import Opening
from firsthand.run.witness.follower.place import Earlier, RecordPlace
from firsthand.run.witness.follower.traffic import Traffic
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.payloads import Appender, to_json
from firsthand_reconciler.secrets.sightings import SightingWriter

_PAUSE_SECONDS = 0.2
_IDLE_SHARE = 10  # a large record is looked at less often, so that following takes a tenth of a core at most


class Follower:
    """Make it before the harness starts, and keep the context open until the harness has exited.

    `wrote(path)` says whether the harness's own processes wrote a file, if a witness knows that.
    """

    def __init__(
        self,
        chain: Appender,
        place: RecordPlace,
        traffic: Traffic,
        *,
        argv: Sequence[str] = (),
        hidden: Sequence[Path] = (),
        secrets: Mapping[str, str] | None = None,
        wrote: Callable[[Path], bool] | None = None,
    ) -> None:
        self._chain, self._bodies = chain, SightingWriter(chain, secrets or {})
        self._place, self._traffic, self._wrote = place, traffic, wrote
        self._files = RecordFiles(place.root, place.patterns, hidden)
        self._opening = Opening(self._files, place, argv)
        self._databases = dict(self._opening.databases)
        self._older_sessions = set(map(place.session_of, self._opening.stamps))
        self._sessions: set[str] = set()
        self._looked_at: dict[str, Stamp] = {}
        self._digests: dict[str, bytes] = {}
        self._copied_at: dict[str, Stamp] = {}
        self._inherited: dict[str, Inheritance | None] = {}  # None once its baseline is settled
        self._removed: set[str] = set()
        self.skipped: dict[str, str] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="follower", daemon=True)

    @property
    def copied(self) -> list[str]:
        return list(self._digests)

    def __enter__(self) -> "Follower":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self.look(last=True)

    def look(self, *, last: bool = False) -> None:
        """Copies what has changed. The last look trusts no file's times, and reports what it cannot copy."""
        stamps = self._files.scan()
        for path in self._ours(stamps, last):
            if last or self._looked_at.get(path) != stamps[path]:
                self._try_to_copy(path, stamps[path], last)
        for path in sorted(self._digests.keys() - stamps.keys() - self._removed):
            self._chain.append("record.removed", to_json({"v": 1, "path": path}))
            self._removed.add(path)
            self._looked_at.pop(path, None)

    def _follow(self) -> None:
        pause = _PAUSE_SECONDS
        while not self._stop.wait(pause):
            began = time.thread_time()
            with suppress(FirsthandError):  # a full spool may drain; the last look raises if it has not
                self.look()
            pause = max(_PAUSE_SECONDS, (time.thread_time() - began) * _IDLE_SHARE)

    def _ours(self, stamps: Mapping[str, Stamp], last: bool) -> list[str]:
        changed = [path for path, stamp in stamps.items() if stamp != self._opening.stamps.get(path)]
        if self._place.session_pattern is None:
            return changed
        undecided = defaultdict(list)
        for path in changed:
            if (session := self._place.session_of(path)) and session not in self._sessions:
                undecided[session].append(path)
        self._sessions.update(name for name, paths in undecided.items() if self._is_ours(name, paths))
        if last and not self._sessions:
            contents = {name: partial(self._content, paths) for name, paths in undecided.items()}
            self._sessions.update(
                name for name in contents if self._was_witnessed(name, contents[name], True)
            )
        return [path for path in stamps if self._place.session_of(path) in self._sessions]

    def _is_ours(self, session: str, changed: Sequence[str]) -> bool:
        if self._wrote and not any(self._wrote(self._files.behind_links(path)) for path in changed):
            return self._traffic.names(session)
        # Having written an older session is not enough: harnesses tidy and summarise those.
        if self._wrote and session not in self._older_sessions:
            return True
        return self._was_witnessed(session, partial(self._content, changed), False)

    def _was_witnessed(self, session: str, content: Callable[[], bytes], may_guess: bool) -> bool:
        if self._traffic.names(session):
            return True
        if not self._traffic.exchanges or (self._place.named_on_wire and not may_guess):
            return False
        return self._traffic.is_filed_in(content(), or_weakly=may_guess)

    def _content(self, paths: Sequence[str]) -> bytes:
        contents = []
        for path in paths:
            with suppress(NotCopiedError, FileNotFoundError):
                contents.append(self._files.read(path))
        return b"".join(contents)

    def _try_to_copy(self, path: str, stamp: Stamp, last: bool) -> None:
        try:
            if self._files.read(path, len(MAGIC)) == MAGIC:
                self._copy_database(path, stamp, last)
            elif not self._place.is_database:
                self._copy(path, stamp, self._files.read(path), "bytes", last)
        except FileNotFoundError:
            return
        except (NotCopiedError, FormatError) as error:
            if last:
                self.skipped[path] = str(error)
                self._chain.append("record.skipped", to_json({"v": 1, "path": path, "reason": str(error)}))

    def _copy_database(self, path: str, stamp: Stamp, last: bool) -> None:
        # A reader can make the harness's own first statements fail, while it is still setting the file up.
        if not (last or self._traffic.exchanges):
            return
        real = self._files.locate(path)
        if path not in self._databases or self._databases[path].path != real:
            self._databases[path] = Database(real, is_new=True)
        database = self._databases[path]
        if not database.is_shared():
            self._copy(path, stamp, database.whole(), "sqlite", last)
            return
        known = len(database.sessions)
        is_ours = partial(self._was_witnessed, may_guess=last and not known)
        database.claim(is_ours if self._place.is_database else lambda session, content: True)
        if not database.sessions:
            return
        if len(database.sessions) > known and (inherited := database.inherited()):
            self._append_baseline(path, inherited, {"format": "sqlite"})
        self._append_file(path, stamp, database.extract(), {"format": "sqlite"})

    def _copy(self, path: str, stamp: Stamp, content: bytes, form: str, last: bool) -> None:
        start = self._settle_earlier(path, stamp, content, form, last) if path in self._opening.stamps else 0
        if start and start >= len(content) and path not in self._digests:
            return
        # A run that resumes this one will find the file's last stamp, also if it has the same bytes again.
        if last and self._copied_at.get(path) != stamp:
            self._digests.pop(path, None)
        more = {"format": form, "offset": start} if start else {"format": form}
        self._append_file(path, stamp, content[start:], more)

    def _settle_earlier(self, path: str, stamp: Stamp, content: bytes, form: str, last: bool) -> int:
        """Stores the baseline once the run continues it. Returns how much of the file is other runs'."""
        is_first = path not in self._inherited
        if is_first:
            self._inherited[path] = self._inheritance(path, stamp, content)
        if (inheritance := self._inherited[path]) is None:
            return 0
        if inheritance.is_continued(content, last=last):
            found_at = self._opening.stamps[path].name
            self._append_baseline(path, inheritance.earlier, {"format": form, "stamp": found_at})
            self._inherited[path] = None
            return 0
        if is_first:
            self._append_baseline(path, inheritance.earlier, {"format": form, "withheld": True})
        return inheritance.own_part_from(content, last=last)

    def _inheritance(self, path: str, stamp: Stamp, content: bytes) -> Inheritance | None:
        earlier = self._opening.content(path, content, stamp)
        if earlier is None:
            reason = f"{path} was too old or too large to be read at the opening, so it has no baseline"
            self._chain.append("gap", to_json({"reason": reason}))
            return None
        # Among many sessions, one is copied only if this run's traffic shows it to be this run's.
        is_claimed = self._place.session_pattern is not None and self._place.earlier is Earlier.UNKNOWN
        return Inheritance(
            path, earlier, Earlier.RESUMED if is_claimed else self._place.earlier, self._traffic
        )

    def _append_baseline(self, path: str, content: bytes, more: Mapping[str, object]) -> None:
        header = {"v": 1, "path": path, "size": len(content), "sha256": sha256(content).hexdigest(), **more}
        self._bodies.append("record.baseline", header, b"" if "withheld" in more else content)

    def _append_file(self, path: str, stamp: Stamp, content: bytes, more: Mapping[str, object]) -> None:
        digest = sha256(to_json(more) + content).digest()
        if self._digests.get(path) != digest or path in self._removed:
            self._bodies.append("record.file", {"v": 1, "path": path, "stamp": stamp.name, **more}, content)
            self._copied_at[path] = stamp
        self._digests[path], self._looked_at[path] = digest, stamp
        self._removed.discard(path)
