"""The rows of an SQL query as they may be shown: bytes in hex, and secrets masked also inside those."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from firsthand_ledger.views import QuotedValueError, query_views, stored_runs
from firsthand_reconciler.secrets import Secrets
from firsthand_reconciler.secrets.masking import texts_in
from firsthand_reconciler.secrets.runs import secrets_of

Row = dict[str, object]

_ENVELOPE = b"FHE\x01"
_WITHHELD = "[packed, so it cannot be masked; read it with `firsthand show`, or give --with-secrets]"
_COLUMNS_WITHOUT_PAYLOAD = {"run", "run_bytes", "writer", "kind", "hash", "received_at", "harness", "verdict"}
_RUN = re.compile("[0-9a-f]{64}")


def showable(login: str, query: str, secrets: Secrets) -> Iterator[Row]:
    """Unless secrets are shown it reads every row first, since a later one may give an earlier one away."""
    if secrets.shown:
        return (_mapped(row, bytes.hex, str) for row in query_views(login, query))
    try:
        rows = list(query_views(login, query))
    except QuotedValueError:
        _learn_runs(login, set(), secrets)
        raise
    readable = [_mapped(row, _as_text, str) for row in rows]
    if "events" in query.lower() and any(map(_may_quote_a_payload, readable)):
        _learn_runs(login, _runs_quoted(readable), secrets)
    secrets.learn(readable)

    def masked_hex(data: bytes) -> str:
        if data.startswith(_ENVELOPE):
            return _WITHHELD
        return secrets.mask(_as_text(data)).encode(errors="surrogateescape").hex()

    return (_mapped(row, masked_hex, secrets.mask) for row in rows)


def _learn_runs(login: str, runs: set[str], secrets: Secrets) -> None:
    """A value that stands bare in a row may be known for a secret only by its run's other events."""
    for evidence in stored_runs(login, runs):
        # Each run is read by itself, so that its secrets stay in memory and its text does not.
        for value, what in secrets_of(evidence, {}).known.what.items():
            secrets.add(value, what)


def _may_quote_a_payload(row: Row) -> bool:
    return any(texts_in([value for name, value in row.items() if name not in _COLUMNS_WITHOUT_PAYLOAD]))


def _runs_quoted(rows: list[Row]) -> set[str]:
    """Empty unless every row says. An id in the query would not do: it may be a hash, or follow `<>`."""
    named = {str(row.get("run")) for row in rows}
    return named if all(map(_RUN.fullmatch, named)) else set()


def _as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _mapped(value: object, on_bytes: Callable[[bytes], str], on_text: Callable[[str], str]) -> Any:
    match value:
        case bytes():
            return on_bytes(value)
        case str():
            return on_text(value)
        case list():
            return [_mapped(item, on_bytes, on_text) for item in value]
        case dict():
            return {on_text(key): _mapped(item, on_bytes, on_text) for key, item in value.items()}
    return value
