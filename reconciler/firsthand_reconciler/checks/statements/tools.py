"""Compares a filed tool definition with one that was offered."""

from collections.abc import Sequence
from typing import Any

from firsthand_reconciler.records.values import canonical, parsed
from firsthand_reconciler.wire.accounting import ToolDefinition, read_definitions
from firsthand_reconciler.wire.history import distinct_messages
from firsthand_reconciler.wire.types import Exchange


def offered(exchanges: Sequence[Exchange]) -> dict[str, list[ToolDefinition]]:
    """Each version of each tool that these requests offered, by name."""
    lists = {id(exchange.definitions): exchange.definitions for exchange in exchanges}
    messages = (one for one in distinct_messages(exchanges) if one.role == "system")
    inline = [parsed(item.text) for one in messages for item in one.items if item.tool]
    by_name: dict[str, list[ToolDefinition]] = {name: [] for exchange in exchanges for name in exchange.tools}
    for definitions in (*lists.values(), read_definitions(inline)):
        for definition in definitions:
            by_name.setdefault(definition.name, []).append(definition)
    return by_name


def spelled(definition: ToolDefinition) -> str:
    """A definition as a finding shows it."""
    return f"{definition.name}: {definition.description or ''} {canonical(definition.schema)}"


def agrees(filed: ToolDefinition, sent: ToolDefinition) -> bool:
    """Clients add or drop keywords of a schema to suit a provider, but change no name, word or type."""
    if filed.description and filed.description.strip() != (sent.description or "").strip():
        return False
    pending = [("", filed.schema, sent.schema)] if filed.schema and sent.schema else []
    while pending:
        key, ours, theirs = pending.pop()
        if isinstance(ours, dict) and isinstance(theirs, dict):
            if key == "properties" and ours.keys() != theirs.keys():
                return False
            pending += [(shared, ours[shared], theirs[shared]) for shared in ours.keys() & theirs.keys()]
        elif _conflicts(key, ours, theirs):
            return False
    return True


def _conflicts(key: str, ours: Any, theirs: Any) -> bool:
    if key == "enum":
        return bool(ours != theirs)
    if not isinstance(ours, str) or not isinstance(theirs, str):
        return False
    return ours.lower() != theirs.lower() if key == "type" else ours != theirs
