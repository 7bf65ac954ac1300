"""What a monitor has seen, in SQLite: the tree, the runs, and the last checkpoint that held."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from firsthand_proto import merkle
from firsthand_proto.errors import FormatError
from firsthand_proto.leaves import Opening
from firsthand_proto.statements import Head

_VERSION = 1
_TABLES = (
    "checkpoint (only_row INTEGER PRIMARY KEY, note BLOB)",
    "nodes (level INTEGER, position INTEGER, hash BLOB, PRIMARY KEY (level, position)) WITHOUT ROWID",
    "identities (leaf INTEGER PRIMARY KEY, data BLOB)",
    "runs (run TEXT PRIMARY KEY, opening BLOB, closed INTEGER)",
    "heads (run TEXT, writer TEXT, seq INTEGER, hash BLOB, PRIMARY KEY (run, writer)) WITHOUT ROWID",
)


class Seen:
    """Nothing is kept until `accept`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def checkpoint(self) -> bytes | None:
        return next((note for (note,) in self._database.execute("SELECT note FROM checkpoint")), None)

    def accept(self, note: bytes) -> None:
        self._database.execute("REPLACE INTO checkpoint VALUES (1, ?)", [note])
        self._database.commit()

    def read_nodes(self, nodes: list[merkle.Node]) -> list[bytes]:
        query = "SELECT hash FROM nodes WHERE level = ? AND position = ?"
        return [self._row(query, *node)[0] for node in nodes]

    def add_nodes(self, nodes: Iterable[tuple[int, int, bytes]]) -> None:
        self._database.executemany("INSERT INTO nodes VALUES (?, ?, ?)", nodes)

    def identity_leaves(self) -> list[tuple[int, bytes]]:
        return self._database.execute("SELECT leaf, data FROM identities ORDER BY leaf").fetchall()

    def add_identity_leaf(self, index: int, data: bytes) -> None:
        self._database.execute("INSERT INTO identities VALUES (?, ?)", [index, data])

    def run(self, run: str) -> tuple[Opening, bool] | None:
        """Its opening, and whether it is closed."""
        row = self._row("SELECT opening, closed FROM runs WHERE run = ?", run)
        return (Opening.decode(row[0]), bool(row[1])) if row else None

    def set_run(self, opening: Opening, *, closed: bool) -> None:
        self._database.execute("REPLACE INTO runs VALUES (?, ?, ?)", [opening.run, opening.encode(), closed])

    def head(self, run: str, writer: str) -> Head | None:
        row = self._row("SELECT seq, hash FROM heads WHERE run = ? AND writer = ?", run, writer)
        return Head(writer, *row) if row else None

    def set_head(self, run: str, head: Head) -> None:
        self._database.execute(
            "REPLACE INTO heads VALUES (?, ?, ?, ?)", [run, head.writer, head.seq, head.hash]
        )

    def _row(self, query: str, *parameters: object) -> Any:
        return self._database.execute(query, parameters).fetchone()


@contextmanager
def opened(file: Path) -> Iterator[Seen]:
    try:
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise FormatError(f"{file} is from a later Firsthand; upgrade to read it")
            for table in _TABLES:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            database.execute(f"PRAGMA user_version = {_VERSION}")
            yield Seen(database)
    except sqlite3.Error as error:
        raise FormatError(f"the monitor's state in {file} cannot be used: {error}") from None
