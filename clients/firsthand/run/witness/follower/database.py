"""Consistent copies of a SQLite database that the harness is still writing."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from firsthand.run.witness.follower.files import MAX_FILE_BYTES, NotCopiedError

MAGIC = b"SQLite format 3\0"
# opencode keeps every session of a user, and their logins, in one database. These hold the conversations.
_SESSION_COLUMNS = {"session": "id", "message": "session_id", "part": "session_id"}


class Database:
    """Made at the opening, when it notes how far the sessions' tables reach."""

    def __init__(self, path: Path, *, is_new: bool) -> None:
        self.path = path
        self.sessions: set[str] = set()
        self._last_rows = dict.fromkeys(_SESSION_COLUMNS, 0)
        if not is_new:
            with self._reading() as source:
                if _holds_sessions(source):
                    self._last_rows = {table: _last_row(source, table) for table in _SESSION_COLUMNS}

    def is_shared(self) -> bool:
        with self._reading() as source:
            return _holds_sessions(source)

    def whole(self) -> bytes:
        with self._reading() as source, closing(sqlite3.connect(":memory:")) as copy:
            [(size,)] = source.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
            if size > MAX_FILE_BYTES:
                raise NotCopiedError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
            source.backup(copy)
            copy.executescript("PRAGMA trusted_schema = OFF; VACUUM")  # free pages still hold deleted rows
            image = bytearray(copy.serialize())
        image[18:20] = b"\1\1"  # the header's mark of a database that needs no write-ahead log
        return bytes(image)

    def claim(self, is_ours: Callable[[str, Callable[[], bytes]], bool]) -> None:
        """Adds the sessions with new parts that `is_ours(name, new content)`, and their sub-agents."""
        with self._reading() as source:
            query = """SELECT id, parent_id FROM session
                       WHERE id IN (SELECT session_id FROM part NOT INDEXED WHERE rowid > ?) ORDER BY rowid"""
            for name, parent in source.execute(query, [self._last_rows["part"]]).fetchall():
                new_content = self._new_content(source, name)
                if name not in self.sessions and (parent in self.sessions or is_ours(name, new_content)):
                    self.sessions.add(name)

    def extract(self) -> bytes:
        return self._extract(dict.fromkeys(_SESSION_COLUMNS, 2**63 - 1))

    def inherited(self) -> bytes | None:
        """The rows that the claimed sessions had before the run, if they had any."""
        with self._reading() as source:
            query = "SELECT 1 FROM session WHERE id = ? AND rowid <= ?"
            last = self._last_rows["session"]
            is_resumed = any(source.execute(query, [name, last]).fetchone() for name in self.sessions)
        return self._extract(self._last_rows) if is_resumed else None

    def _extract(self, last_rows: Mapping[str, int]) -> bytes:
        with self._reading() as source, closing(sqlite3.connect(":memory:")) as copy:
            for table, column in _SESSION_COLUMNS.items():
                # Only the names are taken from the harness's schema: none of its SQL is run.
                names = [row[1].replace('"', '""') for row in source.execute(f"PRAGMA table_info({table})")]
                columns = ", ".join(f'"{name}"' for name in names)
                copy.execute(f"CREATE TABLE {table} ({columns})")
                query = f"SELECT {columns} FROM {table} WHERE {column} = ? AND rowid <= ? ORDER BY rowid"
                for session in sorted(self.sessions):
                    rows = source.execute(query, [session, last_rows[table]])
                    copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})", rows)
            copy.commit()
            return copy.serialize()

    def _new_content(self, source: sqlite3.Connection, session: str) -> Callable[[], bytes]:
        query = "SELECT CAST(data AS BLOB) FROM part WHERE session_id = ? AND rowid > ?"
        return lambda: b"".join(
            row[0] or b"" for row in source.execute(query, [session, self._last_rows["part"]])
        )

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, timeout=2)) as source:
                source.text_factory = lambda raw: raw.decode(errors="replace")
                source.execute("PRAGMA trusted_schema = OFF")
                source.execute("BEGIN")  # one snapshot for every query
                yield source
        except sqlite3.Error as error:
            raise NotCopiedError(f"SQLite could not read it: {error}") from error


def _holds_sessions(source: sqlite3.Connection) -> bool:
    tables = {name for (name,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return tables >= _SESSION_COLUMNS.keys()


def _last_row(source: sqlite3.Connection, table: str) -> int:
    [(last,)] = source.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}")
    return int(last)
