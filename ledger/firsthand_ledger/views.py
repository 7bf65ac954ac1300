"""An auditor's own way into the SQL views."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.types.json import set_json_loads

from firsthand_ledger.credentials import Credential, login_name, login_password
from firsthand_ledger.database import Connection, connected, conninfo, scalar
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import Event
from firsthand_proto.evidence import RunEvidence

_DEEPEST_JSON = 100
_RUNS = """
    SELECT id, manifest FROM firsthand.runs
    WHERE (%s OR id = ANY(%s)) AND NOT EXISTS (SELECT FROM firsthand.erasures WHERE run = id AND stage <> 'recorded')
    ORDER BY number DESC"""
_CHAIN = """
    SELECT writer, seq, kind, time_us, prev, salt, payload, commitment, hash FROM firsthand.events
    WHERE run = %s AND writer = %s ORDER BY seq"""


class QuotedValueError(FirsthandError):
    """A query failed on a value, which PostgreSQL's message may quote."""


def auditor_login(database: str, auditor: Credential) -> str:
    """A connection string for the auditor's own, read-only login."""
    return conninfo(
        database,
        user=login_name(auditor.ledger, auditor.name),
        password=login_password(auditor.token),
        options="-c search_path=firsthand_audit -c default_transaction_read_only=on",
        target_session_attrs="any",
    )


def query_views(login: str, query: str) -> Iterator[dict[str, object]]:
    """Streams the rows, as bytes or as values that JSON can hold."""
    with connected(login) as connection, connection.cursor() as cursor:
        set_json_loads(_json_or_text, cursor)
        names: list[str] = []
        try:
            for row in cursor.stream(query.encode()):
                names = names or _distinct([column.name for column in cursor.description or ()])
                yield dict(zip(names, map(_plain, row), strict=True))
        except psycopg.DataError as error:
            raise QuotedValueError(f"the query failed: {error}") from error
        except psycopg.Error as error:
            raise FirsthandError(f"the query failed: {error}") from error


def count_unindexed(login: str) -> int:
    """How many runs are missing from the views that show the index."""
    with connected(login) as connection:
        return int(scalar(connection, "SELECT count(*) FROM firsthand_audit.unindexed_runs"))


def stored_runs(login: str, wanted: Collection[str]) -> Iterator[RunEvidence]:
    """These runs, or else all that are not erased. Each chain can be read once, before the next run."""
    ids = [bytes.fromhex(run) for run in wanted]
    with connected(login) as connection:
        for run, manifest in connection.execute(_RUNS, [not ids, ids]):
            writers = connection.execute("SELECT writer FROM firsthand.chains WHERE run = %s", [run])
            chains = {writer: _chain(connection, run, writer) for (writer,) in writers}
            yield RunEvidence(run.hex(), manifest, None, chains)


def _chain(connection: Connection, run: bytes, writer: str) -> Iterator[Event]:
    for row in connection.cursor(binary=True).stream(_CHAIN, [run, writer]):
        yield Event(run.hex(), *row)


def _json_or_text(data: bytes | str) -> object:
    """PostgreSQL takes deeper nesting and longer numbers than Python does. Such a value is given as text."""
    try:
        value = json.loads(data)
        if not _is_deeper(value, _DEEPEST_JSON):
            return value
    except (ValueError, RecursionError):
        pass
    return data if isinstance(data, str) else data.decode()


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)


def _distinct(names: Sequence[str]) -> list[str]:
    """A JSON object would keep only one of the columns that share a name, so the later ones are numbered."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _plain(value: Any) -> object:
    match value:
        case None | str() | int() | dict() | bytes():
            return value
        case float() if math.isfinite(value):
            return value
        case list():
            return [_plain(item) for item in value]
        case Decimal() if value.is_finite():
            return int(value) if value == int(value) else float(value)
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
    return str(value)
