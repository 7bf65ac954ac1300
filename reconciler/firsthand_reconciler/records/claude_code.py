"""Claude Code: a transcript in JSON Lines, with a line for each content block and a file for each sub-agent."""

from collections.abc import Sequence

from firsthand_reconciler.records.dialect import Dialect
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import dig, in_session, units_of
from firsthand_reconciler.units import Place, Unit
from firsthand_reconciler.wire import anthropic
from firsthand_reconciler.wire.values import Object, as_name, as_object


class _ClaudeCode(Dialect):
    resumable = True
    keeps_block_order = True
    response_id_apis = ("anthropic-messages",)


def _recognises(source: Source) -> bool:
    return any(
        dig(line, "type") in ("user", "assistant") and dig(line, "message", "role")
        for _, line in source.items
    )


def _read(sources: Sequence[Source]) -> Record:
    units = [
        unit
        for source in sources
        for unit in in_session(
            (u for l in source.objects for u in _line(*l)),
            source.name.removesuffix(".jsonl").rpartition("/")[2],
        )
    ]
    return Record(
        "claude-code", tuple(units), dialect=_ClaudeCode(), documents=tuple(map(Document.of, sources))
    )


def _line(place: Place, line: Object) -> list[Unit]:
    if line.get("type") not in ("user", "assistant"):
        return []
    message = as_object(line.get("message"))
    return units_of(
        anthropic.API.read_message(message).items, place, as_name(message.get("id")) or place.entry
    )


READER = Reader("claude-code", _recognises, _read)
