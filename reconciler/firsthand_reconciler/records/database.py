"""Reads tables out of the bytes of an SQLite database, never touching the original."""

import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from firsthand_proto.errors import FormatError
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.wire.values import Object


def tables(source: Source, names: Sequence[str], rows: bool = True) -> dict[str, list[Object]]:
    """The rows of those of the named tables that exist. A view is not read: it could run for ever."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "record.db")
        copy.write_bytes(source.data)
        Path(folder, "record.db-wal").write_bytes(source.journal)
        try:
            with closing(sqlite3.connect(copy)) as database:
                database.row_factory = sqlite3.Row
                database.text_factory = lambda text: text.decode(errors="replace")
                query = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE 'CREATE TABLE%'"
                present = {row["name"] for row in database.execute(query)}
                return {
                    name: [dict(row) for row in database.execute(f'SELECT * FROM "{name}"')] if rows else []
                    for name in names
                    if name in present
                }
        except sqlite3.Error as error:
            raise FormatError(f"{source.name}: the database cannot be read: {error}") from error
