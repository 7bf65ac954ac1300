"""Anthropic Messages, direct or through Vertex AI."""

import re
from typing import Any

from firsthand_reconciler.wire.api import ModelApi
from firsthand_reconciler.wire.framing import Documents
from firsthand_reconciler.wire.types import Item, ItemKind, Message, Prompt, Reply, Role
from firsthand_reconciler.wire.values import (
    Object,
    as_index,
    as_list,
    as_name,
    as_object,
    as_text,
    attachment,
    error_in,
    joined,
    opaque,
    outcome_of,
    role_of,
    said,
    text_item,
    tool_result,
    without,
)

# For each type of delta: its field, and the field of the block that it extends.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
    "compaction_delta": ("content", "content"),
}


def _read_prompt(fields: Object, messages: list[Message]) -> Prompt:
    system = _blocks("system", fields.get("system"))
    opening = [Message("system", tuple(system))] if system else []
    tools = tuple(as_text(as_object(tool).get("name")) for tool in as_list(fields.get("tools")))
    settings = without(fields, "messages", "model", "tools", "system")
    return Prompt((*opening, *messages), as_name(fields.get("model")), tools, settings=settings)


def _read_message(value: Any) -> Message:
    message = value if isinstance(value, dict) else {"content": value}
    role = role_of(message.get("role"))
    return Message(role, tuple(_blocks(role, message.get("content"))))


def _blocks(role: Role, content: object) -> list[Item]:
    return [item for block in as_list(content) for item in _block(role, block)]


def _block(role: Role, block: object) -> list[Item]:
    if not isinstance(block, dict):
        return said(role, block)
    kind = as_text(block.get("type"))
    if kind == "text":
        return said(role, block.get("text"))
    if kind == "thinking":
        return text_item("reasoning", block.get("thinking"))
    if kind == "tool_result":
        content = _blocks("tool", block.get("content"))
        return tool_result(content, block.get("tool_use_id"), is_error=block.get("is_error") is True)
    if kind.endswith("tool_use"):
        call: ItemKind = "tool_input" if kind == "tool_use" else "provider_call"
        return [Item(call, as_text(block.get("input")), as_name(block.get("name")), as_name(block.get("id")))]
    if kind.endswith("_tool_result"):
        tool, call_id = kind.removesuffix("_tool_result"), as_name(block.get("tool_use_id"))
        return [Item("provider_result", as_text(block.get("content")), tool, call_id)]
    if kind == "compaction":
        return [Item("provider_result", as_text(block.get("content")), kind)]
    if kind in ("image", "document"):
        source = as_object(block.get("source"))
        return [
            attachment(source.get("media_type") or kind, source.get("data") or source.get("url") or source)
        ]
    return [opaque(kind, block.get("data") or block)]


def _is_whole_message(document: Object) -> bool:
    """Some servers leave out its type, but many a document that is no message has a `content`."""
    if document.get("type") is None:
        return isinstance(document.get("content"), list) or {"role", "content"} <= document.keys()
    return document["type"] == "message" and "content" in document


def _read_reply(documents: Documents) -> Reply:
    message: Object = {}
    blocks: dict[int, Object] = {}
    fragments: dict[tuple[int, str], list[str]] = {}
    finished, problem = False, None
    for event in documents.values:
        kind, index = event.get("type"), as_index(event.get("index"))
        delta = as_object(event.get("delta"))
        problem = error_in(event) or problem
        if kind == "message_start":
            message = dict(as_object(event.get("message")))
        elif kind == "content_block_start":
            blocks[index] = dict(as_object(event.get("content_block")))
        elif kind == "content_block_delta" and (names := _DELTAS.get(as_text(delta.get("type")))):
            blocks.setdefault(index, {"type": "tool_use" if names[1] == "input" else names[1]})
            fragments.setdefault((index, names[1]), []).append(as_text(delta.get(names[0])))
        elif kind == "message_delta":
            message |= delta
        elif kind == "message_stop":
            finished = True
        elif _is_whole_message(event):
            message, finished = event, True
    for (index, key), pieces in fragments.items():
        # A streamed input replaces the empty object that its block starts with; text extends.
        if text := joined(pieces):
            blocks[index][key] = text if key == "input" else as_text(blocks[index].get(key)) + text
    items = _blocks("assistant", [*as_list(message.get("content")), *(blocks[i] for i in sorted(blocks))])
    response_id, reason = as_name(message.get("id")), as_name(message.get("stop_reason"))
    choices = (Message("assistant", tuple(items), response_id),) if message or blocks else ()
    return Reply(
        choices, outcome_of(problem, bool(choices and (finished or reason))), response_id, reason, problem
    )


API = ModelApi(
    "anthropic-messages",
    re.compile(r"/messages$|/anthropic/models/(?P<model>[^/]+):(?:streamR|r)awPredict$"),
    "messages",
    _read_message,
    _read_prompt,
    _read_reply,
)
