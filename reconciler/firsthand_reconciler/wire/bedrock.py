"""Amazon Bedrock's Converse, which Nova models also speak through InvokeModel."""

import re
from dataclasses import dataclass, field
from typing import Any

from firsthand_reconciler.wire.api import ModelApi
from firsthand_reconciler.wire.framing import Documents
from firsthand_reconciler.wire.types import Item, Message, Prompt, Reply, Role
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

_MEDIA = ("image", "document", "video", "audio")
_INVOKED = "amazon-bedrock-invocationMetrics"  # in the last event of a stream from InvokeModel
_RUN_BY_PROVIDER = "server_tool_use"


def _read_prompt(fields: Object, messages: list[Message]) -> Prompt:
    system = _blocks("system", fields.get("system"))
    opening = [Message("system", tuple(system))] if system else []
    offered = map(as_object, as_list(as_object(fields.get("toolConfig")).get("tools")))
    specs = (as_object(tool.get("toolSpec") or tool.get("systemTool")) for tool in offered)
    tools = tuple(as_text(spec.get("name")) for spec in specs if spec)
    return Prompt(
        (*opening, *messages), tools=tools, settings=without(fields, "messages", "system", "toolConfig")
    )


def _read_message(value: Any) -> Message:
    message = value if isinstance(value, dict) else {"content": value}
    role = role_of(message.get("role"))
    return Message(role, tuple(_blocks(role, message.get("content"))))


def _blocks(role: Role, content: object) -> list[Item]:
    """A block is an object whose one key says what it is."""
    items: list[Item] = []
    for block in as_list(content):
        members = block.items() if isinstance(block, dict) else [("text", block)]
        items += (item for kind, value in members for item in _member(role, kind, value))
    return items


def _member(role: Role, kind: str, value: object) -> list[Item]:
    fields = as_object(value)
    if kind in ("text", "json"):
        return said(role, value)
    if kind == "toolUse":
        return [_call(fields)]
    if kind == "toolResult":
        return _result(role, fields)
    if kind == "reasoningContent" and "reasoningText" in fields:
        return text_item("reasoning", as_object(fields["reasoningText"]).get("text"))
    if kind == "citationsContent":
        return _blocks(role, fields.get("content"))
    if kind == "guardContent" and "text" in fields:
        return said(role, as_object(fields["text"]).get("text"))
    if kind in _MEDIA:
        source = as_object(fields.get("source"))
        return [attachment(fields.get("format") or kind, source.get("bytes") or source)]
    return [] if kind == "cachePoint" else [opaque(kind, value)]


def _call(fields: Object) -> Item:
    text, tool, call_id = (
        as_text(fields.get("input")),
        as_name(fields.get("name")),
        as_name(fields.get("toolUseId")),
    )
    return Item(
        "provider_call" if fields.get("type") == _RUN_BY_PROVIDER else "tool_input", text, tool, call_id
    )


def _result(role: Role, fields: Object) -> list[Item]:
    content, call_id = _blocks("tool", fields.get("content")), as_name(fields.get("toolUseId"))
    if role == "assistant":  # of a tool that the provider ran itself
        return [Item("provider_result", "\n".join(item.text for item in content), call_id=call_id)]
    return tool_result(content, call_id, is_error=fields.get("status") == "error")


@dataclass
class _Streamed:
    """One block of a stream: what its start said, and its deltas."""

    start: Object = field(default_factory=dict)
    deltas: list[Object] = field(default_factory=list)

    def block(self) -> Object:
        """As a reply that is not streamed would have it."""
        block = dict(self.start)
        if texts := self._pieces("text"):
            block["text"] = joined(map(as_text, texts))
        if thoughts := self._pieces("reasoningContent"):
            block["reasoningContent"] = _reasoning(thoughts)
        if "toolUse" in block or self._pieces("toolUse"):
            arguments = _joined_field(self._pieces("toolUse"), "input")
            block["toolUse"] = as_object(block.get("toolUse")) | {"input": arguments or {}}
        if "toolResult" in block:
            content = [part for parts in self._pieces("toolResult") for part in as_list(parts)]
            block["toolResult"] = as_object(block["toolResult"]) | {"content": content}
        return block

    def _pieces(self, kind: str) -> list[Any]:
        return [delta[kind] for delta in self.deltas if kind in delta]


def _reasoning(pieces: list[Any]) -> Object:
    if redacted := _joined_field(pieces, "redactedContent"):
        return {"redactedContent": redacted}
    return {"reasoningText": {"text": _joined_field(pieces, "text")}}


def _joined_field(pieces: list[Any], key: str) -> str:
    return joined(as_text(as_object(piece).get(key)) for piece in pieces)


def _read_reply(documents: Documents) -> Reply:
    whole: list[object] = []
    streamed: dict[int, _Streamed] = {}
    begun, reason, problem = False, None, None
    for document in documents.values:
        problem = error_in(document) or problem
        message = as_object(as_object(document.get("output")).get("message"))
        whole += as_list(message.get("content"))
        begun = begun or bool(message) or "messageStart" in document
        reason = as_name(as_object(document.get("messageStop") or document).get("stopReason")) or reason
        if event := as_object(document.get("contentBlockStart") or document.get("contentBlockDelta")):
            block = streamed.setdefault(as_index(event.get("contentBlockIndex")), _Streamed())
            block.start |= as_object(event.get("start"))
            block.deltas.append(as_object(event.get("delta")))
    items = _blocks("assistant", [*whole, *(streamed[index].block() for index in sorted(streamed))])
    # Through InvokeModel, Nova gives each piece of one text an index of its own.
    is_piecemeal = not reason or any(_INVOKED in document for document in documents.values)
    items = _with_texts_joined(items) if is_piecemeal else items
    choices = (Message("assistant", tuple(items)),) if begun or items else ()
    return Reply(choices, outcome_of(problem, bool(choices and reason)), None, reason, problem)


def _with_texts_joined(items: list[Item]) -> list[Item]:
    kept: list[Item] = []
    for item in items:
        if kept and item.kind == kept[-1].kind == "model_text":
            kept[-1] = Item("model_text", joined([kept[-1].text, item.text]))
        else:
            kept.append(item)
    return kept


API = ModelApi(
    "bedrock-converse",
    re.compile(r"/model/(?P<model>.+)/converse(?:-stream)?$"),
    "messages",
    _read_message,
    _read_prompt,
    _read_reply,
)
