"""An auditor's own way into the SQL views."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal

import psycopg
from psycopg.rows import dict_row

from firsthand_ledger.credentials import Credential, login_name, login_password
from firsthand_ledger.database import connected, conninfo
from firsthand_proto.errors import FirsthandError


def auditor_login(database: str, auditor: Credential) -> str:
    return conninfo(
        database,
        user=login_name(auditor.ledger, auditor.name),
        password=login_password(auditor.token),
        options="-c search_path=firsthand_audit -c default_transaction_read_only=on",
        target_session_attrs="any",
    )


def query_views(login: str, query: str) -> Iterator[dict[str, object]]:
    """Streams the rows, as values that JSON can hold."""
    with connected(login) as connection:
        try:
            for row in connection.cursor(row_factory=dict_row).stream(query.encode()):
                yield {name: _plain(value) for name, value in row.items()}
        except psycopg.Error as error:
            raise FirsthandError(f"the query failed: {error}") from error


def _plain(value: object) -> object:
    match value:
        case None | str() | int() | float() | dict():
            return value
        case list():
            return [_plain(item) for item in value]
        case bytes():
            return value.hex()
        case Decimal() if value.is_finite():
            return int(value) if value == int(value) else float(value)
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
    return str(value)
