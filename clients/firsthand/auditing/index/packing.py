"""An entry as the ledger stores it, and back."""

import msgspec

from firsthand_proto.errors import FormatError
from firsthand_proto.v1 import index_pb2
from firsthand_reconciler.index.entry import FORMAT, Command, Entry, File, Summary


def pack(run: str, entry: Entry) -> index_pb2.Entry:
    """The message that stores a run's entry."""
    return index_pb2.Entry(
        run=run,
        format=FORMAT,
        tokens=sorted(entry.tokens),
        summary=_json(entry.summary),
        commands=_json(entry.commands),
        files=_json(entry.files),
        model_calls=_json(entry.model_calls),
    )


def unpack(stored: index_pb2.Entry) -> Entry:
    """The parts that the ledger sent."""
    try:
        return Entry(
            msgspec.json.decode(stored.summary, type=Summary),
            msgspec.json.decode(stored.commands or "[]", type=tuple[Command, ...]),
            msgspec.json.decode(stored.files or "[]", type=tuple[File, ...]),
            tokens=frozenset(stored.tokens),
        )
    except msgspec.DecodeError as error:
        raise FormatError(
            f"the index's entry for run {stored.run[:12]} is damaged; `firsthand index --rebuild` replaces it"
        ) from error


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
