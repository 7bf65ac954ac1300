"""Counts the parts of a record that look like conversation, and that its reader made nothing of.

A person who reads the record would believe them, so they must show as unchecked.
"""

import json
from dataclasses import replace
from typing import Any

from firsthand_reconciler.records import rules
from firsthand_reconciler.records.record import Entry, Record
from firsthand_reconciler.records.values import note, text_of
from firsthand_reconciler.units import Unit

_ROLES = ("user", "assistant", "model", "tool")
_STEP_TYPES = ("tool_use", "tool_result", "function_call", "function_call_output", "custom_tool_call")
_STEP_KEYS = ("tool_calls", "toolCalls", "functionCall", "functionResponse")


def with_unread(record: Record) -> Record:
    """The record with a note for each such entry."""
    places = [unit.place for unit in record.units]
    places += [copy.place for unit in record.units for copy in unit.copies]
    places += [logged.place for logged in record.logged]
    read = {place.where for place in places} | record.repeated
    entries = (entry for document in record.documents for entry in document.entries)
    notes = [unread(entry) for entry in entries if entry.place.where not in read and _holds_step(entry.value)]
    session = record.units[-1].session if record.units else ""
    return replace(record, units=(*record.units, *(replace(one, session=session) for one in notes)))


def unread(entry: Entry) -> Unit:
    """A note that holds a whole entry."""
    return note(entry.place, json.dumps(entry.value, ensure_ascii=False), rules.UNREAD)


def _holds_step(value: Any) -> bool:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            if _is_step(value):
                return True
            pending += value.values()
    return False


def _is_step(value: dict[str, Any]) -> bool:
    is_message = value.get("role") in _ROLES and bool(text_of(value.get("content") or value.get("parts")))
    return is_message or value.get("type") in _STEP_TYPES or any(value.get(key) for key in _STEP_KEYS)
