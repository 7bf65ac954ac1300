"""OpenDev: a session whose assistant messages hold their calls and results."""

import re
from collections.abc import Sequence
from dataclasses import replace

from firsthand_reconciler.records.own_agent import OwnAgent
from firsthand_reconciler.records.record import Document, Reader, Record
from firsthand_reconciler.records.source import Source
from firsthand_reconciler.records.values import call, dig, in_session, result, said, texts_of
from firsthand_reconciler.units import Kind, Place, Unit
from firsthand_reconciler.wire.values import Object, as_list, as_object, as_text

_ROLES = {"system": Kind.SYSTEM_PROMPT, "assistant": Kind.MODEL_TEXT}
_SESSION_KEYS = {"working_directory", "context_files", "file_changes", "subagent_sessions"}
_MESSAGE_KEYS = {"thinking_trace", "token_usage", "provenance"}


def _messages(source: Source) -> list[tuple[Place, Object]]:
    return source.objects_in("messages") if source.has("messages") else source.objects


def _recognises(source: Source) -> bool:
    if source.has("messages") and _SESSION_KEYS & source.json.keys():
        return True
    messages = (
        as_object(m) for _, m in (source.listed("messages") if source.has("messages") else source.items)
    )
    return any(
        "role" in message
        and (_MESSAGE_KEYS & message.keys() or any("parameters" in as_object(c) for c in _calls(message)))
        for message in messages
    )


def _calls(message: Object) -> list[Object]:
    return [as_object(entry) for entry in as_list(message.get("tool_calls"))]


def _read(sources: Sequence[Source]) -> Record:
    units = [
        unit
        for source in sources
        for unit in in_session((u for entry in _messages(source) for u in _message(*entry)), source.name)
    ]
    return Record(
        "opendev", tuple(units), dialect=OwnAgent(units), documents=tuple(map(Document.of, sources))
    )


def _message(place: Place, message: Object) -> list[Unit]:
    kind = _ROLES.get(as_text(message.get("role")), Kind.USER_TEXT)
    turn = place.entry if kind is Kind.MODEL_TEXT else None
    thought = message.get("reasoning_content") or message.get("thinking_trace")
    units = said(Kind.REASONING, place, texts_of(thought), turn=turn)
    units += said(kind, place, texts_of(message.get("content")), turn=turn)
    calls = [(place.at(f"tool_calls[{index}]"), entry) for index, entry in enumerate(_calls(message))]
    asked = (call(at, c.get("name"), c.get("parameters"), c.get("id"), turn=turn) for at, c in calls)
    units += [replace(unit, commands=tuple(map(_as_run, unit.commands))) for unit in asked]
    for at, entry in calls:
        outcome = entry.get("error") or entry.get("result")
        if outcome is not None:
            failed = bool(entry.get("error")) or dig(outcome, "success") is False
            units.append(result(at, as_text(outcome), entry.get("id"), failed=failed))
    return units


def _as_run(command: str) -> str:
    """OpenDev tells Python not to buffer its output."""
    return command if " -u " in command else re.sub(r"^(python3?)\s+", r"\1 -u ", command)


READER = Reader("opendev", _recognises, _read)
